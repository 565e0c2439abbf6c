"""YOLO segmentation: a text file for each photo, with a class number and a polygon on each line."""

from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.files import read_text
from edgefish.core.geometry import Size
from edgefish.data.readers.class_lists import ClassList, find_class_list
from edgefish.data.readers.coco import NOTHING_DRAWN
from edgefish.data.readers.folder import Folder
from edgefish.data.shapes import Outlines, Shape
from edgefish.data.source import Entry, Photo, Problem, for_each, real_classes, split_of

BOX_LENGTHS = 5, 6  # a class, four numbers and perhaps a confidence
UNNAMED = Problem(
    "unnamed_classes",
    "The YOLO classes have no names, so they are called class_0, class_1 and so on",
    "Add a data.yaml with a line such as 'names: [fish, ulcer]'",
)


def read_yolo(photos: Sequence[Path], folder: Folder, prelabelled: Container[Path]) -> list[Entry]:
    """Boxes are refused, except where a model has since outlined the photo."""
    pairs = folder.pair(photos, ("labels",), lambda photo, beside: [f"{photo.stem}.txt"])
    pairs = {path: photo for path, photo in pairs.items() if not (photo in prelabelled and _has_boxes(path))}
    lists = {parent: find_class_list(parent, folder) for parent in {path.parent for path in pairs}}

    def entry(path: Path) -> Entry:
        photo, classes = Photo(pairs[path]), lists[path.parent]
        size = photo.size()
        rows = enumerate(map(str.split, read_text(path).splitlines()), 1)
        shapes = tuple(_shape(row, classes, size, f"{path}, line {number}") for number, row in rows if row)
        declared, remarks = (real_classes(classes.names.values()), ()) if classes else ((), (UNNAMED,))
        # Label Studio writes notes.json, and an empty file for each photo that nobody has opened.
        unopened = (NOTHING_DRAWN,) * (not shapes and "notes.json" in folder.listing(path.parents[1]))
        split = split_of(photo.path, folder.root)
        return Entry(photo, size, Outlines(path, size, shapes), path, "YOLO", split, declared, remarks + unopened)

    return for_each(entry, list(pairs), threads=False)


def _has_boxes(path: Path) -> bool:
    return any(len(line.split()) in BOX_LENGTHS for line in read_text(path).splitlines())


def _shape(row: list[str], classes: ClassList | None, size: Size, where: str) -> Shape:
    try:
        values = np.array(row, np.float64)
    except ValueError:
        raise InputError(f"{where} is not a class number and coordinates. Export the labels again.") from None
    if len(values) in BOX_LENGTHS:
        raise InputError(f"{where} is a box, not an outline. Redraw it as a polygon, and export as YOLO segmentation.")
    if len(values) < 7 or len(values) % 2 == 0 or not values[0].is_integer() or values[0] < 0:
        raise InputError(f"{where} is not a class number and three or more x y pairs. Export the labels again.")
    if not (np.abs(values[1:] - 0.5) < 1).all():
        raise InputError(f"{where} has coordinates far outside 0 to 1. Divide them by the photo's width and height.")
    index = int(values[0])
    if classes and index not in classes.names:
        raise InputError(f"{where} uses class {index}, which {classes.path} does not name. Add it there.")
    points = (values[1:].reshape(-1, 2) * size).round(2)  # so that 0.299999 of 100 pixels is pixel 30
    return Shape(classes.names[index] if classes else f"class_{index}", "polygon", points)
