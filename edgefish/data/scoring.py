"""A model's predictions on labelled pictures, counted against their labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgefish.core.class_metrics import summarise_classes
from edgefish.core.classes import UNCERTAIN
from edgefish.core.errors import InputError
from edgefish.core.metrics import Counts, count_pixels, summarise
from edgefish.core.model import Model
from edgefish.core.parallel import Note, Progress, in_order, no_progress
from edgefish.data.loading import load_labelled
from edgefish.data.sample import SPLITS
from edgefish.data.source import counted, some
from edgefish.data.splits import SplitBy

SCORING_SIDE = 2048  # larger photos are scored at this size, which is still far finer than any network's input

Labelled = Any  # a Sample, a ClassSample or a Kept


def held_out(
    model: Model,
    data: Sequence[Path],
    split: str,
    split_by: SplitBy,
    healthy: Sequence[Path],
    note: Note,
    progress: Progress,
) -> list[Labelled]:
    """The pictures of `split`. Those that the model never met, and that have no split of their own, are test."""
    spec = model.spec
    load = partial(
        load_labelled,
        data,
        spec.task,
        classes=spec.classes,
        healthy=healthy,
        split_by=split_by,
        ratios=(0, 0, 1),
        resplit=model.resplit,
        progress=progress,
    )
    labelled = load(known_splits=model.splits)
    if split_by == "file" and (leaked := labelled.leaked):  # a run stores them under their copy's split
        note(f"Scored all the same: {counted(len(leaked), 'photo')} that the model has met, or whose copy it has.")
        labelled = load(known_splits={key: place for key, place in model.splits.items() if key not in leaked})
    for message in labelled.notes:
        note(message)
    samples = labelled.split(split)
    if not samples:
        found = ", ".join(f"{len(labelled.split(name))} {name}" for name in SPLITS)
        raise InputError(f"{', '.join(map(str, data))} has no {split} pictures ({found}). Choose another --split.")
    if trained_on := sum(sample.split == "train" for sample in samples):
        note(f"{trained_on} of these {len(samples)} are training pictures, so the scores may flatter the model.")
    names = spec.classes.diseases
    shown = {name for each in samples for name in ([names[each.label]] if spec.task == "classify" else each.diseases)}
    if absent := [name for name in names if name not in (*shown, UNCERTAIN)]:
        note(f"None of these pictures shows {some(absent)}. A class that is predicted all the same lowers the means.")
    return samples


def pixel_counts(
    model: Model, samples: Sequence[Labelled], *, bands: bool = True, progress: Progress = no_progress
) -> list[Counts]:
    counts = []
    for sample, rgb in _photos(model, samples, progress):
        size = sample.size.reduced(SCORING_SIDE / max(sample.size))
        mask = model.predict(rgb, sample.size, sample.read_photo).mask_at(size)
        counts.append(count_pixels(mask, sample.read_labels(size).mask, model.spec.classes, sample.body_known, bands))
    return counts


def class_probabilities(
    model: Model, samples: Sequence[Labelled], progress: Progress = no_progress
) -> tuple[np.ndarray, np.ndarray]:
    """The true labels (N,) and a classifier's probabilities (N, classes)."""
    probabilities = [list(model.classify(rgb).values()) for _, rgb in _photos(model, samples, progress)]
    return np.array([sample.label for sample in samples]), np.array(probabilities)


def score(model: Model, samples: Sequence[Labelled], *, bands: bool = True) -> dict[str, Any]:
    spec = model.spec
    if spec.task == "classify":
        return summarise_classes(*class_probabilities(model, samples), spec.classes.diseases)
    return summarise(pixel_counts(model, samples, bands=bands), spec.classes, spec.min_lesion_share)


def _photos(model: Model, samples: Sequence[Labelled], progress: Progress) -> Iterator[tuple[Labelled, np.ndarray]]:
    photos = in_order(lambda sample: sample.read_photo(model.spec.detail(sample.size)), samples)
    for done, pair in enumerate(zip(samples, photos, strict=True), 1):
        yield pair
        progress(done, len(samples))
