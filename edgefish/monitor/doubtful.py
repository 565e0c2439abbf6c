"""Views that the model doubted, as Labelme files to correct and train on."""

import json
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timezone
from functools import cached_property
from itertools import product
from pathlib import Path

from edgefish.core.files import write_atomically
from edgefish.core.geometry import Box, same_part
from edgefish.core.labelme import labelme_document
from edgefish.core.records import Evidence, Passage, Record, SourceOpened
from edgefish.monitor.calendar import local_time
from edgefish.monitor.history import beginning
from edgefish.monitor.pictures import encode

# A live camera waits this long for each view in the folder, so that the cap holds days of variety, not one fish.
SPACING_SECONDS = 10
RECOUNT_SECONDS = 60
SAME_MOMENT = 0.5  # seconds

Sighting = tuple[float, Box]  # a fish's position in a recording, and its box


class Offered:
    """The views of earlier runs. If one came back, it would compete with its own corrections."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._checksums, self._sightings = set[str](), defaultdict[str | None, list[Sighting]](list)
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # a line that a power cut left unfinished
                checksum, recording, seen_at = json.loads(line)
                self._checksums.add(checksum)
                self._sightings[recording] += seen_at

    def has(self, checksum: str, recording: str | None, seen_at: Sequence[Sighting]) -> bool:
        """Another model crops the same fish of a file a little differently."""
        pairs = product(seen_at, self._sightings[recording] if recording else ())
        same_fish = (abs(now - then) < SAME_MOMENT and same_part(box, other) for (now, box), (then, other) in pairs)
        return checksum in self._checksums or any(same_fish)

    def add(self, checksum: str, recording: str | None, seen_at: Sequence[Sighting]) -> None:
        with self._path.open("a") as file:
            file.write(f"\n{json.dumps([checksum, recording, seen_at if recording else []], default=float)}")


class DoubtfulViews:
    """It only ever adds files, since a person may have any of them open. Moving some away makes room."""

    def __init__(self, folder: Path, cap: int) -> None:
        self.folder = folder
        self.saved = 0
        self._cap = cap
        self._sources: dict[str, SourceOpened] = {}
        self._last_saved: dict[str, float] = {}
        self._held, self._counted_at = 0, -math.inf

    @cached_property
    def _offered(self) -> Offered:
        return Offered(self.folder.with_name(f".{self.folder.name}.jsonl"))

    def observe(self, records: Iterable[Record], has_room: bool) -> None:
        for record in records:
            if isinstance(record, SourceOpened):
                self._sources[record.camera] = record
            elif isinstance(record, Passage) and record.doubtful and record.evidence and has_room:
                with suppress(OSError):  # the store reports a full disk, and these are not worth stopping for
                    self._offer(record, record.evidence)

    def _offer(self, passage: Passage, evidence: Evidence) -> None:
        if abs(passage.start - self._counted_at) > RECOUNT_SECONDS:
            self._held, self._counted_at = sum(1 for _ in self.folder.glob("[!.]*.jpg")), passage.start
        waited = abs(passage.start - self._last_saved.get(passage.camera, -math.inf))
        source = self._sources[passage.camera]
        recording = source.recording and beginning(source.recording)
        if self._held >= self._cap or (not recording and waited < SPACING_SECONDS * self._held):
            return
        when = local_time(passage.start, timezone.utc)
        camera = re.sub(r"\W+", "-", passage.camera)[:40]
        checksum = f"{zlib.crc32(evidence.rgb.tobytes()):08x}"
        photo = self.folder / f"{when:%Y%m%dT%H%M%SZ}-{camera}-{checksum}.jpg"
        labels = photo.with_suffix(".json")
        seen_at = [(position, _in_whole_picture(box, source.region)) for position, box in passage.seen_at]
        if self._offered.has(checksum, recording, seen_at) or photo.exists() or labels.exists():
            return
        document = labelme_document(evidence.mask, evidence.classes, photo.name)
        write_atomically(photo, encode(evidence.rgb, quality=95))
        write_atomically(labels, json.dumps(document, ensure_ascii=False))
        self._offered.add(checksum, recording, seen_at)
        self._last_saved[passage.camera] = passage.start
        self._held += 1
        self.saved += 1


def _in_whole_picture(box: Box, region: Box) -> Box:
    left, top, width, height = *region[:2], region[2] - region[0], region[3] - region[1]
    return left + box[0] * width, top + box[1] * height, left + box[2] * width, top + box[3] * height
