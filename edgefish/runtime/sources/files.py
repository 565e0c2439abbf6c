"""Video files and photos. They wait for the loop, so nothing is dropped."""

import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from edgefish.core.errors import InputError
from edgefish.core.files import fingerprint
from edgefish.core.frames import Still
from edgefish.core.geometry import Fit, Size
from edgefish.core.media import time_in_name
from edgefish.core.parallel import WORKERS
from edgefish.core.photos import photo_size, read_photo, time_taken
from edgefish.core.video import open_video
from edgefish.runtime.settings import Camera
from edgefish.runtime.sources.base import EarlierStart, Gap, Shot, Source, intact_or_gaps
from edgefish.runtime.sources.identity import Trail, opening, pixels_fingerprint

ENOUGH_DETAIL = Size(2000, 2000)  # a larger JPEG is decoded reduced, to no less than this


class VideoFile(Source):
    def __init__(self, camera: Camera, path: Path) -> None:
        super().__init__(camera, str(path.resolve()))
        self.path = path
        with open_video(path) as video:
            if not next(video.frames(), None):
                raise InputError(f"{path} has no frame that can be decoded. Copy or export it again.")
            self.frame_count, self.fps = video.frame_count, video.fps
            self._stated = video.created or time_in_name(path)
            self.start = self._stated or path.stat().st_mtime - (video.duration or _counted_duration(path))
            self.recording = opening(video) + fingerprint(path)

    def keep_times(self, earlier: EarlierStart) -> None:
        self.start = self._stated or min(self.start, earlier(str(self.recording)))

    def read(self, stop: threading.Event) -> Iterator[Shot | Gap]:
        try:
            video = open_video(self.path, threads=min(4, WORKERS))
        except InputError as error:  # a recorder has removed it since the run began, and the other sources go on
            self.problems.append(str(error))
            return
        with video:
            trail = Trail()
            for frame in intact_or_gaps(video.all_frames(trail.follow(video.packets()))):
                if isinstance(frame, Gap):
                    yield frame
                    continue
                if frame.after_gap:
                    yield Gap("The file has no frames here.")
                yield Shot(
                    frame, self.start + frame.position, frame.position, time.perf_counter(), trail=trail.checksums
                )
            self.complete = not video.cut_short
            if video.damage:
                self.problems.append(f"{self.path}: {video.damage}. The rest was measured.")


def _counted_duration(path: Path) -> float:
    """Of a raw stream, or a file whose recorder never finished its header."""
    with open_video(path) as video:
        return sum(1 for _ in video.packets()) / video.fps


class Photos(Source):
    """Each photo is a recording of its own, so a folder that has grown can be run again."""

    stills = True

    def __init__(self, camera: Camera, location: Path, paths: list[Path]) -> None:
        super().__init__(camera, str(location))
        self.paths = paths
        self._times: dict[Path, float] = {}
        self._stated = {path: time_taken(path) or time_in_name(path) for path in paths}
        self._earlier: EarlierStart = lambda recording: math.inf
        for path in paths:
            try:
                self._times[path] = self._stated[path] or path.stat().st_mtime
            except OSError as error:
                self.problems.append(f"{path}: {error.strerror}. Check the file.")
        self.recording = str(location.resolve())
        self.frame_count, self.start = len(self._times), min(self._times.values(), default=time.time())
        self.already_read: dict[str, Path] = {}  # by fingerprint, and shared by all the photos of a run

    def keep_times(self, earlier: EarlierStart) -> None:
        self._earlier = earlier

    def read(self, stop: threading.Event) -> Iterator[Shot | Gap]:
        for path, taken in sorted(self._times.items(), key=lambda item: item[1]):
            try:
                size = photo_size(path)
                photo = Still(read_photo(path, Fit(size, ENOUGH_DETAIL).content), size)
            except InputError as error:
                self.problems.append(str(error))
                continue
            recording = pixels_fingerprint(photo.pixels)
            if (first := self.already_read.setdefault(recording, path)) is not path:
                self.problems.append(f"{path} repeats {first}, so it was left out.")
                continue
            taken = self._stated[path] or min(taken, self._earlier(recording))
            yield Shot(photo, taken, 0.0, time.perf_counter(), photo=(str(path.resolve()), recording))
        self.complete = True
