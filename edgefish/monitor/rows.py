"""One source's records as SQL statements. They need no result of an earlier one, so a failed commit can be retried."""

import hashlib
import json
import math
import secrets
from dataclasses import replace
from operator import attrgetter

from edgefish.core.records import Coverage, FrameRecord, Passage, SourceClosed, SourceOpened
from edgefish.monitor.history import beginning
from edgefish.monitor.pictures import PictureRanker, pack
from edgefish.monitor.store import Statement

LOTS = 2**52  # exact in JSON and JavaScript too
QUARTER_HOUR = 900  # every time zone's midnight falls on one
LONGEST_LIVE_STRETCH = 300
# Their order is part of the store's format.
FIGURES = (
    *("lesion_area", "body_area", "share_of_body", "share_of_picture"),
    *("lesion_count", "irregularity", "disease", "confidence"),
)


def _insert(table: str, columns: str, verb: str = "INSERT") -> str:
    names = columns.split()
    return f"{verb} INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"


ADD_SOURCE = """INSERT INTO sources (id, device, tank, camera, location, recording, region, model, fingerprint,
    accuracy, synthetic, per_fish, opened, added) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
    max((julianday('now') - 2440587.5) * 86400, coalesce(max(added), 0) + 0.001) FROM sources"""
ADD_FRAME = _insert("frames", "source number frame time position state fish age " + " ".join(FIGURES))
PASSAGE_COLUMNS = (
    "start stop verdict reason views disease share_of_body share_of_picture lesion_count irregularity"
    " confidence doubtful per_view"
)
ADD_PASSAGE = _insert("passages", f"source lot {PASSAGE_COLUMNS}")
ADD_PICTURE = """INSERT INTO pictures (passage, rank, bytes, classes, mask, photo)
    VALUES (last_insert_rowid(), ?, ?, ?, ?, ?)"""
SET_COVERAGE = _insert("coverage", "source number start stop state frames dropped detail", "REPLACE")
SET_PROGRESS = "UPDATE sources SET frames = ?2, records = ?3, trail = ?4 WHERE id = ?1"
_figures = attrgetter(*FIGURES)
_UNMEASURED = (None,) * len(FIGURES)


def printable(text: str) -> str:
    """File names need not be valid Unicode, and SQLite's text must be."""
    return text.encode(errors="replace").decode()


class SourceRows:
    def __init__(self, opened: SourceOpened, ranker: PictureRanker) -> None:
        self.opened = opened
        self.id = secrets.randbelow(2**47)
        self.live = opened.recording is None
        self.records = 0
        self._frames = self._passages = self._stretches = 0
        self._trail = ""
        self._stretch: Coverage | None = None
        self._ranker = ranker

    def opening(self, device: str) -> Statement:
        source = self.opened
        names = map(printable, (device, source.tank, source.camera, source.location))
        model = printable(source.model_name), source.model_fingerprint, json.dumps(source.model_accuracy, default=str)
        flags = source.synthetic_model, source.per_fish
        return ADD_SOURCE, (self.id, *names, source.recording, json.dumps(source.region), *model, *flags, source.time)

    def frame(self, frame: FrameRecord) -> Statement:
        self._frames, self._trail = self._frames + 1, frame.trail
        figures = _figures(frame.measurement) if frame.measurement else _UNMEASURED
        when = frame.index, frame.time, frame.position
        return ADD_FRAME, (self.id, self._frames - 1, *when, frame.state, frame.fish, frame.age, *figures)

    def passage(self, passage: Passage, with_picture: bool) -> list[Statement]:
        self._passages += 1
        views, lot = passage.per_view, self._lot(passage)
        of_picture = None if self.opened.per_fish or not views else views[0].share_of_picture
        per_view = [list(map(_brief, _figures(view))) for view in views]
        row = (
            *(self.id, lot, passage.start, passage.end, passage.verdict, passage.reason, passage.views),
            *(passage.disease, passage.share_of_body, of_picture, passage.lesion_count, passage.irregularity),
            *(passage.confidence, bool(passage.doubtful), json.dumps(per_view, separators=(",", ":"), default=float)),
        )
        statements: list[Statement] = [(ADD_PASSAGE, row)]
        rank = self._ranker.rank(passage, self.opened.recording, lot / LOTS, passage.share_of_body or of_picture or 0)
        if with_picture and passage.evidence and rank is not None:
            classes, mask, photo = pack(passage.evidence)
            statements.append((ADD_PICTURE, (rank, len(mask) + len(photo), classes, mask, photo)))
        return statements

    def coverage(self, new: Coverage) -> Statement:
        """A stretch that continues the last one extends its row."""
        if new.end < new.start or (self.live and new.end - new.start > LONGEST_LIVE_STRETCH):
            new = replace(new, start=new.end)  # the clock was stepped, so its length is unknown
        last = self._stretch
        if (
            last
            and (last.state, last.detail) == (new.state, new.detail)
            and abs(new.start - last.end) < 0.5
            and last.start // QUARTER_HOUR == new.start // QUARTER_HOUR
        ):
            new = replace(new, start=last.start, frames=last.frames + new.frames, dropped=last.dropped + new.dropped)
        else:
            self._stretches += 1
        self._stretch = new
        detail = new.detail and printable(new.detail)
        return SET_COVERAGE, (self.id, self._stretches, new.start, new.end, new.state, new.frames, new.dropped, detail)

    def progress(self) -> Statement:
        return SET_PROGRESS, (self.id, self._frames, self.records, self._trail)

    def closing(self, closed: SourceClosed) -> Statement:
        complete = closed.complete and not self.live
        return "UPDATE sources SET closed = ?, complete = ? WHERE id = ?", (closed.time, complete, self.id)

    def _lot(self, passage: Passage) -> int:
        """A random number that a second run of the same file and model repeats, so that its review still applies."""
        source = self.opened
        origin = beginning(source.recording or "") or self.id, source.region, source.model_fingerprint
        # A photo's fish differ only in where they are, and a fish more or less must not pass an answer on to the next.
        place = passage.seen_at if passage.seen_at and passage.start == passage.end else self._passages
        identity = *origin, place, passage.verdict, passage.views, f"{passage.end - passage.start:.1f}"
        return int.from_bytes(hashlib.sha256(repr(identity).encode()).digest(), "big") % LOTS


def _brief(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value
