"""Decoded pictures that become RGB only where, and at the size that, someone asks for."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from edgefish.core.geometry import Box, Size, resize

BT709, UNSPECIFIED, RESERVED, BT601 = 1, 2, 3, 6  # FFmpeg's colour spaces
CONVERTIBLE = {0, 1, 2, 4, 5, 6, 7, 9}  # those that it turns into RGB
PQ, HLG = 16, 18  # and its HDR transfer curves
_BT2020_TO_709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_PLANAR_TYPES = {
    f"yuv{range_}{chroma}p{depth}": np.uint16 if depth else np.uint8
    for chroma in (420, 422, 444)
    for range_, depth in (("", ""), ("j", ""), ("", "10le"))
}


class Picture(Protocol):
    @property
    def size(self) -> Size:
        """Upright and in proportion."""

    def rgb(self, size: Size | None = None) -> np.ndarray:
        """Contiguous uint8 HxWx3, by area averaging when reducing."""

    def cut(self, box: Box) -> "Picture":
        """A copy of one part, which does not keep the whole picture alive."""


@dataclass(frozen=True)
class Still:
    pixels: np.ndarray  # RGB; may be a reduced copy
    size: Size

    def rgb(self, size: Size | None = None) -> np.ndarray:
        return resize(self.pixels, size or self.size)

    def cut(self, box: Box) -> "Still":
        left, top, width, height = _pixels(box, Size.of(self.pixels), 1)
        return Still(self.pixels[top : top + height, left : left + width].copy(), Size(*_pixels(box, self.size, 1)[2:]))


class _Scalers(threading.local):
    """Setting one up costs more than using it, so each thread keeps its own."""

    def __init__(self) -> None:
        self.scale, self.convert = VideoReformatter(), VideoReformatter()


_scalers = _Scalers()


@dataclass(frozen=True)
class Frame:
    """A video frame as the decoder left it."""

    raw: av.VideoFrame
    position: float = 0.0  # seconds from the video's start
    turns: int = 0  # anticlockwise quarter turns that put it upright
    pixel_aspect: float = 1.0
    flipped: bool = False  # top to bottom, before the turns: a front camera's mirror image
    after_gap: bool = False  # frames are missing before it
    damaged: bool = False

    @property
    def size(self) -> Size:
        return self._turned(Size(max(1, round(self.raw.width * self.pixel_aspect)), self.raw.height))

    def rgb(self, size: Size | None = None) -> np.ndarray:
        raw = self.raw
        width, height = self._turned(size or self.size)
        while _halves_well(raw, Size(width, height)):
            raw = _halved(raw)
        if width * height < raw.width * raw.height and width % 2 == height % 2 == 0:
            # Reducing the planes and then converting takes half the time of doing both at once.
            planar = raw.format.name if raw.format.name in _PLANAR_TYPES else "rgb24"
            raw = _scalers.scale.reformat(raw, width, height, planar, interpolation="AREA", threads=1)
        raw = _scalers.convert.reformat(raw, width, height, "rgb24", interpolation="AREA", threads=1)
        rgb = raw.to_ndarray()
        if self.raw.color_trc in (PQ, HLG):
            rgb = _tone_mapped(rgb, self.raw.color_trc)
        rgb = rgb[::-1] if self.flipped else rgb
        return np.ascontiguousarray(np.rot90(rgb, self.turns) if self.turns else rgb)

    def cut(self, box: Box) -> Picture:
        raw = self.raw
        if raw.format.name not in _PLANAR_TYPES:
            return Still(self.rgb(), self.size).cut(box)
        for _ in range(self.turns):
            box = (1 - box[3], box[0], 1 - box[1], box[2])
        if self.flipped:
            box = (box[0], 1 - box[3], box[2], 1 - box[1])
        left, top, width, height = _pixels(box, Size(raw.width, raw.height), 2)
        part = _blank_like(raw, width, height)
        for target, source in zip(_planes(part), _planes(raw), strict=True):
            rows, columns = target.shape
            y, x = top * rows // height, left * columns // width
            target[:] = source[y : y + rows, x : x + columns]
        return Frame(part, self.position, self.turns, self.pixel_aspect, self.flipped)

    def _turned(self, size: Size) -> Size:
        return size.swapped if self.turns % 2 else size


def _pixels(box: Box, size: Size, step: int) -> tuple[int, int, int, int]:
    """Left, top, width and height of a box, in multiples of `step`, never empty and never outside."""
    columns, rows = size.width // step, size.height // step
    left, top = min(round(box[0] * columns), columns - 1), min(round(box[1] * rows), rows - 1)
    width, height = max(1, round(box[2] * columns) - left), max(1, round(box[3] * rows) - top)
    return left * step, top * step, width * step, height * step


def _halves_well(raw: av.VideoFrame, wanted: Size) -> bool:
    """OpenCV halves a plane several times faster than FFmpeg reduces it. Too near the wanted size, it would blur."""
    whole = raw.format.name in _PLANAR_TYPES and raw.width % 4 == raw.height % 4 == 0
    return whole and raw.width >= 3 * wanted.width and raw.height >= 3 * wanted.height


def _halved(raw: av.VideoFrame) -> av.VideoFrame:
    half = _blank_like(raw, raw.width // 2, raw.height // 2)
    for target, source in zip(_planes(half), _planes(raw), strict=True):
        cv2.resize(source, Size.of(target), target, interpolation=cv2.INTER_AREA)
    return half


def _blank_like(raw: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    blank = av.VideoFrame(width, height, raw.format.name)
    blank.colorspace, blank.color_range, blank.color_trc = raw.colorspace, raw.color_range, raw.color_trc
    return blank


def _planes(raw: av.VideoFrame) -> Iterator[np.ndarray]:
    kind = _PLANAR_TYPES[raw.format.name]
    for plane in raw.planes:
        yield np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width]


def _tone_mapped(rgb: np.ndarray, curve: int) -> np.ndarray:
    """Phones record HDR, which looks washed out as it is. Put its reference white at white (ITU-R BT.2408)."""
    light = cv2.transform(cv2.LUT(np.ascontiguousarray(rgb), _light_of_code(curve)), _BT2020_TO_709)
    return cv2.convertScaleAbs(cv2.pow(np.maximum(light, 0), 1 / 2.4), alpha=255)


@cache
def _light_of_code(curve: int) -> np.ndarray:
    """Display light for each 8-bit code, by ITU-R BT.2100, with reference white (203 cd/m2) as 1."""
    code = np.linspace(0, 1, 256)
    if curve == HLG:
        scene = np.where(code < 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        candelas = 1000 * scene**1.2
    else:
        root = code ** (1 / 78.84375)
        candelas = 10000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return (candelas / 203).astype(np.float32)
