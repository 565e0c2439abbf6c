"""CVAT for images 1.1: one XML file for many photos."""

import re
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.data.readers.coco import NOTHING_DRAWN
from edgefish.data.readers.folder import Folder, checked_size, malformed
from edgefish.data.readers.labelme import SKIPPED
from edgefish.data.scheme import is_fish
from edgefish.data.shapes import NO_POINTS, Bitmap, Outlines, Shape, as_points, as_runs, from_runs
from edgefish.data.source import Entry, Photo, class_name, for_each, is_healthy, real_classes, split_named, split_of


def read_cvat(path: Path, folder: Folder) -> list[Entry]:
    """Nothing for other XML, such as VOC's boxes."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}. Export it again, or move it out of the data.") from None
    if root.tag != "annotations":
        return []
    if root.find("track") is not None:
        raise InputError(f"{path} holds video tracks. Export the task as 'CVAT for images 1.1'.")
    kinds = {shape.tag for shape in root.iterfind("image/*")}
    if "box" in kinds and not kinds & {"polygon", "mask", "ellipse"}:
        raise InputError(f"{path} has boxes only, and a box is not a lesion's area. Outline them with polygons.")
    declared = real_classes(
        class_name(label.findtext("name"))
        for label in root.iterfind("meta//labels/label")
        if label.findtext("type") != "tag"
    )
    outlined = (class_name(shape.get("label")) for shape in root.iterfind("image/*") if shape.tag != "tag")
    diseases = {name for name in outlined if not is_fish(name)}

    def entry(image: ElementTree.Element) -> Entry:
        with malformed(path, "CVAT"):
            subset = image.get("subset") or path.stem
            photo = Photo(folder.locate(image.attrib["name"], path, subset))
            size = checked_size(photo, Size(int(image.attrib["width"]), int(image.attrib["height"])), path)
            drawn = sorted((item for item in image if item.tag != "tag"), key=lambda item: int(item.get("z_order", 0)))
            shapes = [_shape(item.tag, item.attrib, size) for item in drawn]
        outlines = Outlines(path, size, tuple(filter(None, shapes)))
        split = split_named([subset]) or split_of(photo.path, folder.root)
        marked = frozenset(class_name(item.get("label")) for item, s in zip(drawn, shapes, strict=True) if not s)
        tags = {class_name(tag.get("label")) for tag in image.iterfind("tag")}
        tagged = tags & diseases
        remarks = (SKIPPED,) * bool(marked) + (NOTHING_DRAWN,) * (not (drawn or tagged or any(map(is_healthy, tags))))
        return Entry(photo, size, outlines, path, "CVAT", split, declared, remarks, marked | tagged)

    return for_each(entry, root.findall("image"), threads=False)


def _shape(kind: str, fields: dict[str, str], size: Size) -> Shape | None:
    def points(*keys: str) -> np.ndarray:
        return as_points([fields[key] for key in keys], size)

    name, group, angle = class_name(fields["label"]), fields.get("group_id"), float(fields.get("rotation", 0))
    if kind == "polygon":
        corners = as_points(re.split("[,;]", fields["points"]), size)
        return Shape(name, "polygon", corners, group) if len(corners) >= 3 else None
    if kind == "box":
        first, second = box = points("xtl", "ytl", "xbr", "ybr")
        if not angle:
            return Shape(name, "rectangle", box, group)
        return Shape(name, "polygon", cv2.boxPoints((box.mean(0).tolist(), (second - first).tolist(), angle)), group)
    if kind == "ellipse":
        centre, radii = points("cx", "cy", "rx", "ry")
        turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        ring = (radii[0] * np.cos(turns) + 1j * radii[1] * np.sin(turns)) * np.exp(1j * np.radians(angle))
        return Shape(name, "polygon", centre + np.stack([ring.real, ring.imag], 1), group)
    if kind == "mask":
        box_size = Size(int(fields["width"]), int(fields["height"]))
        if box_size.area > 4 * size.area:
            raise ValueError("a mask is far larger than its photo")
        corner, runs = points("left", "top")[0], as_runs(fields["rle"].split(","), box_size)
        return Shape(name, "bitmap", NO_POINTS, group, lambda: Bitmap(corner, from_runs(runs, box_size)))
    return None
