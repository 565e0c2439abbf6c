"""Pairing photos with label files, across the layouts that tools write."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import product, takewhile
from pathlib import Path, PureWindowsPath

from edgefish.core.errors import InputError
from edgefish.core.folders import find_files
from edgefish.core.geometry import Size
from edgefish.core.media import is_photo
from edgefish.data.source import PHOTO_FOLDERS, Photo, absolute, folded, some, split_labelled_in, split_named


class Folder:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            fix = "Give the folder that holds the photos and their labels" if root.exists() else "Check the path"
            raise InputError(f"{root} is not a folder. {fix}.")
        self.root = absolute(root)
        self.files = find_files(self.root, keep_labels=True)
        self.photos = list(filter(is_photo, self.files))
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._listings: dict[Path, dict[str, Path]] = {}
        for photo in self.photos:
            self._by_stem[folded(photo.stem)].append(photo)

    def with_stem(self, stem: str) -> list[Path]:
        return self._by_stem.get(folded(stem), [])

    @cached_property
    def _by_ending(self) -> dict[tuple[tuple[str, ...], tuple[str, ...]], list[Path]]:
        """Photos that have namesakes, by each ending of their path (last part first) and each folder above them."""
        found = defaultdict(list)
        for photo in (photo for photos in self._by_stem.values() if len(photos) > 1 for photo in photos):
            inside = photo.parts[len(self.root.parts) :]
            ending = tuple(map(folded, reversed(inside)))
            for length, above in product(range(1, len(inside) + 1), _above(photo)[: len(inside)]):
                found[ending[:length], above].append(photo)
        return found

    def listing(self, folder: Path) -> dict[str, Path]:
        """What `folder` holds, by folded name. It may lie outside the root, as masks/test does for images/test."""
        if folder not in self._listings:
            paths = sorted(folder.iterdir()) if folder.is_dir() and os.access(folder, os.R_OK) else []
            self._listings[folder] = {folded(path.name): path for path in paths if path.name[0] != "."}
        return self._listings[folder]

    def locate(self, name: str, label_file: Path, hint: str = "") -> Path:
        """The photo that `label_file` calls `name`. `hint` is a folder's name, or a split's, to settle ties."""
        wanted = PureWindowsPath(name)
        ending = [folded(part) for part in reversed(wanted.parts)]
        split = split_named([hint])

        def likeness(path: Path) -> tuple[int, ...]:
            parts = [folded(part) for part in reversed(path.parts)]
            return (
                shared_start(ending, parts),
                shared_start(path.parts, label_file.parts),
                folded(hint) in parts[1:3] or (split is not None and split == split_named(path.parts[:-1])),
                -len(parts),
            )

        near = (self._by_ending.get((tuple(ending), above)) for above in _above(label_file))
        named = next(filter(None, near), None) or [
            path for path in self.with_stem(wanted.stem) if folded(path.name) == folded(wanted.name)
        ]
        candidates = named or self.with_stem(wanted.name)  # CVAT leaves the extension off a video's frames
        if not candidates:
            raise InputError(f"{label_file}: its photo {name} is not in {self.root}. Put it there, or drop its labels.")
        best = max(map(likeness, candidates))
        return only([path for path in candidates if likeness(path) == best], label_file)

    def pair(
        self, photos: Sequence[Path], label_folders: Collection[str], names: Callable[[Path, bool], Sequence[str]]
    ) -> dict[Path, Path]:
        """Label file -> photo. `names(photo, beside)` lists what a label may be called, beside the photo or not."""
        places = {parent: list(self._places(parent, label_folders)) for parent in {photo.parent for photo in photos}}
        pairs: dict[Path, list[Path]] = defaultdict(list)
        for photo in photos:
            for place in places[photo.parent]:
                found = (self.listing(place).get(folded(name)) for name in names(photo, place == photo.parent))
                if label := next(filter(None, found), None):
                    pairs[label].append(photo)
                    break
        return {label: only(paired, label) for label, paired in pairs.items()}

    def nearby(self, folder: Path) -> Iterator[dict[str, Path]]:
        """Listings of `folder` and those above it, as far as a data set's list of classes may lie."""
        for place in (folder, *folder.parents):
            yield self.listing(place)
            part = folded(place.name) in (*PHOTO_FOLDERS, "labels", "masks") or split_named([place.name])
            if not part and self.root.is_relative_to(place):
                return

    def _places(self, parent: Path, label_folders: Collection[str]) -> Iterator[Path]:
        for step in (parent, *parent.parents):
            if folded(step.name) in PHOTO_FOLDERS:
                siblings = self.listing(step.parent)
                yield from (siblings[name] / parent.relative_to(step) for name in label_folders if name in siblings)
                break
        yield from filter(None, map(self.listing(parent).get, label_folders))
        yield parent
        for step in (parent, *parent.parents):
            if split := split_named([step.name]):
                for name, sibling in self.listing(step.parent).items():
                    if split_labelled_in(name, label_folders) == split:
                        yield sibling / parent.relative_to(step)

    def labels_a_split(self, folder: Path, label_folders: Collection[str]) -> bool:
        """As train_masks does beside train_images. Alone, a folder of that name holds its own photos."""
        split = split_labelled_in(folder.name, label_folders)
        return bool(split) and any(split_named([name]) == split for name in self.listing(folder.parent))


def _above(path: Path) -> list[tuple[str, ...]]:
    return [path.parts[:length] for length in range(len(path.parts) - 1, 0, -1)]


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def only(photos: Sequence[Path], label_file: Path) -> Path:
    if len(photos) > 1:
        raise InputError(f"{label_file} is ambiguous: it could belong to {some(photos)}. Rename or remove all but one.")
    return photos[0]


def checked_size(photo: Photo, stated: Size | None, label_file: Path) -> Size:
    size = photo.size()
    if stated not in (None, size):
        cause = (
            "The labels ignore the photo's rotation" if stated == size[::-1] else "The photo was resized or replaced"
        )
        raise InputError(
            f"{label_file} was drawn on {stated} pixels, but {photo.path.name} is {size} when upright. {cause}: "
            "restore the photo that was labelled, or label this one again."
        )
    return size


@contextmanager
def malformed(path: Path, kind: str) -> Iterator[None]:
    """Turn a missing field, or one of the wrong type, into a refusal that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a valid {kind} file: {cause}. Save or export it again.") from None
