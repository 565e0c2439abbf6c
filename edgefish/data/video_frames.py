"""Choosing a video's most varied frames, for a person to label."""

import glob
import hashlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.frames import Frame, Picture, Still
from edgefish.core.geometry import Fit, Size, resize
from edgefish.core.parallel import Progress, no_progress
from edgefish.core.photos import read_photo, write_photo
from edgefish.core.video import Video, open_video

MOST_CANDIDATES = 2000
LOOKED_AT = Size(320, 320)
SAME_PICTURE = 4  # the root-mean-square difference, in levels, below which two frames teach the same


class Sampled(NamedTuple):
    written: list[Path]
    damage: str | None


def sample_frames(video_path: Path, out: Path, count: int, progress: Progress = no_progress) -> Sampled:
    """Write up to `count` sharp frames, each as unlike as can be those before it, and those that `out` already has."""
    with open_video(video_path) as video:
        keys = [packet.is_keyframe for packet in video.packets()]
    keyframes_only = sum(keys) >= 10 * count and sum(keys) < len(keys)  # far quicker, where there are enough
    every = (sum(keys) if keyframes_only else len(keys)) // MOST_CANDIDATES + 1
    with video_path.open("rb") as file:  # two cameras' files often share a name
        prefix = f"{video_path.stem}_{hashlib.sha256(file.read(1 << 20)).hexdigest()[:4]}"

    def candidates(video: Video) -> Iterator[tuple[str, Frame]]:
        for number, frame in enumerate(video.key_frames() if keyframes_only else video.frames()):
            if number % every == 0:
                progress(round(frame.position * video.fps), len(keys))
                yield f"{prefix}_{round(frame.position * 1000):08}", frame

    with open_video(video_path, threads=2) as video:
        looks = {name: _look(frame) for name, frame in candidates(video)}
        damage = None if keyframes_only else video.damage
    if not looks:
        raise InputError(f"{video_path} has no frame that can be decoded. Copy or export it again.")
    looks = dict(_saved_looks(out, prefix)) | looks  # another count has other candidates
    wanted = _most_varied(looks, count, {path.stem for path in out.iterdir()} if out.is_dir() else set())
    written: list[Path] = []
    with open_video(video_path, threads=2) as video:
        for name, frame in candidates(video):
            if not wanted:
                break
            if name in wanted:
                wanted.remove(name)
                written.append(out / f"{name}.jpg")
                write_photo(written[-1], frame.rgb())
    return Sampled(written, damage)


def _saved_looks(out: Path, prefix: str) -> Iterator[tuple[str, tuple[np.ndarray, float]]]:
    for path in out.glob(f"{glob.escape(prefix)}_*.jpg"):
        with suppress(InputError):
            rgb = read_photo(path, LOOKED_AT)
            yield path.stem, _look(Still(rgb, Size.of(rgb)))


def _look(frame: Picture) -> tuple[np.ndarray, float]:
    """A thumbnail, and how much fine detail the frame has."""
    rgb = frame.rgb(Fit(frame.size, LOOKED_AT).content)
    detail = cv2.meanStdDev(cv2.Laplacian(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.CV_16S))[1].item()
    return resize(rgb, Size(32, 32)).ravel(), detail


def _most_varied(looks: dict[str, tuple[np.ndarray, float]], count: int, taken: Collection[str]) -> set[str]:
    """Farthest-point sampling. Blurred and blank frames are unlike the rest too, so they are set aside first."""
    names = list(looks)
    thumbnails = np.array([thumbnail for thumbnail, _ in looks.values()], np.float32)
    detail = np.array([detail for _, detail in looks.values()])
    nearest = np.where(detail >= 0.4 * np.percentile(detail, 75), 256 + detail, 0)  # the sharpest goes first

    def take(index: int) -> None:
        np.minimum(nearest, np.square(thumbnails - thumbnails[index]).mean(1) ** 0.5, out=nearest)

    for index, name in enumerate(names):
        if name in taken:
            take(index)
    chosen: set[str] = set()
    while len(chosen) < count and nearest[index := int(nearest.argmax())] > SAME_PICTURE:
        chosen.add(names[index])
        take(index)
    return chosen
