"""From DATA folders to one data set: classes, labels and leak-free splits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.parallel import Progress, no_progress
from edgefish.data.class_folders import is_class_folders
from edgefish.data.empty_files import Habits, Outlined
from edgefish.data.readers import read_source, set_aside_marked
from edgefish.data.readers.labelme import UNCHECKED
from edgefish.data.readers.rivals import one_for_each_photo, repeated_files
from edgefish.data.sample import Dataset, Sample, Split
from edgefish.data.scheme import BODY, choose_classes, is_fish, similar_names
from edgefish.data.shapes import Outlines
from edgefish.data.source import (
    Entry,
    Photo,
    Problem,
    Source,
    absolute,
    counted,
    for_each,
    split_of,
)
from edgefish.data.splits import Candidate, Placement, SplitBy, homes_of_leaked, repeats_left_out, split_photos

LEAST_CHECKED: dict[Split, int] = {"val": 5, "test": 1}  # val must still be able to pick an epoch


class OnlyClassFolders(InputError):
    """The data suits a classifier, and nothing else."""


@dataclass(frozen=True)
class Survey:
    """Every labelled photo, the leaked ones too. `entries`, `samples` and `placements` run in step."""

    classes: ClassScheme
    entries: list[Entry]
    samples: list[Sample]
    placements: list[Placement]
    repeats: set[int]  # the indices of those whose very file is in their split already
    notes: list[str]
    problems: list[Problem]


def load_dataset(
    paths: Sequence[Path],
    *,
    body_class: str | None = "auto",
    healthy: Sequence[Path] = (),
    classes: ClassScheme | None = None,
    known_splits: Mapping[str, str] = {},
    split_by: SplitBy = "group",
    ratios: Sequence[float] = (0.8, 0.1, 0.1),
    progress: Progress = no_progress,
) -> Dataset[Sample]:
    """Read, group and split. Val and test photos that have a copy in an earlier split are left out.

    `classes` and `known_splits` come from a trained model. To score it on new photos that have no splits of
    their own, pass `ratios=(0, 0, 1)`: all that it has not met are then test.
    """
    found = survey(paths, body_class, healthy, classes, known_splits, split_by, ratios, progress)
    notes = [*found.notes, *map(str, found.problems)]
    unleaked = {index for index, place in enumerate(found.placements) if not place.leaked}
    twice = {index for index in found.repeats & unleaked if found.samples[index].split != "train"}
    notes += repeats_left_out(len(twice))
    samples = [found.samples[index] for index in sorted(unleaked - twice)]
    # A model agrees with its own outlines, so they are scored only where a split has too few other lesions.
    telling = Counter(s.split for s in samples if not s.model_labelled and (s.diseases or not found.classes.diseases))
    checked = {split for split, least in LEAST_CHECKED.items() if telling[split] >= least}
    if unchecked := {s.key: s.split for s in samples if s.model_labelled and s.split in checked}:
        notes.append(f"Left out of the scores until corrected: {counted(len(unchecked), 'model-labelled photo')}.")
    kept = [sample for sample in samples if not (sample.model_labelled and sample.split in checked)]
    if any(sample.model_labelled and sample.split != "train" for sample in kept):
        notes.append("Scores on model-labelled photos show only agreement with the model that outlined them.")
    return Dataset.of(found.classes, kept, notes, homes_of_leaked(found.placements), unchecked)


def survey(
    paths: Sequence[Path],
    body_class: str | None = "auto",
    healthy: Sequence[Path] = (),
    given_classes: ClassScheme | None = None,
    known_splits: Mapping[str, str] = {},
    split_by: SplitBy = "group",
    ratios: Sequence[float] = (0.8, 0.1, 0.1),
    progress: Progress = no_progress,
) -> Survey:
    sources = [read_source(path, progress) for path in sorted(set(map(absolute, paths)))]
    _refuse_unlabelled(sources)
    set_aside_marked(sources)
    # One DATA folder may lie inside another, which then knows its photos better, or hold pre-labels for another's.
    best, doubles = one_for_each_photo(entry for source in reversed(sources) for entry in source.entries)
    located = {e.photo.path: (e, source) for source in sources for e in source.entries if best[e.photo.path] is e}
    classes, ids, notes = choose_classes([entry for entry, _ in located.values()], body_class, given_classes)
    problems = [problem for source in sources for problem in source.problems]
    problems += doubles + similar_names(classes.names)
    for folder in healthy:
        source = _healthy(read_source(folder, progress), classes, problems)
        located |= {entry.photo.path: (entry, source) for entry in source.entries if entry.photo.path not in located}
    if unlabelled := sorted({path for source in sources for path in source.unlabelled} - set(located)):
        message = f"Not used: {counted(len(unlabelled), 'photo')} without labels"
        fix = "Label them, or put those with no lesions in a folder of their own and pass it as --healthy"
        problems.append(Problem("unlabelled", message, fix, unlabelled))

    def diseases(entry: Entry) -> tuple[str, ...]:
        found = sorted(ids.get(name, 0) for name in entry.annotation.names)
        return tuple(classes.names[index] for index in found if index >= classes.first_disease)

    def has_body(entry: Entry) -> bool:
        return bool(classes.body) and BODY in map(ids.get, entry.annotation.names)

    def outlined(entry: Entry) -> Outlined:
        return Outlined(entry.photo.path.parent, entry.prelabelled, has_body(entry), bool(diseases(entry)))

    habits = {each.folder: Habits(outlined(e) for e in each.entries if e.annotation.names) for each in sources}

    def shows_no_fish(entry: Entry, data: Path) -> bool:
        is_empty_file = not entry.annotation.names and entry.format != "healthy"
        return is_empty_file and habits[data].means_no_fish(entry.photo.path.parent, entry.prelabelled)

    if no_fish := {path for path, (entry, source) in located.items() if shows_no_fish(entry, source.folder)}:
        photos = counted(len(no_fish), "photo")
        notes.append(f"Taken to show no fish: {photos} without outlines. Outline any healthy fish.")
    frequency = Counter(name for entry, _ in located.values() for name in diseases(entry))
    candidates = [
        Candidate(entry.photo, entry.split, (min(diseases(entry), key=frequency.__getitem__, default=""), entry.format))
        for entry, _ in located.values()
    ]
    placements, leaks = split_photos(candidates, known_splits, split_by, ratios, progress)
    samples = [
        Sample(
            path=entry.photo.path,
            key=place.key,
            size=entry.size,
            split=place.split,
            body_known=has_body(entry) or entry.photo.path in no_fish,
            read_photo=entry.photo.read,
            read_labels=partial(entry.annotation.draw, ids, BODY if classes.body else None),
            group=place.group,
            diseases=diseases(entry),
            model_labelled=UNCHECKED in entry.remarks,
            synthetic=entry.synthetic,
        )
        for (entry, _), place in zip(located.values(), placements, strict=True)
    ]
    entries = [entry for entry, _ in located.values()]
    repeats, redrawn = repeated_files(entries, [(place.key, place.split) for place in placements])
    return Survey(classes, entries, samples, placements, repeats, notes, problems + leaks + redrawn)


def _refuse_unlabelled(sources: Sequence[Source]) -> None:
    for source in sources:
        if is_class_folders(source):
            raise (OnlyClassFolders if all(map(is_class_folders, sources)) else InputError)(
                f"{source.folder} is class folders: it names each photo's class but outlines nothing. "
                "Train on it alone with --model classifier, or outline the lesions in Labelme."
            )
        if not source.entries:
            raise InputError(
                f"{source.folder} has {counted(len(source.unlabelled), 'photo')} and no outlines in a known form "
                "(Labelme, masks, COCO, YOLO polygons or CVAT). Give the folder that holds both the photos and their "
                "labels; pass photos with no lesions as --healthy."
            )


def _healthy(source: Source, classes: ClassScheme, problems: list[Problem]) -> Source:
    """The folder's photos as negatives, except those that have lesions outlined or marked."""

    def negative(photo: Photo) -> Entry:
        size = photo.size()
        return Entry(
            photo, size, Outlines(photo.path, size), photo.path, "healthy", split_of(photo.path, source.folder)
        )

    if not source.entries and not source.unlabelled:
        raise InputError(f"{source.folder} holds no photos. Check the path after --healthy.")
    photos, diseased = {path: Photo(path) for path in source.unlabelled}, []
    for entry in (*source.entries, *source.unfinished):
        outlined = any(name != classes.body and not is_fish(name) for name in entry.annotation.names)
        if outlined or entry.marked.intersection(classes.diseases):
            diseased.append(entry.label_file)
            photos.pop(entry.photo.path, None)
        else:
            photos[entry.photo.path] = entry.photo
    if diseased:
        message = f"Not taken as healthy: {counted(len(diseased), 'photo')} with lesions in {source.folder}"
        problems.append(Problem("lesions_in_healthy", message, "Move them to the labelled data", diseased))
    return Source(source.folder, for_each(negative, list(photos.values()), threads=False))
