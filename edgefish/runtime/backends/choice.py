"""Which backends this computer can use, and why not the others."""

import logging
from typing import get_args

from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.model_file import Runtime
from edgefish.runtime.backends.cuda import open_stream
from edgefish.runtime.backends.engines import import_library, installed_library

log = logging.getLogger(__name__)
BACKENDS: tuple[Runtime, ...] = get_args(Runtime)


def obstacle(backend: str) -> str | None:
    """Why `backend` cannot be used here, with the fix. None if it can."""
    if backend == "tensorrt":
        try:
            if library := installed_library():
                open_stream()  # first, since it is much the quicker
            import_library(library)
        except InputError as error:
            return str(error)
        except EdgefishError as error:
            return f"No usable NVIDIA GPU: {error} If there is one, update its driver and check it with nvidia-smi."
    return None


def choose_backend(asked: str) -> Runtime:
    if asked == "auto":
        reason = obstacle("tensorrt")
        if reason and installed_library():
            log.info("TensorRT is installed, but the CPU is used. %s", reason)
        return "onnxruntime" if reason else "tensorrt"
    if asked not in BACKENDS:
        raise InputError(f"A model file has no backend '{asked}'. Choose auto, {', '.join(BACKENDS)}.")
    if reason := obstacle(asked):
        raise InputError(f"The {asked} backend cannot be used. {reason}")
    return asked
