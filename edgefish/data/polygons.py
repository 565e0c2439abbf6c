"""Outlines that travel without their pictures, and joining them to someone's own copy of those."""

import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field

from edgefish.core.errors import InputError
from edgefish.core.files import check_format, sha256_of, validated, write_atomically
from edgefish.core.folders import find_files
from edgefish.core.geometry import Size
from edgefish.core.labelme import labelme_file
from edgefish.core.media import VIDEO_SUFFIXES, is_photo
from edgefish.core.parallel import Progress, no_progress
from edgefish.core.photos import write_photo
from edgefish.core.video import open_video
from edgefish.data.convert import new_folder
from edgefish.data.sample import Split
from edgefish.data.source import for_each, read_json

FORMAT = 1


class Outlined(BaseModel):
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # of the photo's file, or of the video's
    frame: Annotated[int, Field(ge=0)] | None = None
    split: Split
    size: Size
    unsure: bool = False
    polygons: list[tuple[str, int | None, list[list[float]]]]  # label, fish number and points


class Polygons(BaseModel):
    format: int
    pictures: list[Outlined]


class Joined(NamedTuple):
    written: int
    missing: int


def join(polygons: Path, folders: Sequence[Path], out: Path, progress: Progress = no_progress) -> Joined:
    """Write each picture that is found, under any name, with its Labelme file."""
    document = read_json(polygons)
    check_format(document, FORMAT, polygons)
    wanted = validated(Polygons, document, polygons).pictures
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise InputError(f"{absent[0]} is not a folder. Give the folder of the unpacked photos.")
    suffixes = VIDEO_SUFFIXES if any(picture.frame is not None for picture in wanted) else ()
    files = [
        file
        for folder in folders
        for file in find_files(folder, keep_labels=True)
        if is_photo(file) or file.suffix.lower() in suffixes
    ]
    by_digest = dict(zip(for_each(_digest, files, progress), files, strict=True))
    found = [picture for picture in wanted if picture.sha256 in by_digest]
    if not found:
        raise InputError(
            f"None of the {len(wanted)} pictures of {polygons} is among these {len(files)} files. "
            "They are known by their bytes, so give the files as they were published, not converted or resized."
        )
    by_file = defaultdict(list)
    for picture in found:
        by_file[by_digest[picture.sha256]].append(picture)
    with new_folder(out) as scratch:
        for split in {picture.split for picture in found}:
            (scratch / split).mkdir()
        for_each(lambda source: _write(source, by_file[source], scratch), list(by_file))
    return Joined(len(found), len(wanted) - len(found))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return sha256_of(file)


def _write(source: Path, pictures: list[Outlined], out: Path) -> None:
    frames = defaultdict(list)
    for picture in pictures:
        if picture.frame is None:
            photo = out / picture.split / f"{picture.sha256[:16]}{source.suffix.lower()}"
            _write_labels(picture, shutil.copyfile(source, photo))
        else:
            frames[picture.frame].append(picture)
    if not frames:
        return
    with open_video(source) as video:
        for index, frame in zip(range(max(frames) + 1), video.all_frames(), strict=False):
            for picture in frames.pop(index, ()):
                photo = out / picture.split / f"{picture.sha256[:16]}_{index}.jpg"
                write_photo(photo, frame.rgb())
                _write_labels(picture, photo)
    if frames:
        raise InputError(f"{source} has no frame {min(frames)}. Restore the polygons' file.")


def _write_labels(picture: Outlined, photo: Path) -> None:
    shapes = ((label, "polygon", fish, points) for label, fish, points in picture.polygons)
    document = labelme_file(shapes, photo.name, picture.size, from_model=True)
    document["flags"]["unsure"] = picture.unsure
    write_atomically(photo.with_suffix(".json"), json.dumps(document), durable=False)
