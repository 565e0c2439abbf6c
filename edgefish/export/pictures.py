"""The pictures that each shape is calibrated and judged on: its own kind first."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgefish.core.close_up import close_up_scale
from edgefish.core.geometry import Fit, Size, crop_window, resize, resize_labels
from edgefish.core.spec import ModelSpec, Shape
from edgefish.data.cache import Kept
from edgefish.data.sample import Labels

CROPS_PER_FRAME = 4


@dataclass(frozen=True)
class FishCrop:
    """One fish of a frame, as the camera loop inspects it. It reads like a Sample."""

    frame: Kept
    window: tuple[slice, slice]
    size: Size
    body_known: bool = True

    def read_photo(self, size: Size) -> np.ndarray:
        return resize(self.frame.read_photo(self.frame.size)[self.window], size)

    def read_labels(self, size: Size) -> Labels:
        return Labels(*(resize_labels(plane[self.window], size) for plane in self.frame.read_labels(self.frame.size)))


Picture = Kept | FishCrop


def pictures_for(shape: Shape, kept: list[Kept], spec: ModelSpec) -> list[Picture]:
    """Photos and fish crops, or frames. Photos follow the frames, which may be few and often show no lesion."""
    frames = [picture for picture in kept if spec.shape_for(picture.size) == "frame"]
    photos = [picture for picture in kept if spec.shape_for(picture.size) == "photo"]
    if shape == "frame":
        return [*frames, *photos]
    near = [each for photo in photos for each in _close_ups(photo, spec)]
    return [*near, *(crop for frame in frames for crop in list(_fish_crops(frame, _fish_of(frame))) or [frame])]


def network_input(picture: Picture, size: Size) -> np.ndarray:
    fit = Fit(picture.size, size)
    return fit.place(picture.read_photo(fit.content))


def _close_ups(photo: Kept, spec: ModelSpec) -> list[Picture]:
    """The photo itself, unless its fish are small."""
    fish = _fish_of(photo)
    return list(_fish_crops(photo, fish)) if close_up_scale(fish, photo.size, spec) else [photo]


def _fish_of(picture: Kept) -> np.ndarray:
    return picture.read_labels(picture.size).instances


def _fish_crops(frame: Kept, fish: np.ndarray) -> Iterator[Picture]:
    areas = np.bincount(fish.ravel())[1:]
    for index in np.argsort(-areas)[: min(CROPS_PER_FRAME, np.count_nonzero(areas))]:
        window = crop_window(fish == index + 1)
        yield FishCrop(frame, window, Size.of(fish[window]))
