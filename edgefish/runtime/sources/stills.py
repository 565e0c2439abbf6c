"""Photos as a source. They wait for the loop, so nothing is dropped."""

import math
import threading
import time
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path

from edgefish.core.errors import InputError
from edgefish.core.frames import Still
from edgefish.core.geometry import Fit, Size
from edgefish.core.media import moment_of, time_in_name
from edgefish.runtime.settings import Camera
from edgefish.runtime.sources.base import EarlierStart, Gap, Shot, Source
from edgefish.runtime.sources.identity import pixels_fingerprint

ENOUGH_DETAIL = Size(2000, 2000)  # a larger JPEG is decoded reduced, to no less than this
NAMED_REPEATS = 5


class Photos(Source):
    """Each photo is a recording of its own, so a folder that has grown can be run again."""

    stills = True

    def __init__(self, camera: Camera, location: Path, paths: list[Path]) -> None:
        from edgefish.core.photos import time_taken  # a run on video need not wait for the photo decoders

        super().__init__(camera, str(location))
        self.paths = paths
        self._times: dict[Path, float] = {}
        self._stated = {path: stated for path in paths if (stated := time_taken(path) or time_in_name(path))}
        self._earlier: EarlierStart = lambda recording: math.inf
        for path in paths:
            try:
                stated = self._stated.get(path)
                self._times[path] = moment_of(stated, None) if stated else path.stat().st_mtime
            except OSError as error:
                self.problems.append(f"{path}: {error.strerror}. Check the file.")
        self.frame_count, self.start = len(self._times), min(self._times.values(), default=time.time())
        self._locations = {path: str(path.resolve()) for path in self._times}
        self._claimed: dict[str, Path] = {}

    def share(self, claimed: dict[str, Path]) -> None:
        """`claimed` has the first path to each file, and to each fingerprint, among all the photos of a run."""
        self._claimed = claimed
        for path, location in self._locations.items():
            claimed.setdefault(location, path)

    def settle_times(self, earlier: EarlierStart, zone: tzinfo | None) -> None:
        self._earlier = earlier
        self._times |= {path: moment_of(stated, zone) for path, stated in self._stated.items()}

    def read(self, stop: threading.Event) -> Iterator[Shot | Gap]:
        from edgefish.core.photos import photo_size, read_photo

        repeats = []
        for path, taken in sorted(self._times.items(), key=lambda item: item[1]):
            location = self._locations[path]
            if (first := self._claimed.setdefault(location, path)) is path:
                try:
                    size = photo_size(path)
                    photo = Still(read_photo(path, Fit(size, ENOUGH_DETAIL).content), size)
                except InputError as error:
                    self.problems.append(str(error))
                    continue
                first = self._claimed.setdefault(recording := pixels_fingerprint(photo.pixels), path)
            if first is not path:
                repeats.append(f"{path} repeats {first}, so it was left out.")
                continue
            taken = taken if path in self._stated else min(taken, self._earlier(recording))
            yield Shot(photo, taken, 0.0, time.perf_counter(), photo=(location, recording))
        self.problems += repeats[:NAMED_REPEATS]
        if unnamed := len(repeats[NAMED_REPEATS:]):
            self.problems.append(f"{unnamed} more photo(s) in {self.location} are repeats, and were left out.")
        self.complete = True
