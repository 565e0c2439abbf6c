"""One labelled picture, and a set of them, whatever format they came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar, get_args

import cv2
import numpy as np

from edgefish.core.classes import BACKGROUND, IGNORE, ClassScheme
from edgefish.core.geometry import Size

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)  # in the order in which a model meets them


class Labels(NamedTuple):
    mask: np.ndarray  # uint8 HxW class ids, or IGNORE
    instances: np.ndarray  # uint16 HxW: 0 off the fish, else one number for each fish, its lesions included

    @classmethod
    def of(cls, mask: np.ndarray) -> "Labels":
        """Where nothing tells the fish apart, each connected body is one."""
        pieces = cv2.connectedComponents(((mask != BACKGROUND) & (mask != IGNORE)).view(np.uint8))[1]
        return cls(mask, pieces.clip(max=65535).astype(np.uint16))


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
    synthetic: bool = False


@dataclass(frozen=True)
class ClassSample:
    path: Path
    key: str  # SHA-256 of the file
    size: Size  # upright
    split: Split
    label: int  # its place among the diseases
    group: int  # shared by copies of one photo, unless the split is by file
    read_photo: Callable[[Size], np.ndarray] = field(repr=False)  # uint8 RGB at exactly that size


def groups_of(samples: Iterable[Sample | ClassSample]) -> list[int]:
    return [sample.group for sample in samples]


Kind = TypeVar("Kind", Sample, ClassSample)


@dataclass(frozen=True)
class Dataset(Generic[Kind]):
    classes: ClassScheme
    samples: list[Kind]
    notes: list[str]  # what the user should hear: unlabelled photos, leaked pictures that were left out, and so on
    splits: dict[str, str]  # by key: what to store with a run, and to give back as `known_splits`
    left_out: set[str]  # the keys in `splits` of photos that were found, and are not among the samples
    leaked: set[str]  # those among them that were left out for having a copy in an earlier split

    @classmethod
    def of(
        cls,
        classes: ClassScheme,
        samples: list[Kind],
        notes: list[str],
        leaked: dict[str, str],
        unchecked: Mapping[str, str] = {},
    ) -> "Dataset[Kind]":
        """`leaked` and `unchecked` have a split for the key of each photo that was left out."""
        aside, splits = {**leaked, **unchecked}, {sample.key: str(sample.split) for sample in samples}
        return cls(classes, samples, notes, aside | splits, aside.keys() - splits.keys(), leaked.keys() - splits.keys())

    def split(self, name: str) -> list[Kind]:
        """train, val, test or all."""
        return [sample for sample in self.samples if name in ("all", sample.split)]
