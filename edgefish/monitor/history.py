"""One or more stores read as a single history, in which everything counts once."""

import json
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from edgefish.core.errors import InputError
from edgefish.core.files import validated
from edgefish.core.geometry import same_part
from edgefish.core.media import CLOCK_WAS_SET
from edgefish.monitor.calendar import DAY
from edgefish.monitor.settings import ReportSettings
from edgefish.monitor.store import explained, open_store, saved_settings, snapshot

SIZE = "coalesce(share_of_body, share_of_picture, 0)"  # of a passage's lesions, in SQL


class Source(NamedTuple):
    store: sqlite3.Connection
    id: int
    device: str
    tank: str
    camera: str
    location: str
    recording: str | None
    trail: str
    region: str
    model: str
    fingerprint: str
    accuracy: str
    synthetic: bool
    per_fish: bool
    opened: float
    added: float
    closed: float | None
    complete: bool
    frames: int
    records: int
    since: float = -math.inf  # the time that this copy of it answers for
    until: float = math.inf

    def within(self, span: tuple[float, float]) -> tuple[int, float, float]:
        """The values of a query by source and time."""
        return self.id, max(span[0], self.since), min(span[1], self.until)

    @property
    def origin(self) -> str:
        return beginning(self.recording or "") or str(self.id)

    def first_record(self) -> float:
        """The earliest time that is still stored, by a clock that was set if there is one. Infinite if none is."""
        query = "SELECT coalesce(min(start) FILTER (WHERE start >= ?), min(start), ?) FROM coverage WHERE source = ?"
        return self.store.execute(query, (CLOCK_WAS_SET, math.inf, self.id)).fetchone()[0]

    def watches_as(self, other: "Source") -> bool:
        return self.region == other.region or same_part(json.loads(self.region), json.loads(other.region))


class History(NamedTuple):
    stores: list[sqlite3.Connection]
    sources: list[Source]
    settings: ReportSettings


def beginning(recording: str) -> str:
    """The part of a recording's identity that stays the same while a recorder adds to its file."""
    return recording.partition("-")[0]


def read_sources(store: sqlite3.Connection, recording: str | None = None) -> list[Source]:
    """All of them, or those that begin as `recording` does."""
    query, values = f"SELECT {', '.join(Source._fields[1:-2])} FROM sources", []
    if recording:  # "." is the character after "-"
        query, values = f"{query} WHERE recording >= ?1 AND recording < ?1 || '.'", [beginning(recording)]
    return [Source(store, *row) for row in store.execute(query, values)]


class FileRun(NamedTuple):
    beginning: str
    opened: float
    tank: str


def file_runs(folder: Path) -> list[FileRun]:
    """Those that the folder holds, the latest last."""
    with explained(folder), closing(open_store(folder)) as store:
        rows = store.execute("SELECT recording, opened, tank FROM sources WHERE recording IS NOT NULL ORDER BY added")
        return [FileRun(beginning(recording), opened, tank) for recording, opened, tank in rows]


def counted(sources: Iterable[Source]) -> list[Source]:
    """One source for each recording or copy: the latest that was read to its end, or else the one that got furthest.

    A video is left out if a longer one holds it. Separate regions of a recording each count.
    """
    ranked = sorted(sources, key=lambda one: (math.inf if one.complete else len(one.trail), one.added, one.records))
    best = _last_of_each(ranked, lambda one: one.recording or str(one.id), lambda one, later: True)
    in_order = sorted(best, key=lambda one: (one.trail, one.frames, one.added))
    longest = _last_of_each(in_order, lambda one: one.origin, lambda one, later: later.trail.startswith(one.trail))
    return sorted(longest, key=lambda source: source.added)


def _last_of_each(
    sources: Sequence[Source], group: Callable[[Source], str], replaces: Callable[[Source, Source], bool]
) -> list[Source]:
    kept = defaultdict[str, list[Source]](list)
    for source in reversed(sources):
        rivals = kept[group(source)]
        if not any(replaces(source, later) and later.watches_as(source) for later in rivals):
            rivals.append(source)
    return list(chain.from_iterable(kept.values()))


def with_archives(chosen: Iterable[Source], copies: Iterable[Source]) -> Iterator[Source]:
    """The days that `history_days` has cut from a live source come from earlier snapshots, if there are any."""
    older = defaultdict[int, list[Source]](list)
    for copy in sorted(copies, key=lambda one: -one.records):
        if copy.recording is None:
            older[copy.id].append(copy)
    for source in chosen:
        for copy in [other for other in older[source.id] if other is not source]:
            if _first_day(copy) < (cut := _first_day(source)):
                yield source._replace(since=cut)
                source = copy._replace(until=cut)
        yield source


def _first_day(source: Source) -> float:
    return start // DAY * DAY if math.isfinite(start := source.first_record()) else start


@contextmanager
def open_history(folders: Sequence[Path], given_stock: Mapping[str, int] = {}) -> Iterator[History]:
    """The first folder that has a setting decides it. `given_stock` comes before all, and its "" is every tank."""
    with ExitStack() as stack:
        stores, sources = [], []
        values: dict[str, object] = {}
        stock: dict[str, int] = {}
        for folder in folders:
            stores.append(store := stack.enter_context(snapshot(folder)))
            sources += read_sources(store)
            saved = saved_settings(store)
            values = {key: saved[key] for key in ReportSettings.model_fields if saved.get(key)} | values
            stock = saved.get("stock", {}) | stock
        tanks = sorted({source.tank for source in sources})
        if unknown := set(given_stock) - {"", *tanks}:
            raise InputError(f"--stock: no tank is called '{min(unknown)}'. Use one of: {', '.join(tanks)}.")
        stock |= {tank: count for tank in tanks if (count := given_stock.get(tank, given_stock.get("")))}
        settings = validated(ReportSettings, values | {"stock": stock}, folders[0])
        yield History(stores, list(with_archives(counted(sources), sources)), settings)


def by_number(name: str) -> tuple[str, str]:
    """A key that sorts Tank 2 before Tank 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name), name
