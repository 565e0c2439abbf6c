"""A closer look at fish that fill little of a photo, as on a board or among wide margins."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edgefish.core.backend import BODY
from edgefish.core.geometry import CELL, CROP_MARGIN, WORTH_ZOOMING, Fit, Size, resize
from edgefish.core.prediction import Prediction
from edgefish.core.spec import ModelSpec

SMALLEST = 0.003  # of the picture: what is smaller may be no fish, and would make the joined scores very large
SPECK = 0.1  # of the largest fish


@dataclass(frozen=True)
class Part:
    """Where the crop lies once the photo is scaled to `whole`, at which the crop just fills the photo shape."""

    whole: Size
    left: int
    top: int
    size: Size

    def cut(self, rgb: np.ndarray) -> np.ndarray:
        return resize(rgb, self.whole)[self._window(1)]

    def joined(self, first: Prediction, closer: Prediction) -> Prediction:
        """The closer look's scores inside the part, and the first look's around it."""
        planes = np.stack([resize(plane, self.whole.scaled(1 / CELL)) for plane in _planes(first)])
        for plane, inside in zip(planes, _planes(closer), strict=True):
            plane[self._window(CELL)] = resize(inside, self.size.scaled(1 / CELL))
        fit = _Unpadded(first.fit.source, self.whole, may_turn=False)
        return Prediction(first.spec, fit, *np.split(planes, [len(first.maps)]))

    def _window(self, stride: int) -> tuple[slice, slice]:
        left, top, (width, height) = self.left // stride, self.top // stride, self.size.scaled(1 / stride)
        return np.s_[top : top + height, left : left + width]


class _Unpadded(Fit):
    """The picture fills a canvas whose proportions were rounded."""

    @cached_property
    def content(self) -> Size:
        return self.canvas


def part_with_fish(prediction: Prediction) -> Part | None:
    """The part that holds all the fish, if a look at it alone would see them in much more detail."""
    spec, source = prediction.spec, prediction.fit.source
    if not _may_look_closer(prediction.fit, spec):
        return None
    body = (prediction.maps[BODY] > 0).view(np.uint8)
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(body)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    if areas.max(initial=0) < SMALLEST * body.size:
        return None
    fish = np.r_[False, areas >= SPECK * areas.max()][pieces]
    centre, fit = _crop_around(fish, source, spec)
    if not _is_closer(fit, prediction.fit):
        return None
    whole = source.scaled(fit.scale).rounded(CELL)
    start = (centre * whole - np.divide(fit.content, 2)).clip(0, np.subtract(whole, fit.content))
    left, top = (CELL * round(side / CELL) for side in start)
    return Part(whole, left, top, fit.content)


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
