"""What leaves the store. Limits count rows, bytes and recorded days, so a stepped clock deletes nothing."""

import sqlite3
from collections import Counter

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
    if limits.history_days is None:
        return
    oldest_day = store.execute(
        """SELECT DISTINCT CAST(start / ? AS INTEGER) FROM coverage JOIN sources ON id = source
        WHERE recording IS NULL AND tank = ? ORDER BY 1 DESC LIMIT 1 OFFSET ?""",
        (DAY, tank, limits.history_days),
    ).fetchone()
    for source, _, _ in live if oldest_day else ():
        before = source, oldest_day[0] * DAY
        store.execute("DELETE FROM coverage WHERE source = ? AND start < ?", before)
        store.execute(
            "DELETE FROM passages WHERE id IN (SELECT id FROM passages WHERE source = ? AND start < ? LIMIT ?)",
            (*before, MOST_AT_ONCE),
        )
