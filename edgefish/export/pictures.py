"""The pictures that each shape is calibrated and judged on: its own kind first."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgefish.core.classes import IGNORE
from edgefish.core.close_up import close_up_scale
from edgefish.core.geometry import CropFit, Fit, Size, crop_window, resize, resize_labels
from edgefish.core.spec import ModelSpec, Shape
from edgefish.data.cache import Kept
from edgefish.data.sample import Labels

CROPS_PER_FRAME = 4


@dataclass(frozen=True)
class FishCrop:
    """One fish of a frame, on the canvas as the camera loop inspects it. It reads like a Sample."""

    frame: Kept
    window: tuple[slice, slice]
    fit: Fit
    body_known: bool = True

    @property
    def size(self) -> Size:
        return self.fit.canvas

    def read_photo(self, size: Size) -> np.ndarray:
        return resize(self.fit.place(self.frame.read_photo(self.frame.size)[self.window]), size)

    def read_labels(self, size: Size) -> Labels:
        placed = Labels(np.full(self.size[::-1], IGNORE, np.uint8), np.zeros(self.size[::-1], np.uint16))
        for plane, labels in zip(placed, self.frame.read_labels(self.frame.size), strict=True):
            self.fit.unpad(plane)[:] = resize_labels(labels[self.window], self.fit.content)
        return Labels(*(resize_labels(plane, size) for plane in placed))


Picture = Kept | FishCrop


def pictures_for(shape: Shape, kept: list[Kept], spec: ModelSpec) -> list[Picture]:
    """Photos and fish crops, or frames. Photos follow the frames, which may be few and often show no lesion."""
    frames = [picture for picture in kept if spec.shape_for(picture.size) == "frame"]
    photos = [picture for picture in kept if spec.shape_for(picture.size) == "photo"]
    if shape == "frame":
        return [*frames, *photos]
    near = [each for photo in photos for each in _close_ups(photo, spec)]
    return [
        *near,
        *(crop for frame in frames for crop in list(_fish_crops(frame, _fish_of(frame), Fit, spec)) or [frame]),
    ]


def network_input(picture: Picture, size: Size, spec: ModelSpec) -> np.ndarray:
    fit = Fit(picture.size, size)
    return spec.canvas(picture.read_photo(fit.content), fit)


def _close_ups(photo: Kept, spec: ModelSpec) -> list[Picture]:
    """The photo itself, unless its fish are small."""
    fish = _fish_of(photo)
    return list(_fish_crops(photo, fish, CropFit, spec)) if close_up_scale(fish, photo.size, spec) else [photo]


def _fish_of(picture: Kept) -> np.ndarray:
    return picture.read_labels(picture.size).instances


def _fish_crops(frame: Kept, fish: np.ndarray, fit: type[Fit], spec: ModelSpec) -> Iterator[Picture]:
    areas = np.bincount(fish.ravel())[1:]
    for index in np.argsort(-areas)[: min(CROPS_PER_FRAME, np.count_nonzero(areas))]:
        window = crop_window(fish == index + 1)
        yield FishCrop(frame, window, fit(Size.of(fish[window]), spec.photo_size))
