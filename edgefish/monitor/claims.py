"""One run at a time for each live camera of a folder, or its fish would be counted twice."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path

from edgefish.core.locks import exclusive
from edgefish.monitor.store import explained, make_folder


def claim(folder: Path, view: tuple[object, ...], camera: str) -> AbstractContextManager[object]:
    """`view` is the same for cameras that would count the same fish."""
    path = folder / f".camera-{hashlib.sha256(ascii(view).encode()).hexdigest()[:16]}.lock"
    make_folder(folder)
    with explained(path):
        return exclusive(
            path, f"Another run is recording the camera '{camera}' into {folder}. Stop it, or choose another --out."
        )
