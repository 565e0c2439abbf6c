"""One process at a time."""

import sqlite3
from contextlib import AbstractContextManager, closing
from pathlib import Path

from edgefish.core.errors import InputError


def exclusive(path: Path, refusal: str) -> AbstractContextManager[object]:
    """SQLite's lock on an empty file works on every system, and ends with the process, however that ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = sqlite3.connect(path, timeout=1)
    try:
        lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if "locked" not in str(error):
            raise
        raise InputError(refusal) from None
    return closing(lock)
