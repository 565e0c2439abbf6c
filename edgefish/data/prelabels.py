"""A model's masks as Labelme files, which never replace a person's."""

import base64
import filecmp
import io
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
from PIL import Image

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.files import fingerprint, write_atomically
from edgefish.core.geometry import Size, resize
from edgefish.core.labelme import labelme_document
from edgefish.core.photos import has_deep_colour, open_image, read_photo
from edgefish.data.source import read_json

SEAL = "edgefishChecksum"  # of the flags and shapes as the model left them
PHOTO = "edgefishPhoto"  # what they were drawn on, since cameras and people use a name again
GLANCE, RESAVED = Size(16, 16), 12  # a thumbnail, and the most levels by which saving the photo again changes it
UNREADABLE = InputError, OSError, LookupError, TypeError, ValueError


def write_prelabel(photo_path: Path, mask: np.ndarray, classes: ClassScheme, out_json: Path) -> bool:
    """Write `out_json`, pointing at the photo where it lies. False if it is there with someone's corrections."""
    if _is_for_another_photo(out_json, photo_path):
        out_json = out_json.with_stem(f"{out_json.stem}-{zlib.crc32(bytes(photo_path.resolve())):08x}")
    remove_if_uncorrected(out_json)
    if out_json.exists():
        return False
    document = labelme_document(mask, classes, _link(out_json, photo_path))
    document |= {"imageData": _copy_for_labelme(photo_path), SEAL: _seal(document)}
    document[PHOTO] = {"checksum": fingerprint(photo_path), "thumbnail": _glance(photo_path).tobytes().hex()}
    write_atomically(out_json, json.dumps(document), durable=False)
    return True


def remove_if_uncorrected(labels: Path) -> None:
    with suppress(*UNREADABLE):
        if (document := read_json(labels))[SEAL] == _seal(document):
            labels.unlink()


def _glance(photo: Path) -> np.ndarray:
    """Decoded any smaller, a JPEG would differ from its own pixels in another format."""
    return cv2.cvtColor(resize(read_photo(photo, Size(512, 512)), GLANCE), cv2.COLOR_RGB2GRAY).ravel()


def is_drawn_on(document: dict[str, Any], photo: Path, glance: Callable[[Path], np.ndarray] = _glance) -> bool:
    """False if the pre-label was made for another picture. New tags leave it the same one."""
    if not (known := document.get(PHOTO)) or known["checksum"] == fingerprint(photo):
        return True
    return cv2.norm(glance(photo), np.frombuffer(bytes.fromhex(known["thumbnail"]), np.uint8), cv2.NORM_INF) <= RESAVED


def mend_links(folder: Path, photos: Iterable[Path]) -> None:
    """Point the pre-labels that have lost their photo at the one of `photos` that they were drawn on."""
    by_stem = defaultdict[str, list[Path]](list)
    for photo in photos:
        by_stem[photo.stem].append(photo)
    checksum, glance = cache(fingerprint), cache(_glance)

    def mend(labels: Path, namesakes: list[Path]) -> None:
        linked, wanted = _linked(labels, document := read_json(labels)), document[PHOTO]["checksum"]
        if linked.exists() and is_drawn_on(document, linked, glance):
            return
        same = [photo for photo in namesakes if checksum(photo) == wanted][:1]
        if len(own := same or [photo for photo in namesakes if is_drawn_on(document, photo, glance)]) == 1:
            write_atomically(labels, json.dumps(document | {"imagePath": _link(labels, own[0])}))

    for labels in folder.glob("*.json"):
        stems = {labels.stem.rsplit("-", numbers)[0] for numbers in range(3)}  # a name that was taken is numbered
        if namesakes := [photo for stem in stems for photo in by_stem[stem]]:
            with suppress(*UNREADABLE):
                mend(labels, namesakes)


def _seal(document: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([document["flags"], document["shapes"]]).encode())


def _link(labels: Path, photo: Path) -> str:
    try:
        return Path(os.path.relpath(photo.resolve(), labels.parent.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return photo.resolve().as_posix()


def _linked(labels: Path, document: dict[str, Any]) -> Path:
    return labels.parent / PureWindowsPath(document["imagePath"]).as_posix()


def _is_for_another_photo(labels: Path, photo: Path) -> bool:
    with suppress(*UNREADABLE):
        return not filecmp.cmp(photo, _linked(labels, read_json(labels)))
    return False


def _copy_for_labelme(photo: Path) -> str | None:
    """An upright JPEG, if Labelme cannot open the photo itself."""
    with open_image(photo) as image:
        ordinary_pixels = image.mode in ("RGB", "RGBA", "L", "P") and not has_deep_colour(image)
        if ordinary_pixels and image.format not in ("HEIF", "AVIF"):
            return None
    Image.fromarray(read_photo(photo)).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(jpeg.getvalue()).decode()
