"""The GPU backend."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from edgefish.core.backend import Scores
from edgefish.runtime.backends.cuda import Stream
from edgefish.runtime.backends.engines import (
    MAX_BATCH,
    EngineError,
    cache_path,
    cached_engine,
    logger,
    read_cached,
    write_cached,
)
from edgefish.runtime.backends.graph import INPUT, OnnxGraph, joined


class TensorRtBackend:
    def __init__(self, trt: Any, stream: Stream, graph: OnnxGraph, shipped: bytes | None = None) -> None:
        self.name, self.device = f"{trt.__name__.replace('_', '-')} {graph.precision}", stream.gpu
        self._trt, self._stream, self._graph = trt, stream, graph
        with stream.current():
            self._runtime = trt.Runtime(logger(trt))
            gpu = f"{stream.gpu} {stream.compute_capability}"
            self._engine = cached_engine(trt, graph, gpu, self._runtime.deserialize_cuda_engine, shipped)
            self._kernels = (
                RtxKernels(trt, self._engine, cache_path(trt, graph, gpu)) if trt.__name__ != "tensorrt" else None
            )
        self._launches: dict[int, Launch] = {}
        weakref.finalize(self, self._launches.clear)  # contexts must end before the kernels that they run

    def infer(self, pictures: np.ndarray) -> Scores:
        batches = (pictures[start : start + MAX_BATCH] for start in range(0, len(pictures), MAX_BATCH))
        with self._stream.current():
            return joined([self._launch(len(batch)).infer(batch) for batch in batches])

    def gpu_ms(self, runs: int) -> list[float]:
        """For one picture, with its copies to and from the GPU but none of the host's work."""
        with self._stream.current():
            replay = self._launch(1).replay
            return [self._stream.elapsed_ms(replay) for _ in range(runs)]

    def layer_times(self, pictures: np.ndarray, runs: int) -> list[tuple[str, float]]:
        times = []

        class Profiler(self._trt.IProfiler):  # type: ignore[name-defined]
            def report_layer_time(self, layer: str, ms: float) -> None:
                times.append((layer, ms))

        with self._stream.current():
            launch = self._launch(1)
            launch.context.profiler = profiler = Profiler()
            for _ in range(runs):
                launch.enqueue()  # a replayed CUDA graph reports no layers
                self._stream.wait()
            del self._launches[1], profiler
        return times

    def _launch(self, batch: int) -> "Launch":
        if batch not in self._launches:
            context = self._engine.create_execution_context(*[self._kernels.settings] if self._kernels else [])
            self._launches[batch] = Launch(self._engine, context, self._stream, self._graph.input_shape(batch))
            if self._kernels:
                self._kernels.save()
        return self._launches[batch]


class RtxKernels:
    """TensorRT-RTX compiles kernels on the device. They are made before the first run, and kept for the next start."""

    def __init__(self, trt: Any, engine: Any, engine_path: Path) -> None:
        self._path, self.settings = engine_path.with_suffix(".kernels"), engine.create_runtime_config()
        # Lazily, a CUDA graph would capture the slow stand-in kernels for good.
        self.settings.dynamic_shapes_kernel_specialization_strategy = (
            trt.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        self._cache = self.settings.create_runtime_cache()
        if stored := read_cached(self._path):
            self._cache.deserialize(stored)  # it turns down one from another driver
        self.settings.set_runtime_cache(self._cache)

    def save(self) -> None:
        write_cached(self._path, bytes(self._cache.serialize()))


class Launch:
    """One batch size's context and buffers. A CUDA graph needs both to stay as they were when it was captured."""

    def __init__(self, engine: Any, context: Any, stream: Stream, input_shape: tuple[int, ...]) -> None:
        self._stream, self.context = stream, context
        if self.context is None or not self.context.set_input_shape(INPUT, input_shape):
            raise EngineError("TensorRT cannot start the engine. The GPU may be out of memory.")
        self._input = stream.buffer(input_shape, np.uint8)
        self._outputs = {
            name: stream.buffer(tuple(self.context.get_tensor_shape(name)), np.float32)
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
            if name != INPUT
        }
        for name, buffer in {INPUT: self._input, **self._outputs}.items():
            self.context.set_tensor_address(name, buffer.address)
        self.enqueue()  # TensorRT finishes its set-up in the first run, which cannot be captured
        stream.wait()
        self.replay = stream.captured(self.enqueue)

    def enqueue(self) -> None:
        self._stream.upload(self._input)
        if not self.context.execute_async_v3(self._stream.handle):
            raise EngineError("TensorRT failed to run the engine.")
        for buffer in self._outputs.values():
            self._stream.download(buffer)

    def infer(self, pictures: np.ndarray) -> Scores:
        self._input.host[:] = pictures
        self.replay()
        self._stream.wait()
        return Scores.of({name: buffer.host.copy() for name, buffer in self._outputs.items()})
