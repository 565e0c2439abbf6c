"""The one definition of how a picture meets the network: scaled in proportion, then padded right and below."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from pydantic import BeforeValidator

from edgefish.core.errors import InputError

PAD_VALUE = 114
CROP_MARGIN = 0.1  # around a fish that is inspected, as a share of its box's width and height
CELL = 4  # content is a whole number of score cells, so padding crops off exactly

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the upright picture
WHOLE: Box = 0.0, 0.0, 1.0, 1.0


def same_part(one: Box, other: Box) -> bool:
    """Whether either holds the other's middle, as a region and its correction do, and those of two tanks do not."""
    return any(
        outer[0] < (inner[0] + inner[2]) / 2 < outer[2] and outer[1] < (inner[1] + inner[3]) / 2 < outer[3]
        for outer, inner in ((one, other), (other, one))
    )


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, picture: np.ndarray) -> "Size":
        return cls(picture.shape[1], picture.shape[0])

    @classmethod
    def parse(cls, text: str) -> "Size":
        match = re.fullmatch(r"\s*([1-9]\d*)(?:\s*[xX\u00d7]\s*([1-9]\d*))?\s*", text)
        if not match:
            raise InputError(f"'{text}' is not a size. Write it as WIDTHxHEIGHT, such as 512x288.")
        return cls(int(match[1]), int(match[2] or match[1]))

    @property
    def area(self) -> int:
        return self.width * self.height

    def rounded(self, multiple: int) -> "Size":
        return Size(*(max(multiple, round(side / multiple) * multiple) for side in self))

    def reduced(self, scale: float) -> "Size":
        """Scaled, but never enlarged."""
        return Size(*(max(1, round(side * min(1.0, scale))) for side in self))

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


# A size in a settings file: "512x288", 512 or [512, 288].
SizeSetting = Annotated[
    Size, BeforeValidator(lambda value: Size.parse(str(value)) if isinstance(value, str | int) else value)
]


@dataclass(frozen=True)
class Fit:
    """Where a picture of size `source` lies on a network input of size `canvas`."""

    source: Size
    canvas: Size

    @property
    def scale(self) -> float:
        return min(self.canvas.width / self.source.width, self.canvas.height / self.source.height)

    @cached_property
    def content(self) -> Size:
        return Size(*(round(side * self.scale) for side in self.source)).rounded(CELL)

    def place(self, picture: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The network input for `picture`, which may be at any scale. Copies nothing if it already fits."""
        width, height = content = self.content
        picture = resize(picture, content)
        if out is None:
            if content == self.canvas:
                return np.ascontiguousarray(picture)
            out = np.empty((self.canvas.height, self.canvas.width, 3), np.uint8)
        out[:height, :width] = picture
        out[height:] = PAD_VALUE
        out[:height, width:] = PAD_VALUE
        return out

    def unpad(self, scores: np.ndarray) -> np.ndarray:
        """A view of the part of (..., h, w) scores that lies on the picture."""
        stride = self.canvas.width // scores.shape[-1]
        width, height = self.content
        return scores[..., : -(-height // stride), : -(-width // stride)]


def resize(picture: np.ndarray, size: Size) -> np.ndarray:
    """Area averaging when reducing, bilinear when enlarging."""
    current = Size.of(picture)
    if current == size:
        return picture
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if size.area < current.area else cv2.INTER_LINEAR)


def resize_labels(labels: np.ndarray, size: Size) -> np.ndarray:
    if Size.of(labels) == size:
        return labels
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
