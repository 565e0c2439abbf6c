"""What a data set holds, and what in it would spoil training or scores."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgefish.core.classes import UNCERTAIN
from edgefish.core.parallel import Progress, no_progress
from edgefish.data.class_folders import ClassFolders
from edgefish.data.dataset import Survey
from edgefish.data.sample import SPLITS, ClassSample, Sample
from edgefish.data.scoring import SCORING_SIDE
from edgefish.data.source import Problem, counted, for_each, is_healthy

FEWEST_TO_SCORE = 3  # different pictures of a class in val, and in test
NEARLY_ALL = 0.9


def audit_outlines(found: Survey, progress: Progress = no_progress) -> dict[str, Any]:
    classes, samples = found.classes, found.samples
    pixels = np.array(for_each(_pixel_counts, samples, progress))[:, : len(classes.names)]
    shares = pixels / np.array([sample.size.area for sample in samples])[:, None]
    lesion_shares = dict(zip(classes.diseases, shares.T[classes.first_disease :], strict=True))
    pooled = shares[:, classes.first_disease :].sum(1)
    leaked = [sample for sample, place in zip(samples, found.placements, strict=True) if place.leaked]
    kept = [sample for sample, place in zip(samples, found.placements, strict=True) if not place.leaked]
    holders = {name: [sample for sample in kept if name in sample.diseases] for name in classes.diseases}
    problems = [
        *found.problems,
        *_two_labels((sample, sample.diseases) for sample in samples),
        *_too_rare({name: members for name, members in holders.items() if name != UNCERTAIN}, kept),
        *_outline_problems(found, pooled),
    ]
    return {
        **_counts(kept, leaked),
        "formats": dict(Counter(entry.format for entry in found.entries)),
        "healthy": sum(not sample.diseases for sample in samples),
        "body_class": classes.body,
        "classes": dict(zip(classes.names, pixels.sum(0).tolist(), strict=True)),
        "class_images": {name: _by_split(members) for name, members in holders.items()},
        "lesion_area": {name: _statistics(values) for name, values in lesion_shares.items()},
        "pooled_lesion_area": _statistics(pooled),
        "notes": found.notes,
        **_problems(problems),
    }


def audit_class_folders(folders: ClassFolders) -> dict[str, Any]:
    """A class's pixels are all those of its photos."""
    samples, names = folders.samples + folders.leaked, folders.classes.diseases
    holders = {name: [s for s in folders.samples if s.label == label] for label, name in enumerate(names)}
    problems = [*folders.problems, *_two_labels((s, s.label) for s in samples), *_too_rare(holders, folders.samples)]
    return {
        **_counts(folders.samples, folders.leaked),
        "formats": {"class folders": len(samples)},
        "healthy": sum(is_healthy(names[sample.label]) for sample in samples),
        "body_class": None,
        "classes": {name: sum(s.size.area for s in samples if s.label == i) for i, name in enumerate(names)},
        "class_images": {name: _by_split(members) for name, members in holders.items()},
        "lesion_area": None,
        "pooled_lesion_area": None,
        "notes": [],
        **_problems(problems),
    }


def _pixel_counts(sample: Sample) -> np.ndarray:
    size = sample.size.reduced(SCORING_SIDE / max(sample.size))
    counts = cv2.calcHist([sample.read_labels(size).mask], [0], None, [256], [0, 256]).ravel()
    return np.rint(counts.astype(float) * sample.size.area / size.area).astype(np.int64)


def _statistics(shares: np.ndarray) -> dict[str, float] | None:
    """Lesion pixels as a share of the photo, over the photos that have any: the segmentation paper's Table 1."""
    shares = shares[shares > 0]
    if not shares.size:
        return None
    spread = shares.std(ddof=1) if shares.size > 1 else 0
    figures = {"mean": shares.mean(), "std": spread, "median": np.median(shares), "min": shares.min()}
    return {name: float(value) for name, value in (figures | {"max": shares.max()}).items()}


def _by_split(samples: Sequence[Sample | ClassSample]) -> dict[str, int]:
    return {split: sum(sample.split == split for sample in samples) for split in SPLITS}


def _counts(kept: Sequence[Sample | ClassSample], leaked: Sequence[Sample | ClassSample]) -> dict[str, Any]:
    return {
        "images": len(kept) + len(leaked),
        "groups": len({sample.group for sample in (*kept, *leaked)}),
        "leaks": len({sample.group for sample in leaked}),
        "leaked_images": len(leaked),
        "splits": _by_split(kept),
    }


def _problems(problems: Sequence[Problem]) -> dict[str, Any]:
    return {
        "unlabelled": sum(len(problem.files) for problem in problems if problem.kind == "unlabelled"),
        "problems": [problem._asdict() | {"files": list(map(str, problem.files))} for problem in problems],
    }


def _two_labels(labelled: Iterable[tuple[Sample | ClassSample, Hashable]]) -> Iterator[Problem]:
    groups: dict[int, dict[Hashable, Path]] = defaultdict(dict)
    for sample, label in labelled:
        groups[sample.group].setdefault(label, sample.path)
    if torn := [list(group.values()) for group in groups.values() if len(group) > 1]:
        message = f"Copies of one picture have different labels, for {counted(len(torn), 'picture')}"
        yield Problem("two_labels", message, "Decide which is right", [path for group in torn for path in group])


def _too_rare(holders: dict[str, list[Any]], kept: Sequence[Sample | ClassSample]) -> Iterator[Problem]:
    scored = [split for split in SPLITS[1:] if any(sample.split == split for sample in kept)] or ["val"]
    rare = []
    for name, members in holders.items():
        pictures = {split: len({s.group for s in members if s.split == split}) for split in scored}
        if min(pictures.values()) < FEWEST_TO_SCORE:
            rare.append(f"'{name}' ({', '.join(f'{count} in {split}' for split, count in pictures.items())})")
    if rare:
        message = f"There are too few different pictures to score {', '.join(rare)}"
        yield Problem("rare_class", message, "Add photos, or merge similar classes")


def _outline_problems(found: Survey, lesion_shares: np.ndarray) -> Iterator[Problem]:
    rows = list(zip(found.entries, found.samples, lesion_shares, strict=True))
    diseased = [(entry, share) for entry, sample, share in rows if sample.diseases]
    reported = {path for problem in found.problems if problem.kind == "lesions_in_healthy" for path in problem.files}
    misfiled = [entry for entry, _ in diseased if is_healthy(entry.photo.path.parent.name)]
    if files := [entry.photo.path for entry in misfiled if entry.label_file not in reported]:
        message = f"Lesions are outlined in {counted(len(files), 'photo')} in a folder of healthy fish"
        yield Problem("lesions_in_healthy", message, "Move the photos, or remove the outlines", files)
    if files := [entry.label_file for entry, share in diseased if not share]:
        message = f"The lesion outlines cover no pixel in {counted(len(files), 'photo')}"
        yield Problem("empty_outlines", message, "Redraw them inside the photo", files)
    if files := [entry.label_file for entry, share in diseased if share > NEARLY_ALL]:
        message = f"Lesions cover nearly all of {counted(len(files), 'photo')}"
        yield Problem("mostly_lesion", message, "In a mask, make the lesions white and the rest black", files)
    if files := [entry.label_file for entry, sample, _ in rows if UNCERTAIN in sample.diseases]:
        message = (
            f"Outlines in {counted(len(files), 'photo')} are named '{UNCERTAIN}', which would be learnt as a disease"
        )
        yield Problem("unnamed_lesions", message, "Give them their disease's name", files)
    if not diseased:
        yield Problem("no_lesions", "No lesion is outlined", "Train on this together with photos of lesions")
    elif len(diseased) == len(found.samples):
        message = "Every photo has lesions, so false alarms can be neither learnt nor measured"
        yield Problem("no_healthy", message, "Pass a folder of healthy fish as --healthy")
