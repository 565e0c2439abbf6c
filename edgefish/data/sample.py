"""One labelled picture, and a set of them, whatever format they came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size

Split = Literal["train", "val", "test"]


class Labels(NamedTuple):
    mask: np.ndarray  # uint8 HxW class ids, or IGNORE
    instances: np.ndarray  # uint16 HxW: 0 off the fish, else one number for each fish, its lesions included

    @classmethod
    def of(cls, mask: np.ndarray) -> "Labels":
        """Where nothing tells the fish apart, each connected body is one."""
        return cls(mask, cv2.connectedComponents((mask > 0).view(np.uint8))[1].astype(np.uint16))


@dataclass(frozen=True)
class Sample:
    path: Path
    key: str  # SHA-256 of the photo's file: it survives renaming. Split by file, repeats end in -2, -3
    size: Size  # upright
    split: Split
    body_known: bool  # False if nobody outlined its bodies: what is not lesion may then be body or background
    # The upright uint8 RGB photo, and its labels, at exactly the given size.
    read_photo: Callable[[Size], np.ndarray] = field(repr=False)
    read_labels: Callable[[Size], Labels] = field(repr=False)
    group: int = 0  # shared by copies of one photo
    diseases: tuple[str, ...] = ()  # those outlined in it
    model_labelled: bool = False  # and nobody has marked it as corrected


@dataclass(frozen=True)
class Dataset:
    classes: ClassScheme
    samples: list[Sample]
    notes: list[str]  # what the user should hear: unlabelled photos, leaked pictures that were left out, and so on
    left_out: dict[str, str] = field(default_factory=dict)  # keys of the pictures that are not scored -> a split

    def split(self, name: Split | Literal["all"]) -> list[Sample]:
        return [sample for sample in self.samples if name in ("all", sample.split)]

    @property
    def splits(self) -> dict[str, str]:
        """What to store with a run, and to give back as `known_splits`."""
        return self.left_out | {sample.key: sample.split for sample in self.samples}
