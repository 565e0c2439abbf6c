"""Whether a picture is bright, sharp and colourful enough for "no lesion" to mean anything."""

from typing import Literal

import cv2
import numpy as np

DARK_BELOW = 25  # levels: the brightness of the brightest hundredth of the picture
WELL_LIT = 200  # brightening further gains nothing
FOULED = 0.09  # the sharpness of a whole picture through a dirty or unfocused lens
_SLIGHT_BLUR = cv2.getGaussianKernel(7, 1.5, cv2.CV_32F)


def clarity(
    rgb: np.ndarray, knows_grey: bool, dark_below: int = DARK_BELOW, blurred_below: float = FOULED
) -> Literal["ok", "dark", "blurred", "grey"]:
    """Of a picture at the scale at which the network sees it."""
    stroke = np.ones((2 * (max(rgb.shape) // 200) + 1,) * 2, np.uint8)  # a camera's clock lights no fish
    if brightness(cv2.morphologyEx(rgb, cv2.MORPH_OPEN, stroke)) < dark_below:  # blue light is light too
        return "dark"
    if sharpness(rgb) < blurred_below:
        return "blurred"
    return "ok" if knows_grey or not is_grey(rgb) else "grey"


def brightness(rgb: np.ndarray) -> int:
    """The level above which the brightest hundredth of the picture lies."""
    levels = cv2.resize(rgb, (48, 48), interpolation=cv2.INTER_NEAREST).ravel()
    return int(np.partition(levels, rank := -len(levels) // 100)[rank])


def brightened(rgb: np.ndarray, least: int) -> np.ndarray:
    """In dimmer light than it has learnt from, a network takes diseased fish for healthy."""
    level = max(brightness(rgb), DARK_BELOW)
    return cv2.convertScaleAbs(rgb, alpha=least / level) if level < least else rgb


def is_grey(rgb: np.ndarray) -> bool:
    """As from a camera's infrared night mode. A small coloured clock does not count."""
    red, green, blue = cv2.split(rgb[::4, ::4])
    tinted = np.maximum(cv2.absdiff(red, green), cv2.absdiff(green, blue)) > 3
    return bool(tinted.mean() < 0.005)


def sharpness(rgb: np.ndarray) -> float:
    """The share of edge strength that a slight blur takes away: near 0 if already blurred, whatever the contrast.

    Edges are weighted by what the blur leaves of them, or a sensor's noise would pass for detail. Motion blurs along
    one axis, so the worse axis counts.
    """
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    blurred = cv2.sepFilter2D(grey, cv2.CV_32F, _SLIGHT_BLUR, _SLIGHT_BLUR)
    pairs = zip(_edges(blurred), _edges(grey), strict=True)
    kept = [_dot(soft, soft) / before for soft, sharp in pairs if (before := _dot(soft, sharp)) > 0]
    return 1 - max(kept, default=1)  # a blank picture has no edges to lose


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.einsum("ij,ij", first, second))  # np.vdot would wake the BLAS library's threads


def _edges(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
