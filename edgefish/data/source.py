"""What every reader returns, before classes have ids and photos have splits."""

import base64
import json
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.files import read_text
from edgefish.core.geometry import Size, resize
from edgefish.core.parallel import Progress, in_order, no_progress
from edgefish.core.photos import photo_size, read_photo
from edgefish.data.sample import SPLITS, Labels, Split

Item = TypeVar("Item")
Result = TypeVar("Result")

BACKGROUND_NAME = "background"
IGNORE_NAME = "__ignore__"
PHOTO_FOLDERS = frozenset({"images", "image", "imgs", "img", "img_dir", "jpegimages", "photos"})
_SPLIT = re.compile(r"(?i)(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:[ _-]?(?:set|data|images|\d{4}))?")


class Problem(NamedTuple):
    kind: str
    message: str
    fix: str
    files: Sequence[Path] = ()

    def __str__(self) -> str:
        examples = f" ({some(self.files)})" if self.files else ""
        return f"{self.message}{examples}. {self.fix}."


@dataclass(frozen=True)
class Photo:
    path: Path
    embedded: bool = False  # `path` is a Labelme file that holds the photo

    def content(self) -> bytes:
        return base64.b64decode(read_json(self.path)["imageData"]) if self.embedded else self.path.read_bytes()

    def size(self) -> Size:
        return photo_size(self.path, content=self.content() if self.embedded else None)

    def decode(self, at_least: Size | None = None) -> np.ndarray:
        return read_photo(self.path, at_least, content=self.content() if self.embedded else None)

    def read(self, size: Size) -> np.ndarray:
        return resize(self.decode(size), size)


class Annotation(Protocol):
    @property
    def names(self) -> frozenset[str]:
        """The classes that it uses, without background and ignore."""

    def draw(self, ids: Mapping[str, int], body: int | None, size: Size) -> Labels:
        """The labels at `size`, given each name's class id and the id of the body class."""


@dataclass(frozen=True)
class Entry:
    photo: Photo
    size: Size
    annotation: Annotation
    label_file: Path
    format: str
    split: Split | None = None
    declared: tuple[str, ...] = ()  # its data set's own list of classes, in order
    remarks: tuple[Problem, ...] = ()  # without files: equal ones are gathered over the data set
    marked: frozenset[str] = frozenset()  # the labels of its lines, points and tags
    prelabelled: bool = False  # a model drew it first, whether or not someone has corrected it
    synthetic: bool = False


@dataclass
class Source:
    """One DATA folder."""

    folder: Path
    entries: list[Entry]
    unlabelled: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unfinished: list[Entry] = field(default_factory=list)  # of the unlabelled photos, those with marks


def folded(text: str) -> str:
    """One spelling for names that differ in case, spacing or the way their accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def class_name(label: object) -> str:
    name = folded("" if label is None else str(label))
    if name.strip("_") in ("background", "bg"):
        return BACKGROUND_NAME
    return IGNORE_NAME if name.strip("_") in ("ignore", "void", "") else name


def real_classes(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name not in (BACKGROUND_NAME, IGNORE_NAME))


def is_healthy(name: str) -> bool:
    return re.match(r"(healthy|normal)(?![a-z])", name, re.I) is not None


def split_named(words: Iterable[str]) -> Split | None:
    """The split that the last of `words` to name one stands for: Train, valid, val2017, test_set."""
    found = [SPLITS[match.lastindex - 1] for match in map(_SPLIT.fullmatch, words) if match and match.lastindex]
    return found[-1] if found else None


def split_labelled_in(folder: str, label_folders: Collection[str]) -> Split | None:
    """The split whose labels a folder such as train_masks holds."""
    first, _, rest = re.sub("[ -]", "_", folded(folder)).partition("_")
    return split_named([first]) if rest in label_folders else None


def split_of(path: Path, folder: Path) -> Split | None:
    """The split that the folders from DATA's own down to `path` name."""
    inside = path.parent.relative_to(folder).parts if path.is_relative_to(folder) else ()
    outside = [folder.parent.name] if folded(folder.name) in PHOTO_FOLDERS else []  # as in val/images
    return split_named([*outside, folder.name, *inside])


def absolute(path: Path) -> Path:
    """Without `..`, but with links left as they are: their names may be what says the split."""
    return Path(os.path.normpath(path.absolute()))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Save it again from the tool that made it.") from None


def some(items: Sequence[object], limit: int = 3) -> str:
    return ", ".join(map(str, items[:limit])) + (f" and {len(items) - limit} more" if len(items) > limit else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def for_each(
    function: Callable[[Item], Result], items: Sequence[Item], progress: Progress = no_progress, *, threads: bool = True
) -> list[Result]:
    """`function` of each item. Bad items are refused together, so that the user can mend them in one go."""

    def attempt(item: Item) -> Result | InputError:
        try:
            return function(item)
        except InputError as error:
            return error

    results: list[Result] = []
    errors: dict[str, None] = {}
    for done, result in enumerate(in_order(attempt, items) if threads else map(attempt, items), 1):
        if not isinstance(result, InputError):
            results.append(result)
        elif len(errors := errors | {str(result): None}) == 10:
            break
        progress(done, len(items))
    if errors:
        raise InputError("\n".join(errors))
    return results
