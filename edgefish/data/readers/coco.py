"""COCO: one JSON file for many photos, with polygons or run-length masks."""

import re
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.labelme import MODEL_LABELLED
from edgefish.data.readers.folder import Folder, checked_size, malformed
from edgefish.data.readers.labelme import UNCHECKED
from edgefish.data.shapes import NO_POINTS, Bitmap, Outlines, Shape, as_points, as_runs, from_runs
from edgefish.data.source import Entry, Photo, Problem, class_name, for_each, real_classes, split_named, split_of

warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")  # its use of numpy, not ours
# One file lists every photo of a task, the ones that nobody has opened too.
NOTHING_DRAWN = Problem(
    "nothing_drawn",
    "Some photos have no outlines, and count as healthy",
    "If nobody has labelled them yet, leave them out of the export",
)


def read_coco(path: Path, document: dict[str, Any], folder: Folder) -> list[Entry]:
    with malformed(path, "COCO"):
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[str(annotation["image_id"])].append(annotation)  # converters mix 7 and "7"
        categories = sorted(document["categories"], key=lambda category: category["id"])
        names = {category["id"]: class_name(category["name"]) for category in categories}
        # Roboflow lists the project's name as category 0, the parent of the real ones.
        used = {annotation["category_id"] for annotation in document["annotations"]}
        parents = {category.get("supercategory") for category in categories}
        dummies = {category["id"] for category in categories if category["id"] == 0 or category["name"] in parents}
        declared = real_classes(name for index, name in names.items() if index in used or index not in dummies)
        images = list(document["images"])
        owners: dict[str, str] = {}
        for image in images:
            if owners.setdefault(str(image["id"]), image["file_name"]) != image["file_name"]:
                raise ValueError(f"two photos have the id {image['id']}, so their outlines cannot be told apart")
    named_split = split_named(re.split(r"[\W_]", path.stem))

    def entry(image: dict[str, Any]) -> Entry:
        with malformed(path, "COCO"):
            photo = Photo(folder.locate(image["file_name"], path, named_split or ""))
            size = checked_size(photo, Size(int(image["width"]), int(image["height"])), path)
            shapes = []
            for number, annotation in enumerate(annotations[str(image["id"])]):
                if annotation["category_id"] not in names:
                    raise ValueError(f"category {annotation['category_id']} is not among its categories")
                if not annotation.get("segmentation"):
                    raise InputError(
                        f"{path} has boxes without outlines, and a box is not a lesion's area. "
                        "Export the labels as COCO segmentation."
                    )
                shapes += _shapes(annotation["segmentation"], names[annotation["category_id"]], number, size)
        split = named_split or split_of(photo.path, folder.root)
        remarks = (NOTHING_DRAWN,) * (not shapes) + (UNCHECKED,) * bool(image.get(MODEL_LABELLED))
        return Entry(photo, size, Outlines(path, size, tuple(shapes)), path, "COCO", split, declared, remarks)

    return for_each(entry, images, threads=False)


def _shapes(segmentation: Any, name: str, group: int, size: Size) -> list[Shape]:
    if isinstance(segmentation, dict):
        counts = segmentation["counts"]
        if list(segmentation["size"]) != [size.height, size.width]:
            raise ValueError(f"a mask of {segmentation['size']} does not fit its photo")
        counts = counts if isinstance(counts, str) else as_runs(counts, size)
        return [Shape(name, "bitmap", NO_POINTS, group, partial(_decode_runs, counts, size))]
    polygons = [as_points(polygon, size) for polygon in segmentation]
    # Early versions of Labelme export a rectangle as two corners.
    return [Shape(name, "polygon" if len(part) > 2 else "rectangle", part, group) for part in polygons if len(part) > 1]


def _decode_runs(counts: str | np.ndarray, size: Size) -> Bitmap:
    """Only the columns that the mask touches, since a large photo may have hundreds of small masks."""
    ends = np.cumsum(as_runs(_unpacked(counts), size) if isinstance(counts, str) else counts)
    left, right = ends[0] // size.height, -(-ends[len(ends) // 2 * 2 - 1] // size.height)
    runs = np.diff(ends.clip(left * size.height, right * size.height), prepend=left * size.height)
    return Bitmap(np.array([left, 0]), from_runs(runs, Size(size.height, right - left)).T)


def _unpacked(text: str) -> list[int]:
    """COCO's compression, which pycocotools undoes only into a whole picture.

    A character holds five bits and a flag for more. From the fourth on, a run is a difference from the last but one.
    """
    runs, value, bits = list[int](), 0, 0
    for character in text:
        more, digit = divmod((ord(character) - 48) % 64, 32)
        value, bits = value + (digit << bits), bits + 5
        if not more:
            signed = value - (1 << bits) if digit & 16 else value
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
