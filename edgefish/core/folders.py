"""Finding users' files among all else that a folder holds."""

import os
from pathlib import Path

from edgefish.core.errors import InputError
from edgefish.core.media import is_photo
from edgefish.core.outputs import without_outputs

_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", "#recycle"})


def find_files(folder: Path, *, keep_labels: bool = False) -> list[Path]:
    """Every file under `folder`, sorted, without hidden files, operating systems' litter and earlier results."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        here = Path(parent)
        above = {here.resolve(), *(step.resolve() for step in here.parents)} if folders else set()
        folders[:] = [  # a link to a folder above would never end
            name for name in folders if name[0] != "." and name not in _LITTER and (here / name).resolve() not in above
        ]
        found += (here / name for name in names if name[0] != ".")
    return without_outputs(sorted(found, key=Path.as_posix), keep_labels)


def _refuse(error: OSError) -> None:
    """Or a tank's photos would be left out without a word."""
    raise InputError(f"{error.filename}: {error.strerror}. Check the folder, or move it out of the way.") from None


def find_photos(folder: Path) -> list[Path]:
    return list(filter(is_photo, find_files(folder)))
