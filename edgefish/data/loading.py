"""One way in to labelled data, for segmenters and classifiers alike."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.parallel import Progress
from edgefish.data.class_folders import load_class_folders
from edgefish.data.dataset import load_dataset
from edgefish.data.sample import Dataset, Sample
from edgefish.data.splits import SplitBy


def load_labelled(
    paths: Sequence[Path],
    task: str,
    *,
    known_splits: Mapping[str, str],
    split_by: SplitBy,
    ratios: Sequence[float],
    progress: Progress,
    classes: ClassScheme | None = None,
    body_class: str | None = "auto",
    inherited_body: str | None = None,
    healthy: Sequence[Path] = (),
    resplit: bool = False,
) -> Dataset[Any]:
    """`classes` are a trained model's. `inherited_body` is a body class to keep even if this data outlines none."""
    splitting: dict[str, Any] = {"known_splits": known_splits, "split_by": split_by, "ratios": ratios}
    if task == "classify":
        if healthy:
            raise InputError("--healthy is for segmenters. For a classifier, make healthy fish one more class folder.")
        names = classes.diseases if classes else None
        return load_class_folders(paths, names=names, resplit=resplit, progress=progress, **splitting).dataset()

    def load(classes: ClassScheme | None, body_class: str | None = body_class) -> Dataset[Sample]:
        return load_dataset(
            paths, body_class=body_class, healthy=healthy, classes=classes, progress=progress, **splitting
        )

    found = load(classes)
    if body_class == "auto" and inherited_body in found.classes.diseases:
        found = load(classes, inherited_body)
    elif inherited_body and not found.classes.body:
        found = load(found.classes.model_copy(update={"body": inherited_body}))
    return found
