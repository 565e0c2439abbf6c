"""One run at a time for each live camera of a folder, or its fish would be counted twice."""

import hashlib
import sqlite3
from contextlib import AbstractContextManager, closing
from pathlib import Path

from edgefish.core.errors import InputError
from edgefish.monitor.store import explained, make_folder


def claim(folder: Path, view: tuple[object, ...], camera: str) -> AbstractContextManager[object]:
    """`view` is the same for cameras that would count the same fish.

    SQLite's lock on an empty file works on every system, and ends with the process, however that ends.
    """
    path = folder / f".camera-{hashlib.sha256(ascii(view).encode()).hexdigest()[:16]}.lock"
    make_folder(folder)
    with explained(path):
        lock = sqlite3.connect(path, timeout=1)
        try:
            lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            lock.close()
            if "locked" not in str(error):
                raise
            raise InputError(
                f"Another run is recording the camera '{camera}' into {folder}. Stop it, or choose another --out."
            ) from None
    return closing(lock)
