"""A model's masks, which carry a checksum of their pixels so that a person's edits are known."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngInfo

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.photos import open_image, write_mask
from edgefish.data.prelabels import SEAL


def write_sealed(path: Path, mask: np.ndarray, classes: ClassScheme) -> str:
    """Returns the seal."""
    notes = PngInfo()
    notes.add_text(SEAL, seal := _seal(mask))
    write_mask(path, mask, classes, notes)
    return seal


def intact_seal(path: Path) -> str | None:
    """None unless the file is there as a model wrote it."""
    with suppress(InputError), open_image(path) as image:
        if (seal := image.info.get(SEAL)) and seal == _seal(np.asarray(image)):
            return seal
    return None


def _seal(mask: np.ndarray) -> str:
    return str(zlib.crc32(np.ascontiguousarray(mask).data))
