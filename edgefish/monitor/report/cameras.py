"""How each camera spent the report's days."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import Any

from edgefish.monitor.calendar import day_of, span_of
from edgefish.monitor.history import Source
from edgefish.monitor.rows import QUARTER_HOUR

NOT_RUNNING = "not running"


@dataclass
class CameraTime:
    device: str
    name: str
    live: bool
    days: defaultdict[date, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # seconds by state
    frames: int = 0
    dropped: int = 0
    first: float = math.inf  # when it was first heard of, even before the report's days
    last: float = 0
    heard: float = 0  # last, even outside the report's days
    replaced: float = math.inf
    remark: tuple[float, str] = (0, "")  # the latest outage's cause, or damage in a file

    def read(self, source: Source, span: tuple[float, float], zone: tzinfo | None) -> None:
        ending = "SELECT stop FROM coverage WHERE source = ? ORDER BY number DESC LIMIT 1"
        self.heard = max(self.heard, *source.store.execute(ending, (source.id,)).fetchone() or (), source.opened)
        self.first = min(self.first, source.opened)
        where, key = "FROM coverage WHERE source = ? AND start >= ? AND start < ?", source.within(span)
        for start, stop, state, seconds, frames, dropped in source.store.execute(
            f"""SELECT min(start), max(stop), state, total(stop - start), sum(frames), sum(dropped) {where}
            GROUP BY CAST(start / {QUARTER_HOUR} AS INTEGER), state""",
            key,
        ):
            self.days[day_of(start, zone)][state] += seconds
            self.frames += frames
            self.dropped += dropped
            self.first, self.last = min(self.first, start), max(self.last, stop)
        query = f"SELECT start, detail {where} AND detail IS NOT NULL ORDER BY number DESC LIMIT 1"
        self.remark = max([self.remark, *source.store.execute(query, key)])

    def add_silence(self, days: list[date], end: float, zone: tzinfo | None) -> None:
        """A live camera's time with no record at all, as when the device was off, is not seen either."""
        for day in days if self.live else ():
            start, stop = span_of(day, 1, zone)
            silence = min(stop, end, self.replaced) - max(start, self.first) - sum(self.days[day].values())
            if silence > 1:
                self.days[day][NOT_RUNNING] += round(silence)

    @property
    def seconds(self) -> Counter[str]:
        return sum(self.days.values(), Counter())

    def as_json(self) -> dict[str, Any]:
        about = {"device": self.device, "camera": self.name, "live": self.live, "seconds": dict(self.seconds)}
        return about | {"frames": self.frames, "dropped": self.dropped}


def mark_replaced(in_tank: Iterable[CameraTime]) -> None:
    """Each live camera that is new to a tank takes the place of one that has ended, as after a change of name."""
    cameras = sorted((camera for camera in in_tank if camera.live), key=lambda camera: camera.first)
    for index, new in enumerate(cameras):
        if ended := [old for old in cameras[:index] if old.heard <= new.first and math.isinf(old.replaced)]:
            max(ended, key=lambda old: old.heard).replaced = new.first
