"""Which backends this computer can use, and why not the others."""

import logging
import platform
from pathlib import Path
from typing import get_args

from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.model_file import Runtime
from edgefish.runtime.backends.cuda import open_stream
from edgefish.runtime.backends.engines import import_library, installed_library, rtx_target

log = logging.getLogger(__name__)
CORES = Path("/sys/devices/system/cpu")
BACKENDS: tuple[Runtime, ...] = get_args(Runtime)


def obstacle(backend: str) -> str | None:
    """Why `backend` cannot be used here, with the fix. None if it can."""
    if backend == "tensorrt":
        try:
            library = installed_library()
            stream = open_stream() if library else None  # first, since it is much the quicker
            trt = import_library(library)
        except InputError as error:
            return str(error)
        except EdgefishError as error:
            return f"No usable NVIDIA GPU: {error} If there is one, update its driver and check it with nvidia-smi."
        if stream and library == "tensorrt_rtx" and not rtx_target(trt, stream.compute_capability):
            return f"TensorRT-RTX does not run on the {stream.gpu}. Install TensorRT itself, if that does."
    elif _onnx_runtime_would_abort():
        return "This ONNX Runtime crashes when cores are switched off. Choose a power mode with all on, by nvpmodel."
    else:
        try:
            import onnxruntime  # noqa: F401
        except ImportError as error:
            return f"It does not load: {error} On Windows, install Microsoft's Visual C++ Redistributable."
    return None


def _onnx_runtime_would_abort() -> bool:
    """As it does on import, up to 1.23, which is the last for JetPack 6. An AGX Orin ships with four cores off."""
    if platform.machine() != "aarch64" or not (CORES / "online").exists():
        return False
    from importlib import metadata  # it is slow to import

    online, present = ((CORES / name).read_text() for name in ("online", "present"))
    return online != present and tuple(map(int, metadata.version("onnxruntime").split(".")[:2])) <= (1, 23)


def choose_backend(asked: str) -> Runtime:
    if asked == "auto":
        if not (reason := obstacle("tensorrt")):
            return "tensorrt"
        if installed_library():
            log.info("TensorRT is installed, but the CPU is used. %s", reason)
        asked = "onnxruntime"
    if asked not in BACKENDS:
        raise InputError(f"A model file has no backend '{asked}'. Choose auto, {', '.join(BACKENDS)}.")
    if reason := obstacle(asked):
        raise InputError(f"The {asked} backend cannot be used. {reason}")
    return asked
