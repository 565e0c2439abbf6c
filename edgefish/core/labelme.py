"""Masks as Labelme documents that a person can correct."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import cv2
import numpy as np

from edgefish.core.classes import IGNORE, ClassScheme
from edgefish.core.geometry import Size

SYNTHETIC = "synthetic"  # a flag: a program drew the picture
MODEL_LABELLED = "model-labelled"


def labelme_document(
    mask: np.ndarray,
    classes: ClassScheme,
    image_path: str,
    *,
    instances: np.ndarray | None = None,
    from_model: bool = True,
) -> dict[str, Any]:
    """Polygons for `mask`. `image_path` is relative to the JSON file; `instances` keeps touching fish apart.

    A model's outlines are flagged, and thinned to few enough points to edit. Others draw back to the same pixels.
    """
    tolerance = max(0.7, max(mask.shape) / 1000) if from_model else 0
    outlines: list[tuple[str, int | None, list[list[float]]]] = []
    if classes.body and instances is not None:
        for number in range(1, int(instances.max()) + 1):
            outlines += ((classes.body, number, points) for points in _polygons(instances == number, tolerance))
    elif classes.body:
        bodies = _polygons((mask > 0) & (mask != IGNORE), tolerance)
        outlines += ((classes.body, number, points) for number, points in enumerate(bodies, 1))
    for index, name in [*enumerate(classes.names), (IGNORE, "__ignore__")][classes.first_disease :]:
        outlines += ((name, None, points) for points in _polygons(mask == index, tolerance))
    shapes = [(name, "polygon", group, points) for name, group, points in outlines]
    return labelme_file(shapes, image_path, Size.of(mask), from_model=from_model)


def labelme_file(
    shapes: Iterable[tuple[str, str, int | None, list[list[float]]]], image_path: str, size: Size, *, from_model: bool
) -> dict[str, Any]:
    """Each shape is its label, kind, group and points."""
    return {
        "version": "5.5.0",
        "flags": {MODEL_LABELLED: True} if from_model else {},
        "shapes": [
            {"label": name, "points": points, "group_id": group, "shape_type": kind, "flags": {}}
            for name, kind, group, points in shapes
        ],
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": size.height,
        "imageWidth": size.width,
    }


def _polygons(region: np.ndarray, tolerance: float) -> list[list[list[float]]]:
    """One polygon for each piece of `region`, through the centres of its edge pixels."""
    contours, hierarchy = cv2.findContours(region.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    holes: dict[int, list[np.ndarray]] = defaultdict(list)  # by the contour around them
    for index, contour in enumerate(contours):
        holes[hierarchy[0, index, 3]].append(contour[:, 0])
    polygons = []
    for index, contour in enumerate(contours):
        if hierarchy[0, index, 3] >= 0:
            continue
        outline = _with_holes(contour[:, 0], holes[index]) if holes[index] else contour[:, 0]
        points = _thinned(outline, tolerance) + 0.5
        if len(points) < 3:  # a dot or a line: Labelme wants three distinct points
            points = np.concatenate([points - 0.25, points[-1:] + np.array([(0.25, 0), (0, 0.25)])])
        polygons.append(points.tolist())
    return polygons


def _with_holes(outline: np.ndarray, holes: list[np.ndarray]) -> np.ndarray:
    """Labelme's polygons have no holes, so walk in along a row of pixels, round the hole and back the same way.

    The walk comes from the nearest edge on the left of the hole's leftmost point, so it crosses no other hole.
    """
    rings = [outline, *sorted((np.roll(hole, -hole[:, 0].argmin(), 0) for hole in holes), key=lambda ring: ring[0, 0])]
    points, starts = np.concatenate(rings), list(accumulate(map(len, rings)))
    by_row = np.lexsort(points.T)
    on_left = np.roll(by_row, 1)[by_row.argsort()].tolist()
    entered_from = {on_left[start]: range(start, end) for start, end in pairwise(starts)}
    walk, ahead = [], list(reversed(range(len(outline))))
    while ahead:
        walk.append(here := ahead.pop())
        if ring := entered_from.pop(here, None):
            ahead += here, ring[0], *reversed(ring)
    return points[walk]


def _thinned(outline: np.ndarray, tolerance: float) -> np.ndarray:
    if tolerance and len(fewer := cv2.approxPolyDP(outline, tolerance, closed=True)) >= 3:
        return fewer[:, 0]
    if len(outline) == 1:
        return outline
    steps = np.sign(np.roll(outline, -1, 0) - outline)  # only the corners are needed
    outline, steps = outline[steps.any(1)], steps[steps.any(1)]
    return outline[(steps != np.roll(steps, 1, 0)).any(1)]
