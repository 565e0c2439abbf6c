"""Whether a picture is bright, sharp and colourful enough for "no lesion" to mean anything."""

from typing import Literal

import cv2
import numpy as np

DARK_BELOW = 25  # levels: the brightness of the brightest hundredth of the picture
FOULED = 0.1  # the sharpness of a whole picture through a dirty or unfocused lens
_SLIGHT_BLUR = cv2.getGaussianKernel(7, 1.5, cv2.CV_32F)


def clarity(
    rgb: np.ndarray, knows_grey: bool, dark_below: int = DARK_BELOW, blurred_below: float = FOULED
) -> Literal["ok", "dark", "blurred", "grey"]:
    """Of a picture at the scale at which the network sees it."""
    if np.count_nonzero(rgb >= dark_below) < rgb.size / 100:  # blue light is light too
        return "dark"
    if sharpness(rgb) < blurred_below:
        return "blurred"
    return "ok" if knows_grey or not is_grey(rgb) else "grey"


def is_grey(rgb: np.ndarray) -> bool:
    """As from a camera's infrared night mode. A small coloured clock does not count."""
    red, green, blue = cv2.split(rgb[::4, ::4])
    tinted = np.maximum(cv2.absdiff(red, green), cv2.absdiff(green, blue)) > 3
    return bool(tinted.mean() < 0.005)


def sharpness(rgb: np.ndarray) -> float:
    """The share of edge strength that a slight blur takes away: near 0 if already blurred, whatever the contrast.

    Motion blurs along one axis, so the worse axis counts.
    """
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if min(grey.shape) < 3 or not any(before := _edge_strengths(grey)):  # a blank picture has no edges to lose
        return 0.0
    after = _edge_strengths(cv2.sepFilter2D(grey, cv2.CV_32F, _SLIGHT_BLUR, _SLIGHT_BLUR))
    return 1 - max(soft / sharp for soft, sharp in zip(after, before, strict=True) if sharp)


def _edge_strengths(grey: np.ndarray) -> tuple[float, float]:
    return cv2.norm(grey[:, 2:], grey[:, :-2]), cv2.norm(grey[2:], grey[:-2])
