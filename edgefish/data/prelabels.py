"""A model's masks as Labelme files, which never replace a person's."""

import base64
import filecmp
import io
import json
import os
import zlib
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.files import write_atomically
from edgefish.core.labelme import labelme_document
from edgefish.core.photos import open_image, read_photo
from edgefish.data.source import read_json


def write_prelabel(photo_path: Path, mask: np.ndarray, classes: ClassScheme, out_json: Path) -> bool:
    """Write `out_json`, pointing at the photo where it lies. False if it exists: it may hold someone's corrections."""
    if _is_for_another_photo(out_json, photo_path):
        out_json = out_json.with_stem(f"{out_json.stem}-{zlib.crc32(bytes(photo_path.resolve())):08x}")
    if out_json.exists():
        return False
    try:
        image_path = Path(os.path.relpath(photo_path.resolve(), out_json.parent.resolve()))
    except ValueError:  # on another Windows drive
        image_path = photo_path.resolve()
    document = labelme_document(mask, classes, image_path.as_posix()) | {"imageData": _copy_for_labelme(photo_path)}
    write_atomically(out_json, json.dumps(document), durable=False)
    return True


def _is_for_another_photo(labels: Path, photo: Path) -> bool:
    with suppress(InputError, OSError, LookupError, TypeError, ValueError):
        stated = labels.parent / PureWindowsPath(read_json(labels)["imagePath"]).as_posix()
        return not filecmp.cmp(photo, stated)
    return False


def _copy_for_labelme(photo: Path) -> str | None:
    """An upright JPEG, if Labelme cannot open the photo itself."""
    with open_image(photo) as image:
        if image.format not in ("HEIF", "AVIF") and image.mode in ("RGB", "RGBA", "L", "P"):
            return None
    Image.fromarray(read_photo(photo)).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(jpeg.getvalue()).decode()
