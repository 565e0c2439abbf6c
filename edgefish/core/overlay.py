"""Masks drawn over pictures, for people to look at."""

import cv2
import numpy as np

from edgefish.core.classes import IGNORE, ClassScheme

FONT, WHITE = cv2.FONT_HERSHEY_SIMPLEX, (255, 255, 255)


def draw_overlay(rgb: np.ndarray, mask: np.ndarray, classes: ClassScheme, *, with_key: bool = False) -> np.ndarray:
    """A copy of `rgb` with bodies outlined and lesions tinted. `mask` has the same size."""
    picture, palette = np.array(rgb, order="C"), classes.palette()
    lesion = classes.is_lesion(mask)
    colours = palette[mask[lesion]]
    picture[lesion] = picture[lesion] // 3 * 2 + colours // 3
    diseases = np.unique(mask[lesion]).tolist()
    regions = {index: mask == index for index in diseases}
    if classes.body:
        regions = {1: (mask > 0) & (mask != IGNORE), **regions}
    for index, region in regions.items():
        contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, contours, -1, palette[index].tolist(), max(1, round(max(mask.shape) / 500)))
    if with_key:
        _draw_key(picture, {classes.names[index]: palette[index].tolist() for index in diseases})
    return picture


def _draw_key(picture: np.ndarray, colours: dict[str, list[int]]) -> None:
    """Upwards from the bottom left corner."""
    scale, bottom = max(0.4, max(picture.shape) / 1800), picture.shape[0]
    for name, colour in reversed(colours.items()):
        (width, height), descent = cv2.getTextSize(name, FONT, scale, 1)
        side, margin = height + descent, height // 3
        top = bottom - side - margin
        cv2.rectangle(picture, (0, top), (side + width + 3 * margin, bottom), (0, 0, 0), -1)
        cv2.rectangle(picture, (margin, top + margin), (side, top + side), colour, -1)
        cv2.putText(picture, name, (side + 2 * margin, top + height + margin // 2), FONT, scale, WHITE, 1, cv2.LINE_AA)
        bottom = top
