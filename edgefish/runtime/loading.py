"""From a .edgefish file to a Model whose backends have reproduced the file's reference results on this device."""

import io
import logging
import math
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

import numpy as np

from edgefish.core.agreement import LEAST_AGREEMENT, agreement
from edgefish.core.backend import Backend
from edgefish.core.errors import EdgefishError
from edgefish.core.model import Model
from edgefish.core.model_file import Graph, ModelFile, references_name
from edgefish.core.spec import Shape
from edgefish.runtime.backends.choice import choose_backend
from edgefish.runtime.backends.engines import MAX_BATCH
from edgefish.runtime.backends.graph import OnnxGraph

log = logging.getLogger("edgefish")
ENGINE_LOCK = threading.Lock()  # or workers would build the same engine, and two builds may fill a device's memory


class Loader:
    def __init__(self, file: ModelFile, backend: str = "auto") -> None:
        self.file, self.backend = file, choose_backend(backend)
        self.proven: dict[Shape, Graph] = {}
        # These follow a fall back.
        self._accuracy = {shape: dict(self.graphs(shape)[0].accuracy) for shape in get_args(Shape)}
        self._checking, self._sharing = ({shape: threading.Lock() for shape in get_args(Shape)} for _ in range(2))
        self._shared: dict[Shape, Backend] = {}

    def graphs(self, shape: Shape) -> list[Graph]:
        return self.file.manifest.graphs_for(shape, self.backend)

    def model(self) -> Model:
        manifest = self.file.manifest
        return Model(
            manifest.spec,
            self.open,
            manifest.name or self.file.path.name,
            manifest.fingerprint,
            self._accuracy["photo"],
            manifest.splits,
            manifest.resplit,
            frame_accuracy=self._accuracy["frame"],
        )

    def open(self, shape: Shape, threads: int | None = None) -> Backend:
        """The lowest precision that gives the reference results."""
        if (self.backend, threads) != ("onnxruntime", 1):
            return self._open(shape, threads)
        # A session with no threads of its own works on its callers', so one serves them all at once.
        exported = self.graphs(shape)[0].shape
        with self._sharing[exported]:
            if exported not in self._shared:
                self._shared[exported] = self._open(shape, threads)
        return self._shared[exported]

    def _open(self, shape: Shape, threads: int | None) -> Backend:
        """On a CPU, threads open theirs side by side."""
        with ENGINE_LOCK if self.backend == "tensorrt" else nullcontext():
            if shape not in self.proven:
                return self._prove(shape, threads)
        return self.create(self.proven[shape], threads)

    def create(self, graph: Graph, threads: int | None, profile: bool = False) -> Any:
        """A Backend that also has `layer_times`."""
        onnx = OnnxGraph.read(self.file, graph)
        if self.backend == "onnxruntime":
            from edgefish.runtime.backends.onnx_runtime import OnnxRuntimeBackend

            return OnnxRuntimeBackend(onnx, threads, profile)
        from edgefish.runtime.backends import cuda, engines
        from edgefish.runtime.backends.tensor_rt import TensorRtBackend

        trt, stream, engine = engines.import_library(engines.installed_library()), cuda.open_stream(), graph.engine
        fits = engine and (engine.library, engine.compute_capability) == (
            engines.library_id(trt),
            stream.compute_capability,
        )
        return TensorRtBackend(trt, stream, onnx, self.file.read(engine.file) if engine and fits else None)

    def _prove(self, shape: Shape, threads: int | None) -> Backend:
        graphs = self.graphs(shape)
        with np.load(io.BytesIO(self.file.read(references_name(graphs[0].shape)))) as references:
            pictures, expected = references["pictures"], references["expected"]
        # TensorRT has other kernels for each batch size, and only the inspector's crops come several at a time.
        batches = (1, MAX_BATCH) if (self.backend, shape) == ("tensorrt", "photo") else (1,)
        for graph in graphs:
            try:
                backend = self.create(graph, threads)
                with self._checking[shape]:
                    if self.proven.get(shape) is graph:  # by another thread, meanwhile
                        return backend
                    found = min(self._agreement(backend, pictures, expected, batch) for batch in batches)
                    if found >= LEAST_AGREEMENT:
                        self.proven[shape] = graph
                        for alike in shape, graph.shape:  # one graph may serve both
                            self._accuracy[alike].update(graph.accuracy)
                        return backend
                fault = f"It agrees with only {found:.0%} of the reference results."
            except Exception as error:  # each runtime has errors of its own
                fault = str(error)
            fault = f"{self.file.path}: the {graph.precision} {shape} graph fails on {self.backend} here. {fault}"
            if graph is not graphs[-1]:
                log.warning("%s Trying the next higher precision.", fault)
        raise EdgefishError(f"{fault} Try another --backend.")

    def _agreement(self, backend: Backend, pictures: np.ndarray, expected: np.ndarray, batch: int) -> float:
        turns = np.resize(range(len(pictures)), (math.ceil(len(pictures) / batch), batch))  # repeats fill a batch
        return agreement(self.file.manifest.spec, expected[turns], map(backend.infer, pictures[turns]))


def open_model_file(path: Path, backend: str = "auto") -> Model:
    return Loader(ModelFile(path), backend).model()
