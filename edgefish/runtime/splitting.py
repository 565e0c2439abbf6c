"""From body and border scores to single fish. All of it happens on the grid of cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from edgefish.core.backend import BODY, BORDER
from edgefish.core.geometry import Size, resize

SMALLEST_FISH = 6  # cells
SMALLEST_CORE = 4  # cells, and
CORE_SHARE = 0.12  # of the largest core in its blob: anything less is a fin


@dataclass(slots=True)
class Detection:
    box: tuple[int, int, int, int]  # left, top, right, bottom, in cells
    mask: np.ndarray  # uint8, the size of the box
    area: int
    score: float  # the mean of its cells' body logits
    colour: tuple[float, ...]
    touching: bool  # another fish
    cut_off: bool  # by the edge of the picture
    length: int = field(init=False)

    def __post_init__(self) -> None:
        self.length = max(self.box[2] - self.box[0], self.box[3] - self.box[1])


def find_fish(maps: np.ndarray, cells: np.ndarray) -> list[Detection]:
    """`maps` are one picture's unpadded scores, and `cells` is its thumbnail.

    Without their rims, touching fish fall apart into cores. Each cell then goes to the nearest core.
    """
    grid = Size.of(cells)
    logits = resize(maps[BODY], grid)
    body = logits > 0
    count, blobs, stats, _ = cv2.connectedComponentsWithStats(body.view(np.uint8), connectivity=4, ltype=cv2.CV_16U)
    if count == 1:
        return []
    inner = resize(maps[BORDER], grid) < 0
    found = []
    for label, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1):
        if area < SMALLEST_FISH:
            continue
        window = np.s_[top : top + height, left : left + width]
        blob = blobs[window] == label
        parts = list(_parts(blob, blob & inner[window]))
        for part in parts:
            x, y, w, h = cv2.boundingRect(part) if len(parts) > 1 else (0, 0, width, height)
            mask, x, y = part[y : y + h, x : x + w], x + left, y + top
            score, colour = (cv2.mean(values[y : y + h, x : x + w], mask) for values in (logits, cells))
            cut_off = x == 0 or y == 0 or x + w == grid.width or y + h == grid.height
            size = cv2.countNonZero(mask) if len(parts) > 1 else area
            found.append(Detection((x, y, x + w, y + h), mask, size, score[0], colour[:3], len(parts) > 1, cut_off))
    return found


def _parts(blob: np.ndarray, inner: np.ndarray) -> Iterator[np.ndarray]:
    count, cores = cv2.connectedComponents(inner.view(np.uint8), connectivity=4)
    kept = []
    if count > 2:
        sizes = np.bincount(cores.ravel().astype(int))[1:].tolist()
        least = max(SMALLEST_CORE, CORE_SHARE * max(sizes))
        kept = [core for core, size in enumerate(sizes, 1) if size >= least]
    if len(kept) < 2:
        yield blob.view(np.uint8)
        return
    nearest = np.argmin([cv2.distanceTransform((cores != core).view(np.uint8), cv2.DIST_L2, 3) for core in kept], 0)
    for index in range(len(kept)):
        yield (blob & (nearest == index)).view(np.uint8)
