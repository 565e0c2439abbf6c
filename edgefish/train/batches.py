"""Training batches. Each is a pure function of the seed and its place in the run, which makes resuming exact."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, get_worker_info

from edgefish.core.geometry import CELL, Size
from edgefish.core.spec import ModelSpec
from edgefish.core.subsets import evenly_spaced
from edgefish.data.cache import Kept
from edgefish.data.scheme import is_fish
from edgefish.train import augment, paper_augment
from edgefish.train.augment import FISH, MASK, Picture
from edgefish.train.config import TrainConfig
from edgefish.train.school import cut_outs, school

# A few camera frames among many photos are repeated, since each holds several windows and several fish.
FRAME_SHARE, MOST_REPEATS = 0.3, 3
UNLABELLED_SHARE = 0.25  # an epoch adds at most this much to the labelled pictures, drawn anew each time
CUT_OUT_PICTURES = 400
DECODED_BYTES = 768 << 20  # pictures past this are decoded again each time
AUGMENTATIONS = {
    "paste": augment.paste,
    "water": augment.water,
    "flip-rotate": paper_augment.flip_rotate,
    "flips-rotate-20": paper_augment.flips_rotate_20,
    "brightness-contrast": paper_augment.brightness_contrast,
    "noise-blur": paper_augment.noise_blur,
    "masking": paper_augment.masking,
    "randaugment": paper_augment.randaugment,
    "fda": paper_augment.fda,
}


class Batch(NamedTuple):
    pictures: Tensor  # (N, H, W, 3) uint8
    mask: Tensor  # (N, H, W) uint8 class ids
    border: Tensor  # (N, H/4, W/4) bool: the rim of each fish
    body_known: Tensor  # (N,) bool
    label: Tensor  # (N,) a classifier's class ids


def training_window(config: TrainConfig, spec: ModelSpec) -> Size:
    if config.task == "segment" and "warp" in config.augment:
        return Size(*(min(side, config.window) for side in spec.photo_size))
    return spec.photo_size


def fish_border(fish: np.ndarray) -> np.ndarray:
    """The cells of each fish that touch water or another fish."""
    cells = np.ascontiguousarray(fish[CELL // 2 :: CELL, CELL // 2 :: CELL])
    return (cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0) & (cells > 0)


def _decoded(kept: Kept) -> Picture:
    return Picture(kept.read_photo(kept.size), kept.read_planes(), kept.body_known)


class TrainingPictures(Dataset):
    def __init__(
        self, pictures: list[Kept], config: TrainConfig, spec: ModelSpec, unlabelled: Sequence[Kept] = ()
    ) -> None:
        self.pictures, self.config, self.spec = [*pictures, *unlabelled], config, spec
        frames = [index for index, kept in enumerate(pictures) if spec.shape_for(kept.size) == "frame"]
        wanted = round(FRAME_SHARE / (1 - FRAME_SHARE) * (len(pictures) - len(frames)))
        repeats = min(MOST_REPEATS, wanted // len(frames)) if frames else 0
        self._epoch = np.array([*range(len(pictures)), *frames * (repeats - 1)])
        self._unlabelled = np.arange(len(pictures), len(self.pictures))
        self._unlabelled_count = min(len(unlabelled), round(UNLABELLED_SHARE * len(self._epoch)))
        self._decoded: dict[Path, Picture] = {}
        self._room = DECODED_BYTES
        self._whole_fish: list[Picture] = []
        if "school" in config.augment and is_fish(spec.classes.body or ""):
            outlined = [kept for kept in pictures if kept.body_known]
            for kept in evenly_spaced(outlined, CUT_OUT_PICTURES):
                self._whole_fish += cut_outs(_decoded(kept))

    @property
    def steps_per_epoch(self) -> int:
        steps = math.ceil((len(self._epoch) + self._unlabelled_count) / self.config.batch_size)
        return steps + steps % 2 * (self.config.network == "edge" and steps > 1)  # or one of two lanes would idle

    def keys(self, epoch: int) -> Iterator[list[tuple[int, int, int]]]:
        """An epoch's batches. The last are filled up from the first, so that all have the same size."""
        random = np.random.default_rng((self.config.seed, epoch))
        order = random.permutation(np.r_[self._epoch, random.permutation(self._unlabelled)[: self._unlabelled_count]])
        for step, row in enumerate(np.resize(order, (self.steps_per_epoch, self.config.batch_size)).tolist()):
            yield [(epoch, step * len(row) + place, index) for place, index in enumerate(row)]

    def __getitem__(self, key: tuple[int, int, int]) -> Batch:
        epoch, place, index = key
        random, kept = np.random.default_rng((self.config.seed, epoch, place, 1)), self.pictures[index]

        def another() -> Picture:
            return self._view(self.pictures[random.integers(len(self.pictures) - len(self._unlabelled))], random)

        picture = self._view(kept, random)
        for name in self.config.augment:
            if name == "school":
                picture = school(picture, random, another, self._whole_fish)
            elif name != "warp":
                picture = AUGMENTATIONS[name](picture, random, another, self.spec.classes)
        mask, border = picture.labels[..., MASK], fish_border(picture.labels[..., FISH])
        return Batch(picture.rgb, mask, border, picture.body_known, kept.label or 0)  # type: ignore[arg-type]

    def _picture(self, kept: Kept) -> Picture:
        picture = self._decoded.get(kept.path)
        if picture is None:
            picture = _decoded(kept)
            if self._room > 0 and get_worker_info() is None:  # workers have time to spare, and would each hold a copy
                self._decoded[kept.path] = picture
                self._room -= picture.rgb.nbytes + picture.labels.nbytes
        return picture

    def _view(self, kept: Kept, random: augment.Random) -> Picture:
        picture, window = self._picture(kept), training_window(self.config, self.spec)
        if "warp" in self.config.augment:
            return augment.random_view(picture, window, self.spec, random)
        return augment.plain_view(picture, window)
