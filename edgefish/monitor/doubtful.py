"""Views that the model doubted, as Labelme files to correct and train on."""

import json
import math
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import timezone
from functools import cached_property
from pathlib import Path

from edgefish.core.files import write_atomically
from edgefish.core.labelme import labelme_document
from edgefish.core.records import Evidence, Passage, Record, SourceOpened
from edgefish.monitor.calendar import local_time
from edgefish.monitor.pictures import encode

# A live camera waits this long for each view in the folder, so that the cap holds days of variety, not one fish.
SPACING_SECONDS = 10
RECOUNT_SECONDS = 60


class DoubtfulViews:
    """It only ever adds files, since a person may have any of them open. Moving some away makes room."""

    def __init__(self, folder: Path, cap: int) -> None:
        self.folder = folder
        self.saved = 0
        self._cap, self._list = cap, folder.with_name(f".{folder.name}.txt")
        self._live: dict[str, bool] = {}
        self._last_saved: dict[str, float] = {}
        self._held, self._counted_at = 0, -math.inf

    @cached_property
    def _offered(self) -> set[str]:
        """The checksums of earlier runs' views. If one came back, it would compete with its own corrections."""
        stems = self._list.read_text("utf-8", "replace").splitlines() if self._list.exists() else ()
        return {stem.rpartition("-")[2] for stem in stems}

    def observe(self, records: Iterable[Record], has_room: bool) -> None:
        for record in records:
            if isinstance(record, SourceOpened):
                self._live[record.camera] = record.recording is None
            elif isinstance(record, Passage) and record.doubtful and record.evidence and has_room:
                with suppress(OSError):  # the store reports a full disk, and these are not worth stopping for
                    self._offer(record, record.evidence)

    def _offer(self, passage: Passage, evidence: Evidence) -> None:
        if abs(passage.start - self._counted_at) > RECOUNT_SECONDS:
            self._held, self._counted_at = sum(1 for _ in self.folder.glob("[!.]*.jpg")), passage.start
        waited = abs(passage.start - self._last_saved.get(passage.camera, -math.inf))
        if self._held >= self._cap or (self._live[passage.camera] and waited < SPACING_SECONDS * self._held):
            return
        when = local_time(passage.start, timezone.utc)
        camera = re.sub(r"\W+", "-", passage.camera)[:40]
        checksum = f"{zlib.crc32(evidence.rgb.tobytes()):08x}"
        photo = self.folder / f"{when:%Y%m%dT%H%M%SZ}-{camera}-{checksum}.jpg"
        labels = photo.with_suffix(".json")
        if checksum in self._offered or photo.exists() or labels.exists():
            return
        document = labelme_document(evidence.mask, evidence.classes, photo.name)
        write_atomically(photo, encode(evidence.rgb, quality=95))
        write_atomically(labels, json.dumps(document, ensure_ascii=False))
        with self._list.open("a", encoding="utf-8") as file:
            file.write(f"{photo.stem}\n")
        self._last_saved[passage.camera] = passage.start
        self._held += 1
        self.saved += 1
