"""Whether a camera's picture can be judged at all, and whether it has changed."""

import math
import zlib
from collections import deque

import cv2
import numpy as np

from edgefish.core.clarity import FOULED, clarity
from edgefish.core.geometry import CELL, Fit
from edgefish.core.records import CameraState
from edgefish.runtime.settings import Thresholds

CHANGE = 10  # levels, in any one cell
RECHECK = 0.5  # seconds that a good picture is trusted, and that an unchanged scene's result is reused
REPEATS = 256  # pictures to remember, which is more than lie between a camera's key frames


def thumbnail(rgb: np.ndarray, fit: Fit) -> np.ndarray:
    """One pixel for each cell."""
    return cv2.resize(rgb, fit.content.scaled(1 / CELL), interpolation=cv2.INTER_LINEAR)


class Condition:
    """Follows one unbroken run of pictures of one size."""

    def __init__(self, thresholds: Thresholds, knows_grey: bool) -> None:
        self._thresholds, self._knows_grey = thresholds, knows_grey
        self._state: CameraState = "ok"
        self._shifted_at, self._shift_interval = -math.inf, 0.0
        self._previous: np.ndarray | None = None
        self._reference: np.ndarray | None = None
        self._recent: deque[int] = deque(maxlen=REPEATS)
        self._new_at = self._checked_at = self._changed_at = -math.inf

    def check(self, rgb: np.ndarray, cells: np.ndarray, position: float) -> tuple[CameraState, bool]:
        """The state, and whether the model must look again. `cells` is the thumbnail of `rgb`."""
        if self._is_new(cells):
            self._new_at = position
        unclear = self._state != "ok"
        if unclear or position - self._checked_at >= RECHECK:
            self._state, self._checked_at = self._judge(rgb, position), position
        # Against the last changed picture, not the last frame, so that a slow fish adds up to a change.
        if shifted := self._reference is None or cv2.norm(cells, self._reference, cv2.NORM_INF) > CHANGE:
            self._shifted_at, self._shift_interval = position, min(RECHECK, position - self._shifted_at)
        if changed := shifted or unclear or position - self._changed_at >= RECHECK:
            self._reference, self._changed_at = cells, position
        return self._state, changed

    def is_between_steps(self, position: float) -> bool:
        """Whether, at the recent pace, the next change is not yet overdue, as when a slow camera's frames repeat."""
        return position - self._shifted_at < 1.2 * self._shift_interval

    def _is_new(self, cells: np.ndarray) -> bool:
        """A frozen picture flickers slightly at each key frame, but unlike a sensor's noise it repeats itself."""
        if self._previous is not None and cv2.norm(cells, self._previous, cv2.NORM_INF) > CHANGE:
            self._recent.clear()
        self._previous, checksum = cells, zlib.crc32(cells.data)
        if checksum in self._recent:
            return False
        self._recent.append(checksum)
        return True

    def _judge(self, rgb: np.ndarray, position: float) -> CameraState:
        state = clarity(rgb, self._knows_grey, self._thresholds.dark_below, min(FOULED, self._thresholds.min_sharpness))
        return "frozen" if state != "dark" and position - self._new_at >= self._thresholds.frozen_after else state
