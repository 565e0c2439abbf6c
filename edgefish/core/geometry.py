"""The one definition of how a picture meets the network: scaled in proportion, perhaps turned, and padded."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import cv2
import numpy as np
from pydantic import BeforeValidator

from edgefish.core.errors import InputError

PAD_VALUE = 114
CROP_MARGIN = 0.1  # around a fish that is inspected, as a share of its box's width and height
CELL = 4  # content is a whole number of score cells, so padding crops off exactly
WORTH_ZOOMING = 1.4  # the gain in scale that justifies a turn or a crop. Training's own zoom covers less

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

    @property
    def swapped(self) -> "Size":
        return Size(self.height, self.width)

    def scale_into(self, box: "Size") -> float:
        return min(box.width / self.width, box.height / self.height)

    def rounded(self, multiple: int) -> "Size":
        return Size(*(max(multiple, round(side / multiple) * multiple) for side in self))

    def scaled(self, scale: float) -> "Size":
        return Size(*(max(1, round(side * scale)) for side in self))

    def reduced(self, scale: float) -> "Size":
        """Scaled, but never enlarged."""
        return self.scaled(min(1.0, scale))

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
    may_turn: bool = True
    _BORDER: ClassVar[int] = cv2.BORDER_CONSTANT

    @cached_property
    def turned(self) -> bool:
        """Whether rows and columns swap, so that a portrait picture does not lose its detail on a wide canvas."""
        gain = self.source.scale_into(self.canvas.swapped) / self.source.scale_into(self.canvas)
        return self.may_turn and gain > WORTH_ZOOMING

    @property
    def scale(self) -> float:
        return self.source.scale_into(self.canvas.swapped if self.turned else self.canvas)

    @cached_property
    def content(self) -> Size:
        """Upright, like the source."""
        return self.source.scaled(self.scale).rounded(CELL)

    @cached_property
    def detail(self) -> Size:
        """The content, unless that is enlarged."""
        return min(self.source, self.content, key=lambda size: size.area)

    @cached_property
    def _spare(self) -> list[int]:
        """The canvas's columns and rows that the content leaves free."""
        return np.subtract(self.canvas, self.content.swapped if self.turned else self.content).tolist()

    @property
    def _corner(self) -> list[int]:
        """The content's left and top on the canvas, in whole cells."""
        return [0, 0]

    def place(self, picture: np.ndarray) -> np.ndarray:
        """The network input for `picture`, which may be at any scale. Copies nothing if it already fits."""
        return self.pad(resize(picture, self.content), PAD_VALUE)

    def pad(self, content: np.ndarray, value: int) -> np.ndarray:
        content = cv2.transpose(content) if self.turned else content
        (across, down), (left, top) = self._spare, self._corner
        if not (across or down):
            return np.ascontiguousarray(content)
        return cv2.copyMakeBorder(content, top, down - top, left, across - left, self._BORDER, value=(value,) * 3)

    def unpad(self, scores: np.ndarray) -> np.ndarray:
        """An upright view of the part of (..., h, w) scores that lies on the picture."""
        stride = self.canvas.width // scores.shape[-1]
        (width, height), (left, top) = self.content, self._corner
        scores = scores[..., top // stride :, left // stride :]
        upright = scores.swapaxes(-1, -2) if self.turned else scores
        return upright[..., : -(-height // stride), : -(-width // stride)]


class CropFit(Fit):
    """A fish that is cut from a photo. The board around it is carried on to the canvas's edges, with it in the middle.

    Beside flat padding, snouts and fins pass for lesions. It does not suit a whole photo, where a fish at the edge
    would be smeared, nor a crop from a tank, whose plants and ripples would become streaks.
    """

    _BORDER = cv2.BORDER_REPLICATE

    @property
    def _corner(self) -> list[int]:
        return [spare // (2 * CELL) * CELL for spare in self._spare]


def with_margin(box: tuple[int, int, int, int], picture: Size) -> tuple[int, int, int, int]:
    """The crop in which a fish is inspected. Both boxes are left, top, right and bottom, in pixels."""
    left, top, right, bottom = box
    x, y = max(1, round(CROP_MARGIN * (right - left))), max(1, round(CROP_MARGIN * (bottom - top)))
    return max(0, left - x), max(0, top - y), min(picture.width, right + x), min(picture.height, bottom + y)


def crop_window(fish: np.ndarray) -> tuple[slice, slice]:
    """The same, for a fish that is given as a boolean picture."""
    left, top, width, height = cv2.boundingRect(fish.view(np.uint8))
    left, top, right, bottom = with_margin((left, top, left + width, top + height), Size.of(fish))
    return np.s_[top:bottom, left:right]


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
