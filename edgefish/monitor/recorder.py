"""Records into the store, in batches that are committed whole or kept for another try."""

import json
import logging
import shutil
import sqlite3
import time
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from operator import itemgetter, methodcaller
from pathlib import Path

import numpy as np

from edgefish.core.outputs import STORE_NAME
from edgefish.core.records import Coverage, FrameRecord, Passage, Record, SourceOpened
from edgefish.monitor.pictures import PictureRanker, files_passages
from edgefish.monitor.retention import drop_replaced, trim_live, trim_pictures
from edgefish.monitor.rows import ADD_FRAME, ADD_PASSAGE, ADD_PICTURE, SET_COVERAGE, SET_PROGRESS, SourceRows, printable
from edgefish.monitor.settings import MonitorSettings, ReportSettings
from edgefish.monitor.store import Statement, open_store, saved_settings, transaction

log = logging.getLogger(__name__)
MOST_HELD = 20_000  # statements that wait in memory for a full disk
TRIM_SECONDS = 60
DELETING_LIMITS = {"frames_per_camera", "pictures_mb"}  # their defaults must not undo what a site file has kept

for _scalar in (np.float32, np.int32, np.int64, np.bool_):  # sqlite3 would silently store their bytes
    sqlite3.register_adapter(_scalar, methodcaller("item"))


class Recorder:
    """Used by one thread at a time."""

    def __init__(self, folder: Path, settings: MonitorSettings) -> None:
        self.store = open_store(folder)
        self.problem: str | None = None  # why the last commit failed
        self.lost = 0  # passages and stretches that could not be held any longer
        self.has_room = True  # for pictures
        self.recordings: set[str] = set()  # the files of this run
        self.watched_live = False
        self._folder = folder
        self._sources: dict[str, SourceRows] = {}
        self._file_rankers: dict[str, PictureRanker] = {}  # by tank
        self._finished: set[str] = set()
        self._next_trim = 0.0
        newest = self.store.execute("SELECT rank FROM pictures ORDER BY passage DESC LIMIT 1").fetchone()
        self._last_rank: float = newest[0] if newest else 0
        # A run with no site file leaves the folder's settings as they are.
        given = settings.model_dump(include=settings.model_fields_set & set(ReportSettings.model_fields))
        saved = saved_settings(self.store)
        if "stock" in given:
            given["stock"] = saved.get("stock", {}) | given["stock"]
        standing = {key: value for key, value in (saved | given).items() if key in ReportSettings.model_fields}
        self.settings = settings.model_copy(update=standing)
        highest = {key: max(saved.get(key, 0), getattr(settings.retention, key)) for key in DELETING_LIMITS}
        own = DELETING_LIMITS & settings.retention.model_fields_set
        given |= {key: highest[key] for key in own}
        self._limits = settings.retention.model_copy(update={key: highest[key] for key in DELETING_LIMITS - own})
        self._waiting: list[Statement] = [
            ("REPLACE INTO settings (key, value) VALUES (?, ?)", (key, json.dumps(value)))
            for key, value in given.items()
        ]

    def add(self, records: Iterable[Record]) -> None:
        self.has_room = shutil.disk_usage(self._folder).free >= self._limits.min_free_mb * 1e6
        with_pictures = self.has_room and not self.problem and self._limits.pictures_mb > 0
        touched = set()
        for record in records:
            if isinstance(record, SourceOpened):
                self._sources[record.camera] = rows = SourceRows(record, self._ranker_for(record))
                self._waiting.append(rows.opening(self.settings.device))
                if record.recording:
                    self.recordings.add(record.recording)
                self.watched_live |= rows.live
                continue
            touched.add(rows := self._sources[record.camera])
            rows.records += 1
            if isinstance(record, FrameRecord):
                self._waiting.append(rows.frame(record))
            elif isinstance(record, Passage):
                self._waiting += rows.passage(record, with_pictures)
            elif isinstance(record, Coverage):
                self._waiting.append(rows.coverage(record))
            else:
                self._waiting.append(rows.closing(record))
                if rows.opened.recording:
                    self._finished.add(rows.opened.recording)
        self._waiting += [rows.progress() for rows in touched]

    def commit(self, *, last: bool = False) -> None:
        """A failure sets `problem` and keeps what matters for the next commit."""
        try:
            if self._waiting:
                self._write()
            if last or time.monotonic() >= self._next_trim:
                self._next_trim = time.monotonic() + TRIM_SECONDS
                with transaction(self.store):
                    for tank in {printable(rows.opened.tank) for rows in self._sources.values() if rows.live}:
                        trim_live(self.store, tank, self._limits)
        except sqlite3.OperationalError as error:
            if not self.problem and self.watched_live:
                log.error("%s: %s. Passages wait in memory until it can be written.", self._folder / STORE_NAME, error)
            self.problem = str(error)
            self._shed()

    def _ranker_for(self, source: SourceOpened) -> PictureRanker:
        """With a day's quota each, a recorder's short clips would push last week's pictures out."""
        if source.recording is None:
            return PictureRanker(self._last_rank)
        stored = partial(files_passages, self.store, printable(source.tank))
        return self._file_rankers.setdefault(source.tank, PictureRanker(self._last_rank, stored))

    def _write(self) -> None:
        with transaction(self.store):
            for sql, statements in groupby(self._waiting, itemgetter(0)):
                self.store.executemany(sql, map(itemgetter(1), statements))
            for recording in self._finished:
                drop_replaced(self.store, recording)
            if any(sql is ADD_PICTURE for sql, _ in self._waiting):
                trim_pictures(self.store, self._limits.pictures_mb)
        self._waiting, self._finished, self.problem = [], set(), None

    def _shed(self) -> None:
        """Keep memory flat while nothing can be written: pictures and frames go, and in the end the oldest passages."""
        if not self.watched_live:
            return
        latest: dict[object, Statement] = {}
        for index, (sql, row) in enumerate(self._waiting):
            if sql is SET_COVERAGE or sql is SET_PROGRESS:  # a later version of the row replaces the earlier
                latest[row[:2] if sql is SET_COVERAGE else row[:1]] = sql, row
            elif sql is not ADD_FRAME and sql is not ADD_PICTURE:
                latest[index] = sql, row
        excess = [key for key, (sql, _) in latest.items() if sql is ADD_PASSAGE or sql is SET_COVERAGE][:-MOST_HELD]
        for key in excess:
            del latest[key]
        self.lost += len(excess)
        self._waiting = list(latest.values())
