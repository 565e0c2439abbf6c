"""Labelme: a JSON file of shapes for each photo."""

import base64
import os
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.labelme import MODEL_LABELLED, SYNTHETIC
from edgefish.core.media import is_photo
from edgefish.core.photos import open_image
from edgefish.data.prelabels import PHOTO, is_drawn_on
from edgefish.data.readers.folder import Folder, checked_size, malformed, only, shared_start
from edgefish.data.shapes import NO_POINTS, Bitmap, Outlines, Shape, as_points
from edgefish.data.source import Entry, Photo, Problem, absolute, class_name, folded, split_of

SKIPPED = Problem("skipped_shapes", "Lines and points have no area and were skipped", "Redraw them as polygons")
UNCHECKED = Problem(
    "model_labelled",
    "Some outlines are still flagged as model-labelled",
    f"Correct them in Labelme and untick '{MODEL_LABELLED}'",
)


def read_labelme(path: Path, document: dict[str, Any], folder: Folder) -> Entry:
    with malformed(path, "Labelme"):
        photo = _find_photo(path, document, folder)
        width, height = document.get("imageWidth"), document.get("imageHeight")
        size = checked_size(photo, Size(int(width), int(height)) if width and height else None, path)
        if not (photo.embedded or is_drawn_on(document, photo.path)):
            raise InputError(
                f"{path} was drawn on another picture than {photo.path}. If its own has moved, run `edgefish predict` "
                f'on that with the same --out. If the outlines still fit, delete "{PHOTO}" from the file.'
            )
        shapes = [_shape(shape, size, path) for shape in document["shapes"]]
        flags = document.get("flags") or {}
        remarks = (SKIPPED,) * (None in shapes) + (UNCHECKED,) * bool(flags.get(MODEL_LABELLED))
    marked = frozenset(class_name(raw["label"]) for raw, s in zip(document["shapes"], shapes, strict=True) if not s)
    split = split_of(path, folder.root) or split_of(photo.path, folder.root)
    outlines = Outlines(path, size, tuple(filter(None, shapes)))
    prelabelled, synthetic = MODEL_LABELLED in flags, bool(flags.get(SYNTHETIC))
    return Entry(photo, size, outlines, path, "Labelme", split, (), remarks, marked, prelabelled, synthetic)


def with_splits_of_photos(entries: list[Entry], data: Path) -> list[Entry]:
    """Pre-labels point at photos outside DATA. Those are split as if the folder that holds them all were DATA."""
    outside = {entry.photo.path.parent for entry in entries if not entry.photo.path.is_relative_to(data)}
    if not outside:
        return entries
    first, last = min(folder.parts for folder in outside), max(folder.parts for folder in outside)
    common = Path(*first[: shared_start(first, last)])
    return [
        replace(entry, split=split_of(entry.photo.path, common))
        if not entry.split and entry.photo.path.parent in outside
        else entry
        for entry in entries
    ]


def _find_photo(path: Path, document: dict[str, Any], folder: Folder) -> Photo:
    """`imagePath` goes stale when files are moved or renamed, so a photo that shares the JSON's name comes first."""
    stated = PureWindowsPath(document.get("imagePath") or path.stem)
    beside = [photo for photo in folder.with_stem(path.stem) if photo.parent == path.parent]
    if named := [photo for photo in beside if folded(photo.name) == folded(stated.name)]:
        return Photo(named[0])
    linked = absolute(path.parent / stated.as_posix())
    exists = is_photo(linked) and os.access(linked, os.R_OK)
    if exists and (not beside or folded(stated.stem) == folded(path.stem)):
        return Photo(linked)
    if beside:
        return Photo(only(beside, path))
    return Photo(path, embedded=True) if document.get("imageData") else Photo(folder.locate(stated.name, path))


def _shape(shape: dict[str, Any], size: Size, path: Path) -> Shape | None:
    name, kind, group = class_name(shape["label"]), folded(shape.get("shape_type") or "polygon"), shape.get("group_id")
    points, group = as_points(shape["points"], size), None if group is None else str(group)
    if kind in ("polygon", "oriented_rectangle", "rotation") and len(points) >= 3:
        return Shape(name, "polygon", points, group)
    if kind == "rectangle" and len(points) >= 2:
        return Shape(name, "rectangle", points, group)
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        return Shape(name, "ellipse", np.stack([points[0] - radius, points[0] + radius]), group)
    if kind == "mask":
        bitmap = partial(_decode_bitmap, path, np.trunc(points.min(0)), base64.b64decode(shape["mask"]))
        return Shape(name, "bitmap", NO_POINTS, group, bitmap)
    if kind not in ("line", "linestrip", "point", "points", "polygon", "rectangle"):
        raise ValueError(f"the shape type '{kind}' is unknown")
    return None


def _decode_bitmap(path: Path, corner: np.ndarray, png: bytes) -> Bitmap:
    with open_image(path, png) as image:
        return Bitmap(corner, np.asarray(image.convert("L")))
