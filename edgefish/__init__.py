"""Find and measure lesions on fish."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from edgefish.core.version import __version__

if TYPE_CHECKING:
    from edgefish.core.model import Model

__all__ = ["__version__", "load"]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime otherwise reports to its maker


def load(model: str | os.PathLike[str], backend: str = "auto") -> Model:
    """Open a `.edgefish` file or `starter` (which import no torch), or a run folder."""
    from edgefish.core.model_file import model_path

    path = model_path(model)
    if path.is_dir():
        from edgefish.core.imports import importing_torch

        with importing_torch(f"{path} is a run folder, which"):
            from edgefish.train.backend import open_run
        return open_run(path, backend)

    from edgefish.runtime.loading import open_model_file

    return open_model_file(path, backend)
