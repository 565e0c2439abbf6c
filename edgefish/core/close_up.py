"""A closer look at fish that fill little of a photo, as on a board, on a tray or among wide margins."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edgefish.core.backend import BODY
from edgefish.core.geometry import CELL, CROP_MARGIN, WORTH_ZOOMING, Fit, Size, resize, resize_labels
from edgefish.core.prediction import Prediction
from edgefish.core.spec import ModelSpec

SMALLEST = 0.003  # of the picture: what is smaller may be no fish, and would make the joined scores very large
SPECK = 0.1  # of the largest fish


@dataclass(frozen=True)
class Part:
    """Where a crop lies once the photo is scaled to `whole`, at which the smallest crop just fills the photo shape."""

    whole: Size
    left: int
    top: int
    size: Size
    others: np.ndarray  # on the first look's grid: the fish that it is not a crop of

    def window(self, stride: int = 1) -> tuple[slice, slice]:
        left, top, (width, height) = self.left // stride, self.top // stride, self.size.scaled(1 / stride)
        return np.s_[top : top + height, left : left + width]


class _Unpadded(Fit):
    """The picture fills a canvas whose proportions were rounded."""

    @cached_property
    def content(self) -> Size:
        return self.canvas


def parts_with_fish(prediction: Prediction, most: int) -> list[Part]:
    """One part that holds all the fish, or else one for each, if that would show them in much more detail."""
    if not (most and _may_look_closer(prediction.fit, prediction.spec)):
        return []
    body = (prediction.maps[BODY] > 0).view(np.uint8)
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(body)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    if areas.max(initial=0) < SMALLEST * body.size:
        return []
    numbers = 1 + np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= SPECK * areas.max())]
    everyone = np.isin(pieces, numbers)
    crops = _closer_crops([everyone], prediction)
    if not (crops or most == 1 or prediction.is_close_up):  # beside a close-up, the rest may be its tail, or a hand
        singles = (pieces == number for number in numbers[:most] if areas[number - 1] >= SMALLEST * body.size)
        crops = _closer_crops(singles, prediction)
    scale = max((fit.scale for _, _, fit in crops), default=0)
    whole = prediction.fit.source.scaled(scale).rounded(CELL)
    return [_part(whole, centre, fit.source.scaled(scale), everyone & ~fish) for fish, centre, fit in crops]


def joined(first: Prediction, looks: list[tuple[Part, Prediction]]) -> Prediction:
    """The closer looks' scores inside their parts, and the first look's around them."""
    whole = looks[0][0].whole
    grid = whole.scaled(1 / CELL)
    planes = np.stack([resize(plane, grid) for plane in _planes(first)])
    for part, closer in looks:
        window = part.window(CELL)
        own = resize_labels(part.others, grid)[window] == 0
        for plane, inside in zip(planes, _planes(closer), strict=True):
            np.copyto(plane[window], resize(inside, Size.of(own)), where=own)
    fit = _Unpadded(first.fit.source, whole, may_turn=False)
    return Prediction(first.spec, fit, *np.split(planes, [len(first.maps)]))


def _closer_crops(groups: Iterable[np.ndarray], first: Prediction) -> list[tuple[np.ndarray, np.ndarray, Fit]]:
    crops = ((fish, *_crop_around(fish, first.fit.source, first.spec)) for fish in groups)
    return [(fish, centre, fit) for fish, centre, fit in crops if _is_closer(fit, first.fit)]


def _part(whole: Size, centre: np.ndarray, size: Size, others: np.ndarray) -> Part:
    size = size.rounded(CELL)
    start = (centre * whole - np.divide(size, 2)).clip(0, np.subtract(whole, size))
    left, top = (CELL * round(side / CELL) for side in start)
    return Part(whole, left, top, size, cv2.dilate(others.view(np.uint8), np.ones((3, 3), np.uint8)))


def close_up_scale(instances: np.ndarray, source: Size, spec: ModelSpec) -> float | None:
    """The scale of a closer look at the largest labelled fish, if it is small enough for one."""
    whole = spec.fit(source)
    if not (_may_look_closer(whole, spec) and instances.any()):
        return None
    fit = _crop_around(instances == np.bincount(instances[instances > 0]).argmax(), source, spec)[1]
    return min(fit.scale, 1) if _is_closer(fit, whole) else None


def _may_look_closer(whole: Fit, spec: ModelSpec) -> bool:
    """Whether the model finds fish, and the photo has enough detail that `whole` leaves out."""
    return bool(spec.classes.body) and whole.scale * WORTH_ZOOMING < 1


def _crop_around(fish: np.ndarray, source: Size, spec: ModelSpec) -> tuple[np.ndarray, Fit]:
    """Its middle, in shares of the picture, and how it meets the photo shape."""
    corner, extent = np.reshape(cv2.boundingRect(fish.view(np.uint8)), (2, 2)) / Size.of(fish)
    size = np.ceil(np.minimum(extent * (1 + 2 * CROP_MARGIN), 1) * source).astype(int)
    return corner + extent / 2, spec.fit(Size(*size.tolist()), "photo")


def _is_closer(crop: Fit, whole: Fit) -> bool:
    """Enlarging shows nothing new."""
    return min(crop.scale, 1) > WORTH_ZOOMING * whole.scale


def _planes(prediction: Prediction) -> list[np.ndarray]:
    return [*prediction.maps, *prediction.disease_planes()]
