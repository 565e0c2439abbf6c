"""Photos and video frames without labels, less any that would give a validation or test picture away."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from edgefish.core.errors import InputError
from edgefish.core.folders import find_files
from edgefish.core.geometry import Size
from edgefish.core.media import is_photo, is_video
from edgefish.core.parallel import Note, Progress
from edgefish.data.grouping import group_photos
from edgefish.data.source import Photo, counted, for_each, split_of
from edgefish.data.video_frames import sample_frames

FRAMES_PER_VIDEO = 100


class Unlabelled(NamedTuple):
    photo: Photo
    key: str
    size: Size


def unlabelled_photos(
    paths: Sequence[Path],
    labelled: Mapping[str, Path],
    splits: Mapping[str, str],
    scratch: Path,
    note: Note,
    progress: Progress,
) -> list[Unlabelled]:
    """`labelled` and `splits` go by key. Frames of the videos among `paths` are written to `scratch`."""
    found, set_aside = list[Path](), set[Path]()
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [file for file in find_files(path) if is_photo(file) or is_video(file)]
        if not files:
            raise InputError(f"{path} holds no photos or videos. Check the path after --unlabelled.")
        for file in files:
            photos = [file] if is_photo(file) else sample_frames(file, scratch, FRAMES_PER_VIDEO, progress).written
            found += photos
            set_aside.update(photos if path.is_dir() and split_of(file, path) in ("val", "test") else ())
    beside = [Photo(path, embedded=not is_photo(path)) for path in labelled.values()]
    grouping = group_photos([*map(Photo, found), *beside], splits, progress)
    groups = dict(zip(grouping.keys, grouping.groups, strict=True)) | grouping.absent
    held_out = {group for key, group in groups.items() if splits.get(key, "train") != "train"}
    held_out |= {group for path, group in zip(found, grouping.groups, strict=False) if path in set_aside}
    new = {key: Photo(path) for key, path in zip(grouping.keys, found, strict=False) if key not in labelled}
    safe = {key: photo for key, photo in new.items() if groups[key] not in held_out}
    if len(safe) < len(new):
        note(f"Not used: {counted(len(new) - len(safe), 'unlabelled picture')} with a copy among the val or test ones.")
    sizes = for_each(Photo.size, list(safe.values()), threads=False)
    return [Unlabelled(photo, key, size) for (key, photo), size in zip(safe.items(), sizes, strict=True)]
