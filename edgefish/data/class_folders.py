"""Class folders: each photo lies in a folder that is named after what it shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.parallel import Progress, no_progress
from edgefish.data.class_layout import Place, class_labels
from edgefish.data.readers.folder import Folder
from edgefish.data.sample import ClassSample, Dataset
from edgefish.data.scheme import similar_names
from edgefish.data.source import (
    Photo,
    Problem,
    Source,
    counted,
    folded,
    for_each,
    some,
    split_of,
)
from edgefish.data.splits import Candidate, SplitBy, homes_of_leaked, repeats_left_out, split_photos


@dataclass(frozen=True)
class ClassFolders:
    classes: ClassScheme
    samples: list[ClassSample]
    problems: list[Problem]
    leaked: list[ClassSample]  # val and test photos with a copy in an earlier split: not among `samples`
    homes: dict[str, str]  # the key of each of those -> the split of its copy

    def dataset(self) -> Dataset[ClassSample]:
        # One file in two classes stays in both, since nothing says which is right.
        once = {s.path if s.split == "train" else (s.key, s.split, s.label): s for s in self.samples}
        notes = [*map(str, self.problems), *repeats_left_out(len(self.samples) - len(once))]
        return Dataset.of(self.classes, list(once.values()), notes, self.homes)


def load_class_folders(
    paths: Sequence[Path],
    *,
    names: Sequence[str] | None = None,
    known_splits: Mapping[str, str] = {},
    split_by: SplitBy = "group",
    ratios: Sequence[float] = (0.8, 0.1, 0.1),
    resplit: bool = False,
    progress: Progress = no_progress,
) -> ClassFolders:
    """`names` are a trained model's classes. `resplit` pools the data's own splits and deals them again."""
    roots = {path: folder.root for folder in map(Folder, paths) for path in folder.photos}
    labels = class_labels(
        {path: Place.of(path, root) for path, root in sorted(roots.items())}, names or (), some(paths)
    )
    found = {folded(label): label for label in sorted(labels.values(), reverse=True)}
    if len(found) < (1 if names else 2):
        raise InputError(f"{some(paths)} is not class folders. Give the folder that holds one folder for each class.")
    names = tuple(names or (found[name] for name in sorted(found)))
    ids = {folded(name): index for index, name in enumerate(names)}
    if unknown := [label for name, label in found.items() if name not in ids]:
        raise InputError(
            f"{some(paths)}: the model has no class {some(unknown, 10)}. Use its names: {some(names, 99)}."
        )
    candidates = [
        Candidate(Photo(path), None if resplit else split_of(path, roots[path]), ids[folded(label)])
        for path, label in labels.items()
    ]
    sizes = for_each(Photo.size, [item.photo for item in candidates], threads=False)
    placements, problems = split_photos(candidates, known_splits, split_by, ratios, progress)
    classes = ClassScheme(body=None, diseases=names)
    folders = ClassFolders(classes, [], problems + similar_names(names), [], homes_of_leaked(placements))
    for path, item, size, place in zip(labels, candidates, sizes, placements, strict=True):
        sample = ClassSample(
            path, place.key, size, place.split, ids[folded(labels[path])], place.group, item.photo.read
        )
        (folders.leaked if place.leaked else folders.samples).append(sample)
    if loose := [path for path in roots if path not in labels]:
        message = f"Not used: {counted(len(loose), 'photo')} outside the class folders"
        folders.problems.append(Problem("unlabelled", message, "Move each into its class's folder", loose))
    return folders


def is_class_folders(source: Source) -> bool:
    places = (Place.of(path, source.folder) for path in source.unlabelled)
    return not source.entries and len({place.names[0] for place in places if place.names}) > 1
