"""The few best looks at a fish, kept as full-resolution crops until it has passed."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from edgefish.core.frames import Picture, Still
from edgefish.core.geometry import Box, Fit, Size, with_margin
from edgefish.runtime.splitting import Detection

LARGEST_CROP = Size(640, 640)
SPACING = 0.35  # seconds between views, so that one flash of light cannot spoil two
ENOUGH = 3
SLIVER = 0.7  # of the fish's largest view
OTHER_COLOUR = 30.0  # levels


@dataclass(frozen=True, slots=True)
class View:
    crop: Picture
    owner: np.ndarray  # int8 for each cell of the crop: 1 this fish, -1 another, 0 water
    length: float  # of the fish's box, in the source's pixels
    quality: float
    clear: bool  # whole, and apart from other fish
    position: float
    box: Box
    colour: tuple[float, ...]


def take_view(
    picture: Picture,
    grid: Size,
    fish: Detection,
    everyone: list[Detection],
    crowded: bool,
    quality: float,
    position: float,
) -> View:
    left, top, right, bottom = with_margin(fish.box, grid)
    length = fish.length * picture.size.width / grid.width
    owner = np.zeros(grid[::-1], np.int8)
    for other in everyone:
        x0, y0, x1, y1 = other.box
        if x0 < right and x1 > left and y0 < bottom and y1 > top:
            owner[y0:y1, x0:x1][other.mask.view(bool)] = 1 if other is fish else -1
    crop = picture.cut(_shares((left, top, right, bottom), grid))
    if crop.size.area > 2 * LARGEST_CROP.area:  # or fish close to a 4K camera would fill the memory
        crop = Still(crop.rgb(Fit(crop.size, LARGEST_CROP).content), crop.size)
    clear = not (crowded or fish.cut_off)
    owner = owner[top:bottom, left:right].copy()
    return View(crop, owner, length, quality, clear, position, _shares(fish.box, grid), fish.colour)


def _shares(box: tuple[int, int, int, int], grid: Size) -> Box:
    return box[0] / grid.width, box[1] / grid.height, box[2] / grid.width, box[3] / grid.height


def nearer_to_others(owner: np.ndarray, size: Size) -> np.ndarray | None:
    """The pixels of a view at `size` that are nearer to another fish than to its own. None if it is alone."""
    if owner.min() >= 0:
        return None
    to_own, to_other = (cv2.distanceTransform((owner != who).view(np.uint8), cv2.DIST_L2, 3) for who in (1, -1))
    return cv2.resize(to_own - to_other, size) > 0


def trusted(views: list[View]) -> list[View]:
    """While enough remain, leave out views that are crowded, or that show another fish after a mix-up."""
    clear = [view for view in views if view.clear]
    views = clear if len(clear) >= ENOUGH else _without_slivers(views)
    usual = np.median([view.colour for view in views], 0)
    alike = [view for view in views if math.dist(view.colour, usual) < OTHER_COLOUR]
    return alike if len(alike) >= ENOUGH else views


def _without_slivers(views: list[View]) -> list[View]:
    """A near fish is seldom whole in the picture, and its snout coming in must not outvote its flank."""
    areas = [np.count_nonzero(view.owner == 1) for view in views]
    least = min(SLIVER * max(areas), *sorted(areas)[-2:])
    at_edge = (min(view.box) == 0 or max(view.box) == 1 for view in views)
    return [view for view, area, cut_off in zip(views, areas, at_edge, strict=True) if area >= least or not cut_off]


class Views:
    """The best `limit` views, spread over the passage."""

    def __init__(self, limit: int) -> None:
        self.kept: list[View] = []
        self._limit = limit

    def wants(self, quality: float, clear: bool, position: float) -> bool:
        """Cutting a crop takes time, and a fish that is coming into view looks a little better in every frame."""
        rival = self._rival(position)
        margin = (0.7 if self._overdue(position) else 1.1) if clear else 2
        return rival is None or quality > margin * rival.quality

    def add(self, view: View) -> None:
        rival = self._rival(view.position)
        self.kept = [*(kept for kept in self.kept if kept is not rival), view]

    def _rival(self, position: float) -> View | None:
        """The view that a new one would replace. The first few come sooner, since a quick fish is soon gone."""
        spacing = SPACING if len(self.kept) > 2 else SPACING / 4
        if self.kept and position - self.kept[-1].position < spacing:
            return self.kept[-1]
        if self._overdue(position):
            later = self.kept[1:] if self._limit > 3 else self.kept  # the first two may bear each other out
            return min(pairwise(later), key=lambda pair: pair[1].position - pair[0].position)[1]
        return min(self.kept, key=lambda view: view.quality) if len(self.kept) == self._limit else None

    def _overdue(self, position: float) -> bool:
        """A fish that looks no larger may yet have turned its other flank, so good views give way to later ones."""
        if len(self.kept) < self._limit or not all(view.clear for view in self.kept):
            return False
        return position - self.kept[-1].position > max(SPACING, (position - self.kept[0].position) / self._limit)
