"""Building TensorRT engines, with TensorRT 10.3 to 11 or TensorRT-RTX."""

import hashlib
import importlib
import importlib.util
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.files import write_atomically
from edgefish.runtime.backends.graph import INPUT, OnnxGraph

log = logging.getLogger(__name__)
LIBRARIES = ("tensorrt", "tensorrt_rtx")
MAX_BATCH = 4


class EngineError(EdgefishError):
    """TensorRT could not build, load or run an engine."""


def installed_library() -> str | None:
    return next((name for name in LIBRARIES if importlib.util.find_spec(name)), None)


def library_id(trt: Any) -> str:
    return f"{trt.__name__} {trt.__version__}"


def rtx_target(trt: Any, compute_capability: tuple[int, int]) -> Any:
    """None for a GPU that this TensorRT-RTX does not know."""
    return getattr(trt.ComputeCapability, "SM{}{}".format(*compute_capability), None)


@cache
def logger(trt: Any) -> Any:
    """One for the process, as TensorRT requires. It keeps errors for the exception that follows them."""

    class Logger(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors = [*self.errors[-4:], message]

    return Logger()


def build_engine(
    trt: Any, graph: OnnxGraph, ahead_for: tuple[int, int] | None = None, timings: Path | None = None
) -> bytes:
    """An engine for this GPU or, with TensorRT-RTX and no GPU at all, for the compute capability `ahead_for`."""
    messages = logger(trt)
    messages.errors = []
    builder = trt.Builder(messages)
    config = builder.create_builder_config()
    version = tuple(map(int, trt.__version__.split(".")[:2]))
    if trt.__name__ == "tensorrt" and version < (10, 12) and graph.precision == "int8":
        network = builder.create_network(0)  # NVIDIA calls strong typing complete only from 10.12
        config.set_flag(trt.BuilderFlag.INT8)
        config.set_flag(trt.BuilderFlag.FP16)
    else:
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    profile = builder.create_optimization_profile()
    profile.set_shape(INPUT, graph.input_shape(1), graph.input_shape(1), graph.input_shape(MAX_BATCH))
    config.add_optimization_profile(profile)
    if ahead_for:
        config.num_compute_capabilities = 1
        config.set_compute_capability(rtx_target(trt, ahead_for), 0)
    if trt.__name__ != "tensorrt":
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or it cannot be captured in a CUDA graph
        timings = None  # TensorRT-RTX times no kernels while it builds
    if timings:
        timing_cache = config.create_timing_cache(read_cached(timings) or b"")
        config.set_timing_cache(timing_cache, False)

    parser = trt.OnnxParser(network, messages)
    with graph.on_disk() as path:
        if not parser.parse_from_file(str(path)):
            raise EngineError(f"TensorRT cannot read the {graph.precision} graph: {parser.get_error(0)}")
        engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise EngineError(f"TensorRT cannot build the {graph.precision} engine: {' '.join(messages.errors)}")
    if timings:
        write_cached(timings, bytes(timing_cache.serialize()))
    return bytes(engine)


def cache_path(trt: Any, graph: OnnxGraph, gpu: str) -> Path:
    device, digest = hashlib.sha256(f"{library_id(trt)} {gpu}".encode()), hashlib.sha256(graph.content)
    for content in graph.weights.values():
        digest.update(content)
    folder = platformdirs.user_cache_path("edgefish", appauthor=False) / "engines" / device.hexdigest()[:16]
    return folder / f"{digest.hexdigest()[:32]}.engine"


def cached_engine(trt: Any, graph: OnnxGraph, gpu: str, load: Callable[[bytes], Any], shipped: bytes | None) -> Any:
    """Load the cached engine or the one from the model file. If neither is whole and loads, build and cache one."""
    path = cache_path(trt, graph, gpu)
    for candidate in (read_cached(path), shipped):
        if candidate and (engine := load(candidate)) is not None:
            return engine
    built = build_engine(trt, graph, timings=path.with_name("timings.cache"))
    if (engine := load(built)) is None:
        raise EngineError(f"TensorRT cannot load the engine that it built: {' '.join(logger(trt).errors)}")
    write_cached(path, built)
    return engine


def write_cached(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, hashlib.sha256(content).digest() + content)
    except OSError as error:  # a full disk must not stop the cameras
        log.warning("%s: %s. The next start will be slower without this cache.", path.parent, error.strerror)


def read_cached(path: Path) -> bytes | None:
    """None if the file is missing or cut short. TensorRT itself may crash on a damaged one."""
    stored = path.read_bytes() if path.is_file() else b""
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def import_library(name: str | None) -> Any:
    if name is None:
        raise InputError(
            "TensorRT is not installed. On a Jetson, make the environment with --system-site-packages; "
            'elsewhere run: pip install ".[rtx]"'
        )
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"TensorRT does not load: {error}. Reinstall it; on a Jetson, apt install nvidia-l4t-dla-compiler too."
        ) from None
