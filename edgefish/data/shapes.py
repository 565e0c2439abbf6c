"""Outlines, and the one rule by which they become pixels: Labelme's, which fills an outline's edge too."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from edgefish.core.classes import BACKGROUND, IGNORE
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size, resize_labels
from edgefish.data.sample import Labels
from edgefish.data.source import real_classes

OVERSAMPLING = 5  # odd, so that each reduced pixel is sampled at its very centre


NO_POINTS = np.zeros((0, 2))


class Bitmap(NamedTuple):
    corner: np.ndarray  # the top left one
    pixels: np.ndarray


class Shape(NamedTuple):
    name: str
    kind: Literal["polygon", "rectangle", "ellipse", "bitmap"]
    points: np.ndarray  # Nx2: the corners, or two opposite corners of the box
    group: object = None  # body shapes that share one are one fish
    bitmap: Callable[[], Bitmap] | None = None  # decoded only when drawn


def as_points(values: Any, size: Size) -> np.ndarray:
    points = np.array(values, np.float64).reshape(-1, 2)
    if not (np.abs(points) <= 100 * max(size)).all():
        raise ValueError("a point is missing or lies far outside the photo")
    return points


@dataclass(frozen=True)
class Outlines:
    file: Path
    size: Size
    shapes: tuple[Shape, ...] = ()

    @property
    def names(self) -> frozenset[str]:
        return frozenset(real_classes(shape.name for shape in self.shapes))

    def draw(self, ids: Mapping[str, int], body: int | None, size: Size) -> Labels:
        # Drawing at `size` itself would fatten each outline by half of a reduced pixel.
        canvas = Size(*(min(full, OVERSAMPLING * side) for full, side in zip(self.size, size, strict=True)))
        scale = np.divide(canvas, self.size)
        # Bodies have a layer of their own, so a fish that was drawn last does not wipe out its lesions.
        lesions, bodies = Image.new("L", canvas), Image.new("L" if len(self.shapes) < 256 else "I", canvas)
        fish: dict[object, int] = {}
        for position, shape in enumerate(self.shapes):
            index = ids.get(shape.name)
            if index is None:
                continue
            if index == body:
                group = (position,) if shape.group is None else shape.group
                self._paint(bodies, shape, scale, fish.setdefault(group, len(fish) + 1))
                continue
            self._paint(lesions, shape, scale, index)
            if index == BACKGROUND:
                self._paint(bodies, shape, scale, 0)
        mask = resize_labels(np.array(lesions), size)
        if not fish:
            return Labels(mask, np.zeros(mask.shape, np.uint16))
        instances = resize_labels(np.asarray(bodies), size).astype(np.uint16)
        _adopt_lesions(instances, (mask != BACKGROUND) & (mask != IGNORE))
        mask[(mask == BACKGROUND) & (instances > 0)] = body
        instances[mask == IGNORE] = 0
        return Labels(mask, instances)

    def _paint(self, layer: Image.Image, shape: Shape, scale: np.ndarray, value: int) -> None:
        points, draw = shape.points * scale, ImageDraw.Draw(layer)
        if shape.bitmap:
            try:
                start, bitmap = shape.bitmap()
            except (ValueError, OverflowError) as error:
                raise InputError(f"{self.file}: a '{shape.name}' mask is damaged: {error}. Export it again.") from None
            corner = (start * scale).round().astype(int)
            extent = ((start + Size.of(bitmap)) * scale).round().astype(int) - corner
            if extent.all():
                stencil = Image.fromarray(resize_labels(bitmap, Size(*extent.tolist())) > 0)
                layer.paste(value, tuple(corner.tolist()), stencil)
        elif shape.kind == "polygon":
            draw.polygon(points.ravel().tolist(), fill=value)
        else:
            box = [*points.min(0).tolist(), *points.max(0).tolist()]
            (draw.rectangle if shape.kind == "rectangle" else draw.ellipse)(box, fill=value)


def _adopt_lesions(instances: np.ndarray, lesion: np.ndarray) -> None:
    """What a lesion overhangs joins the fish that it lies on. One on no outline stands for a fish of its own."""
    loose = lesion & (instances == 0)
    if not loose.any():
        return
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(lesion.view(np.uint8), np.ones((3, 3))))
    last = int(instances.max())
    for piece in np.unique(pieces[loose]):
        left, top, width, height, _ = boxes[piece]
        box = np.s_[top : top + height, left : left + width]
        inside = pieces[box] == piece
        votes = np.bincount(instances[box][inside])[1:]
        last += not votes.size
        instances[box][inside & loose[box]] = votes.argmax() + 1 if votes.size else last


def as_runs(counts: Any, size: Size) -> np.ndarray:
    runs = np.array(counts, np.int64)
    if runs.sum() != size.area or runs.min() < 0:
        raise ValueError(f"a mask's runs do not add up to its {size} pixels")
    return runs


def from_runs(runs: np.ndarray, size: Size) -> np.ndarray:
    """A bitmap from the lengths of its runs along the rows, the first of them zeros."""
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(size.height, size.width)
