"""What leaves the store. Limits count rows, bytes and recorded days, so a stepped clock deletes nothing."""

import math
import sqlite3
from collections import Counter

from edgefish.core.media import CLOCK_WAS_SET
from edgefish.monitor.calendar import DAY
from edgefish.monitor.history import counted, read_sources
from edgefish.monitor.settings import Retention

MOST_AT_ONCE = 50_000  # lowering a limit must not hold up the loop's commits


def drop_replaced(store: sqlite3.Connection, recording: str) -> None:
    """Delete the finished runs of a file that a better one replaces."""
    runs = read_sources(store, recording)
    best = counted(runs)
    replaced = [(run.id,) for run in runs if run not in best and run.closed is not None]
    store.executemany("DELETE FROM sources WHERE id = ?", replaced)


def trim_pictures(store: sqlite3.Connection, megabytes: float) -> None:
    excess = store.execute("SELECT total(bytes) FROM pictures").fetchone()[0] - megabytes * 1e6
    if excess <= 0:
        return
    for passage, size in store.execute("SELECT passage, bytes FROM pictures ORDER BY rank LIMIT 5000").fetchall():
        store.execute("DELETE FROM pictures WHERE passage = ?", (passage,))
        excess -= size
        if excess <= 0:
            break


def trim_live(store: sqlite3.Connection, tank: str, limits: Retention) -> None:
    live = store.execute(
        "SELECT id, camera, frames FROM sources WHERE recording IS NULL AND tank = ? ORDER BY added DESC", (tank,)
    ).fetchall()
    newer: Counter[str] = Counter()
    for source, camera, frames in live:
        newer[camera] += frames
        store.execute(
            """DELETE FROM frames WHERE source = ?1
            AND number < min(?2, (SELECT min(number) FROM frames WHERE source = ?1) + ?3)""",
            (source, newer[camera] - limits.frames_per_camera, MOST_AT_ONCE),
        )
    if limits.history_days is not None:
        # Counted together, the days of a clock that is not set would be the first to go.
        for era in ((-math.inf, CLOCK_WAS_SET), (CLOCK_WAS_SET, math.inf)):
            _trim_days(store, tank, [source for source, _, _ in live], era, limits.history_days)


def _trim_days(store: sqlite3.Connection, tank: str, sources: list[int], era: tuple[float, float], days: int) -> None:
    oldest_day = store.execute(
        """SELECT DISTINCT CAST(start / ? AS INTEGER) FROM coverage JOIN sources ON id = source
        WHERE recording IS NULL AND tank = ? AND start >= ? AND start < ? ORDER BY 1 DESC LIMIT 1 OFFSET ?""",
        (DAY, tank, *era, days),
    ).fetchone()
    where = "WHERE source = ? AND start >= ? AND start < ?"
    for source in sources if oldest_day else ():
        before = source, era[0], oldest_day[0] * DAY
        store.execute(f"DELETE FROM coverage {where}", before)
        store.execute(
            f"DELETE FROM passages WHERE id IN (SELECT id FROM passages {where} LIMIT ?)", (*before, MOST_AT_ONCE)
        )
