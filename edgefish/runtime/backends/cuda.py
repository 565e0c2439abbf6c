"""Device memory and a stream, through cuda-bindings or pycuda."""

import ctypes
import importlib.util
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from edgefish.core.errors import EdgefishError, InputError


class CudaError(EdgefishError):
    """There is no usable GPU, or a CUDA call failed."""


class Buffer(NamedTuple):
    host: np.ndarray  # pinned, so that copies overlap with work
    address: int  # on the device


class Stream(Protocol):
    """A stream on the first GPU's primary context, which torch shares. Its buffers live as long as it does."""

    gpu: str
    compute_capability: tuple[int, int]
    handle: int

    def current(self) -> AbstractContextManager[None]:
        """Every other call, and TensorRT's, belongs inside this block."""

    def buffer(self, shape: tuple[int, ...], dtype: type) -> Buffer: ...

    def upload(self, buffer: Buffer) -> None: ...

    def download(self, buffer: Buffer) -> None: ...

    def wait(self) -> None: ...

    def elapsed_ms(self, enqueue: Callable[[], None]) -> float:
        """The GPU's own time for what `enqueue` puts on the stream, between two CUDA events."""

    def captured(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """What `enqueue` puts on the stream as one CUDA graph launch, or `enqueue` itself if that cannot be."""


def open_stream() -> Stream:
    if importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"):
        return BindingsStream()
    if importlib.util.find_spec("pycuda"):
        return PyCudaStream()
    raise InputError('TensorRT needs cuda-bindings or pycuda. In edgefish\'s folder, run: pip install ".[tensorrt]"')


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if int(status):
        raise CudaError(f"CUDA reports {status.name}.")
    return values[0] if values else None


class BindingsStream:
    def __init__(self) -> None:
        from cuda.bindings import runtime

        self._cuda = runtime
        properties = _checked(runtime.cudaGetDeviceProperties(0))
        self.gpu = properties.name.partition(b"\0")[0].decode()
        self.compute_capability = properties.major, properties.minor
        self._stream = self._owned(runtime.cudaStreamCreateWithFlags(runtime.cudaStreamNonBlocking), "StreamDestroy")
        self.handle = int(self._stream)
        self._events = [self._owned(runtime.cudaEventCreate(), "EventDestroy") for _ in range(2)]

    def _owned(self, result: tuple[Any, ...], release: str) -> Any:
        resource = _checked(result)
        weakref.finalize(self, getattr(self._cuda, f"cuda{release}"), resource).atexit = False
        return resource

    def current(self) -> AbstractContextManager[None]:
        _checked(self._cuda.cudaSetDevice(0))  # TensorRT-RTX needs a context before a thread's first CUDA call
        return nullcontext()

    def buffer(self, shape: tuple[int, ...], dtype: type) -> Buffer:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        pinned = (ctypes.c_byte * size).from_address(self._owned(self._cuda.cudaMallocHost(size), "FreeHost"))
        return Buffer(
            np.ctypeslib.as_array(pinned).view(dtype).reshape(shape), self._owned(self._cuda.cudaMalloc(size), "Free")
        )

    def upload(self, buffer: Buffer) -> None:
        kind = self._cuda.cudaMemcpyKind.cudaMemcpyHostToDevice
        _checked(
            self._cuda.cudaMemcpyAsync(buffer.address, buffer.host.ctypes.data, buffer.host.nbytes, kind, self._stream)
        )

    def download(self, buffer: Buffer) -> None:
        kind = self._cuda.cudaMemcpyKind.cudaMemcpyDeviceToHost
        _checked(
            self._cuda.cudaMemcpyAsync(buffer.host.ctypes.data, buffer.address, buffer.host.nbytes, kind, self._stream)
        )

    def wait(self) -> None:
        _checked(self._cuda.cudaStreamSynchronize(self._stream))

    def elapsed_ms(self, enqueue: Callable[[], None]) -> float:
        start, end = self._events
        _checked(self._cuda.cudaEventRecord(start, self._stream))
        enqueue()
        _checked(self._cuda.cudaEventRecord(end, self._stream))
        self.wait()
        return _checked(self._cuda.cudaEventElapsedTime(start, end))

    def captured(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        cuda, stream = self._cuda, self._stream
        # Thread-local, because other threads run their own backends meanwhile.
        _checked(cuda.cudaStreamBeginCapture(stream, cuda.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal))
        try:
            try:
                enqueue()
            finally:
                graph = self._owned(cuda.cudaStreamEndCapture(stream), "GraphDestroy")
            executable = self._owned(cuda.cudaGraphInstantiate(graph, 0), "GraphExecDestroy")
        except EdgefishError:
            cuda.cudaGetLastError()  # or the next call would report it
            return enqueue
        return lambda: _checked(cuda.cudaGraphLaunch(executable, stream))


class PyCudaStream:
    def __init__(self) -> None:
        try:
            from pycuda import driver

            driver.init()
            device = driver.Device(0)
        except Exception as error:  # a missing driver is an ImportError, and pycuda's own errors need the import
            raise CudaError(f"pycuda finds no GPU: {error}") from None
        self._driver, self._context = driver, device.retain_primary_context()
        self.gpu, self.compute_capability = device.name(), device.compute_capability()
        with self.current():
            self._stream = driver.Stream()
        self.handle = self._stream.handle
        self._allocations: list[Any] = []

    @contextmanager
    def current(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()

    def buffer(self, shape: tuple[int, ...], dtype: type) -> Buffer:
        host = self._driver.pagelocked_empty(shape, dtype)
        self._allocations.append(self._driver.mem_alloc(host.nbytes))
        return Buffer(host, int(self._allocations[-1]))

    def upload(self, buffer: Buffer) -> None:
        self._driver.memcpy_htod_async(buffer.address, buffer.host, self._stream)

    def download(self, buffer: Buffer) -> None:
        self._driver.memcpy_dtoh_async(buffer.host, buffer.address, self._stream)

    def wait(self) -> None:
        self._stream.synchronize()

    def elapsed_ms(self, enqueue: Callable[[], None]) -> float:
        start, end = self._driver.Event(), self._driver.Event()
        start.record(self._stream)
        enqueue()
        end.record(self._stream)
        self.wait()
        return end.time_since(start)

    def captured(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        return enqueue  # pycuda has no graph capture
