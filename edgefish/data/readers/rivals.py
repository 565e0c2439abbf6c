"""Choosing among several label files for one photo."""

from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.geometry import Fit, Size
from edgefish.data.readers.coco import NOTHING_DRAWN
from edgefish.data.readers.folder import shared_start
from edgefish.data.readers.labelme import UNCHECKED
from edgefish.data.source import Entry, Problem

RELABELLED = Problem("two_labels", "Some photos have a second label file, which was ignored", "Remove one of the two")
REDRAWN = Problem("two_labels", "Some identical photos are outlined differently", "Keep the outlines that are right")
COMPARED_AT = Size(192, 192)


def one_for_each_photo(entries: Iterable[Entry]) -> tuple[dict[Path, Entry], list[Problem]]:
    """The best labels of each photo, and a problem that names the files that lost."""
    best: dict[Path, Entry] = {}
    ignored: dict[Path, None] = {}
    for entry in sorted(entries, key=_preference):
        first = best.setdefault(entry.photo.path, entry)
        if first.label_file == entry.label_file:
            continue
        # Whole exports often repeat one another, as all.json does train.json, and that loses nothing.
        if entry.format != "Labelme" and _say_the_same(first, entry):
            continue
        if entry.format != "Labelme" and _standing(first) == _standing(entry):
            raise InputError(
                f"{first.label_file} and {entry.label_file} outline {entry.photo.path.name} differently. "
                "Keep only the export that is up to date."
            )
        ignored[entry.label_file] = None
    return best, [RELABELLED._replace(files=list(ignored))] * bool(ignored)


def repeated_files(entries: Sequence[Entry], keys: Sequence[Hashable]) -> tuple[set[int], list[Problem]]:
    """Of photos with equal keys, the indices of all but the best labelled, and a problem if their outlines differ."""
    best: dict[Hashable, Entry] = {}
    repeats, torn = set[int](), list[Path]()
    ranks = [(UNCHECKED in entry.remarks, not entry.annotation.names) for entry in entries]
    for index in sorted(range(len(entries)), key=ranks.__getitem__):
        if (first := best.setdefault(keys[index], entry := entries[index])) is not entry:
            repeats.add(index)
            if not any(ranks[index]) and not _say_the_same(first, entry):
                torn += first.label_file, entry.label_file
    return repeats, [REDRAWN._replace(files=list(dict.fromkeys(torn)))] * bool(torn)


def _preference(entry: Entry) -> tuple[int, ...]:
    labels, photo = entry.label_file, entry.photo.path
    namesake = labels.stem == photo.stem
    return (
        NOTHING_DRAWN in entry.remarks,  # an export also lists the photos that nobody has reached
        UNCHECKED in entry.remarks,  # a person's before a model's
        not (namesake and labels.parent == photo.parent),  # a photo's own JSON before a namesake or a copy
        not namesake,
        not entry.split,  # train.json before all.json
        -shared_start(labels.parts, photo.parts),  # the nearer, since each export numbers its frames from the start
    )


def _standing(entry: Entry) -> tuple[object, ...]:
    """Between two that are equal in this, nothing says which is the newer."""
    return entry.format, UNCHECKED in entry.remarks, shared_start(entry.label_file.parts, entry.photo.path.parts)


def _say_the_same(first: Entry, second: Entry) -> bool:
    if first.annotation.names != second.annotation.names:
        return False
    ids, fit = {name: index for index, name in enumerate(first.annotation.names, 1)}, Fit(first.size, COMPARED_AT)
    ours, theirs = (entry.annotation.draw(ids, None, fit.content).mask for entry in (first, second))
    return np.array_equal(ours, theirs)
