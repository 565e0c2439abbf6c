"""Which of the folders above a photo names its class, among wrappers, splits, dates and tanks."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from edgefish.core.errors import InputError
from edgefish.data.sample import Split
from edgefish.data.source import PHOTO_FOLDERS, folded, some, split_named

_SURELY_A_CLASS = re.compile(r"healthy|infected|diseased|^normal( fish)?$")


class Place(NamedTuple):
    """The folders above a photo's split, and the rest."""

    above: tuple[str, ...]
    split: Split | None
    below: tuple[str, ...]

    @classmethod
    def of(cls, path: Path, root: Path) -> "Place":
        parts = [part.strip() for part in path.parent.relative_to(root).parts if folded(part) not in PHOTO_FOLDERS]
        at = next((index for index, part in enumerate(parts) if split_named([part])), 0)
        return cls(tuple(parts[:at]), split_named(parts), tuple(part for part in parts[at:] if not split_named([part])))

    @property
    def names(self) -> tuple[str, ...]:
        return self.below or self.above


def class_labels(places: Mapping[Path, Place], known: Sequence[str], data: str) -> dict[Path, str]:
    """Of the photos that have one. `known` are a trained model's classes, and errors name `data`."""

    def is_class(name: str) -> bool:
        return folded(name) in map(folded, known) or bool(_SURELY_A_CLASS.search(folded(name)))

    wrapped = {place for place in places.values() if place.above}
    if _classes_hold_the_splits(wrapped, is_class, data):
        folders = {path: place.above[-1:] or place.below for path, place in places.items()}
    else:
        wrappers = {place.above for place in wrapped if place.below}
        folders = {path: place.below if place.above in wrappers else place.names for path, place in places.items()}
    _refuse_classes_of_classes(set(filter(None, folders.values())), is_class, data)
    return {path: names[0] for path, names in folders.items() if names}


def _classes_hold_the_splits(wrapped: Collection[Place], is_class: Callable[[str], bool], data: str) -> bool:
    """Tells `ulcer/train/tank 1` from `farm 1/train/ulcer`."""
    outer = sorted({place.above[-1] for place in wrapped})
    inner = sorted({place.below[0] for place in wrapped if place.below})
    holders = {(place.above[-1], place.split) for place in wrapped}
    if not inner or len(holders) == len({split for _, split in holders}) or any(map(is_class, inner)):
        return False
    if any(map(is_class, outer)):
        return True
    raise InputError(
        f"{data}: the classes may be {some(outer)}, or else {some(inner)}. Give the folders that hold train and "
        "test one by one, or move train and test above the classes."
    )


def _refuse_classes_of_classes(
    folders: Collection[tuple[str, ...]], is_class: Callable[[str], bool], data: str
) -> None:
    inside = defaultdict[str, set[str]](set)
    for first, *deeper in sorted(folders):
        inside[first].update(deeper)
    classes = {folded(name) for name in inside if not name.isdigit()}  # tanks are numbered too
    none_is_sure = not any(map(is_class, inside))
    for name, held in inside.items():
        if len(classes.intersection(map(folded, held)) - {folded(name)}) > 1 or (
            none_is_sure and len(held) > 1 and any(map(is_class, held))
        ):
            raise InputError(
                f"{data}: '{name}' would be a class, but it holds classes ({some(sorted(held))}). If it is a split, "
                "name it train, val or test. Otherwise give it as a folder of its own."
            )
