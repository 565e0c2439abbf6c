"""One or more stores read as a single history, in which everything counts once."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from edgefish.core.errors import InputError
from edgefish.core.files import validated
from edgefish.monitor.settings import ReportSettings
from edgefish.monitor.store import saved_settings, snapshot


class Source(NamedTuple):
    store: sqlite3.Connection
    id: int
    device: str
    tank: str
    camera: str
    location: str
    recording: str | None
    trail: str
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

    @property
    def content(self) -> str:
        """That of a video which holds this one begins with it."""
        return f"{beginning(self.recording or '') or self.id}:{self.trail}"


class History(NamedTuple):
    stores: list[sqlite3.Connection]
    sources: list[Source]
    settings: ReportSettings


def beginning(recording: str) -> str:
    """The part of a recording's identity that stays the same while a recorder adds to its file."""
    return recording.partition("-")[0]


def read_sources(store: sqlite3.Connection, recording: str | None = None) -> list[Source]:
    """All of them, or those that begin as `recording` does."""
    query, values = f"SELECT {', '.join(Source._fields[1:])} FROM sources", []
    if recording:  # "." is the character after "-"
        query, values = f"{query} WHERE recording >= ?1 AND recording < ?1 || '.'", [beginning(recording)]
    return [Source(store, *row) for row in store.execute(query, values)]


def counted(sources: Iterable[Source]) -> list[Source]:
    """One source for each recording or copy: the latest that was read to its end, or else the one that got furthest.

    A video is left out if a longer one holds it.
    """
    ranked = sorted(sources, key=lambda one: (one.complete, 0 if one.complete else one.frames, one.added, one.records))
    best = {source.recording or source.id: source for source in ranked}
    in_order = sorted(best.values(), key=lambda one: (one.content, one.frames, one.added))
    held = {one.id for one, following in pairwise(in_order) if following.content.startswith(one.content)}
    return sorted((one for one in in_order if one.id not in held), key=lambda source: source.added)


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
        yield History(stores, counted(sources), validated(ReportSettings, values | {"stock": stock}, folders[0]))
