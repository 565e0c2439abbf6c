"""Video files. They wait for the loop, so nothing is dropped."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from pathlib import Path

from edgefish.core.errors import InputError
from edgefish.core.files import fingerprint
from edgefish.core.geometry import same_part
from edgefish.core.media import moment_of, time_in_name
from edgefish.core.parallel import WORKERS
from edgefish.core.video import open_video
from edgefish.runtime.settings import Camera
from edgefish.runtime.sources.base import EarlierStart, Gap, Shot, Source, intact_or_gaps
from edgefish.runtime.sources.identity import Trail, opening


class VideoFile(Source):
    def __init__(self, camera: Camera, path: Path) -> None:
        super().__init__(camera, str(path.resolve()))
        self.path = path
        with open_video(path) as video:
            if not next(video.frames(), None):
                raise InputError(f"{path} has no frame that can be decoded. Copy or export it again.")
            self.frame_count, self.fps = video.frame_count, video.fps
            self._stated = video.created or time_in_name(path)
            self.start = moment_of(self._stated, None) if self._stated else _start_by_last_change(path, video.duration)
            self.opening = opening(video)
            self.recording = self.opening + fingerprint(path)

    def settle_times(self, earlier: EarlierStart, zone: tzinfo | None) -> None:
        self.start = moment_of(self._stated, zone) if self._stated else min(self.start, earlier(str(self.recording)))

    def stand_for(self, copy: "VideoFile") -> None:
        """The copy, which is left out, may know better when it was filmed."""
        self._stated = self._stated or copy._stated
        self.settle_times(lambda recording: copy.start, None)
        self.problems += [*copy.problems, f"{copy.location} repeats {self.location}, so it was left out."]

    def extent(self) -> tuple[int, str]:
        """How many pictures it has, and their trail. It takes reading the whole file."""
        trail = Trail()
        with open_video(self.path) as video:
            return sum(1 for _ in trail.follow(video.packets())), trail.checksums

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


def leave_out_repeats(videos: Iterable[VideoFile]) -> set[VideoFile]:
    """Those that are a copy of another in any container, or only its beginning. That one then stands for them."""
    alike, repeats = defaultdict[object, list[VideoFile]](list), set[VideoFile]()
    for video in videos:
        alike[video.opening or video.recording].append(video)
    for group in alike.values():
        files = {video.recording: video for video in group}
        extents = {recording: video.extent() if len(files) > 1 else (0, "") for recording, video in files.items()}
        trails, kept = {video: extents[video.recording][1] for video in group}, list[VideoFile]()
        for video in sorted(group, key=lambda video: -extents[video.recording][0]):
            holders = (each for each in kept if trails[each].startswith(trails[video]))
            if holder := next((each for each in holders if same_part(each.camera.region, video.camera.region)), None):
                holder.stand_for(video)
                repeats.add(video)
            else:
                kept.append(video)
    return repeats


def _start_by_last_change(path: Path, duration: float | None) -> float:
    if not duration:  # a raw stream, or a file whose recorder never finished its header
        with open_video(path) as video:
            duration = sum(1 for _ in video.packets()) / video.fps
    return path.stat().st_mtime - duration
