"""How each camera spent the report's days."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import Any

from edgefish.core.media import CLOCK_WAS_SET
from edgefish.monitor.calendar import day_of, span_of
from edgefish.monitor.history import Source
from edgefish.monitor.rows import QUARTER_HOUR

NOT_RUNNING = "not running"
HANDOVER = 3600  # seconds for which a camera and the one that replaces it may both run


@dataclass(eq=False)
class CameraTime:
    tank: str
    device: str
    name: str
    live: bool
    days: defaultdict[date, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # seconds by state
    frames: int = 0
    dropped: int = 0
    last: float = 0
    runs: list[tuple[float, float]] = field(default_factory=list)  # even outside the report's days
    duties: list[tuple[float, float]] = field(default_factory=list)  # when it should have been running
    remark: tuple[float, str] = (0, "")  # the latest outage's cause, or damage in a file

    def read(self, source: Source, span: tuple[float, float], zone: tzinfo | None) -> None:
        ending = "SELECT stop FROM coverage WHERE source = ? ORDER BY number DESC LIMIT 1"
        if self.live and (heard := source.store.execute(ending, (source.id,)).fetchone()):
            self.runs.append((source.first_record(), heard[0]))
        where, key = "FROM coverage WHERE source = ? AND start >= ? AND start < ?", source.within(span)
        for start, stop, state, seconds, frames, dropped in source.store.execute(
            f"""SELECT min(start), max(stop), state, total(stop - start), sum(frames), sum(dropped) {where}
            GROUP BY CAST(start / {QUARTER_HOUR} AS INTEGER), state""",
            key,
        ):
            self.days[day_of(start, zone)][state] += seconds
            self.frames += frames
            self.dropped += dropped
            self.last = max(self.last, stop)
        query = f"SELECT start, detail {where} AND detail IS NOT NULL ORDER BY number DESC LIMIT 1"
        self.remark = max([self.remark, *source.store.execute(query, key)])

    def add_silence(self, days: list[date], end: float, zone: tzinfo | None) -> None:
        """A live camera's time with no record at all, as when the device was off, is not seen either."""
        for day in days if self.live else ():
            start, stop = span_of(day, 1, zone)
            due = sum(max(0, min(stop, end, until) - max(start, since)) for since, until in self.duties)
            if (silence := due - sum(self.days[day].values())) > 1:
                self.days[day][NOT_RUNNING] += round(silence)

    def heard_until(self, moment: float) -> float:
        """The end of the runs that had begun by then."""
        return max(stop for start, stop in self.runs if start <= moment)

    def runs_at(self, moment: float) -> bool:
        return any(start <= moment < stop for start, stop in self.runs)

    @property
    def seconds(self) -> Counter[str]:
        return sum(self.days.values(), Counter())

    def as_json(self) -> dict[str, Any]:
        about = {"device": self.device, "camera": self.name, "live": self.live, "seconds": dict(self.seconds)}
        return about | {"frames": self.frames, "dropped": self.dropped}


def assign_duties(cameras: Iterable[CameraTime]) -> None:
    """A live camera should run from its first record until another takes its place, and again once it returns."""
    starts = []
    for camera in cameras:
        camera.runs = [run for run in camera.runs if run[0] >= CLOCK_WAS_SET] or camera.runs
        starts += [(start, camera) for start, _ in camera.runs]
    on_duty: dict[CameraTime, float] = {}
    for start, new in sorted(starts, key=lambda pair: pair[0]):
        if new in on_duty:
            continue
        if relieved := [old for old in on_duty if _takes_the_place(new, old, start)]:
            old = max(relieved, key=lambda old: old.heard_until(start))
            old.duties.append((on_duty.pop(old), max(start, old.heard_until(start))))
        on_duty[new] = start
    for camera, since in on_duty.items():
        camera.duties.append((since, math.inf))


def _takes_the_place(new: CameraTime, old: CameraTime, moment: float) -> bool:
    """As a new name or device in its tank does, or a new tank for the same camera."""
    if old.tank != new.tank and (old.device, old.name) != (new.device, new.name):
        return False
    back = min((start for start, _ in old.runs if start > moment), default=math.inf)
    # A spare leaves when the original is back. One that stays beside it was added during an outage.
    return _follows(new, old, moment) and (math.isinf(back) or _follows(old, new, back))


def _follows(new: CameraTime, old: CameraTime, moment: float) -> bool:
    heard = old.heard_until(moment)
    return heard <= moment or (heard < moment + HANDOVER and new.runs_at(heard + HANDOVER))
