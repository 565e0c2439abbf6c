"""How each camera spent the report's days."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import Any

from edgefish.monitor.calendar import day_of, span_of
from edgefish.monitor.history import Source
from edgefish.monitor.report.duties import Service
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
    last: float = 0
    service: Service = field(default_factory=Service)
    remark: tuple[float, str] = (0, "")  # the latest outage's cause, or damage in a file

    @classmethod
    def together(cls, cameras: Collection["CameraTime"], name: str = "") -> "CameraTime":
        devices = ", ".join(dict.fromkeys(camera.device for camera in cameras))
        whole = cls(devices, name, live=False)
        for camera in cameras:
            for day, seconds in camera.days.items():
                whole.days[day].update(seconds)
            whole.frames, whole.dropped = whole.frames + camera.frames, whole.dropped + camera.dropped
        return whole

    def read(self, source: Source, span: tuple[float, float], zone: tzinfo | None) -> None:
        if self.live:
            self.service.add(source)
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
            due = sum(max(0, min(stop, end, until) - max(start, since)) for since, until in self.service.duties)
            if (silence := due - sum(self.days[day].values())) > 1:
                self.days[day][NOT_RUNNING] += round(silence)

    @property
    def seconds(self) -> Counter[str]:
        return sum(self.days.values(), Counter())

    def as_json(self) -> dict[str, Any]:
        about = {"device": self.device, "camera": self.name, "live": self.live, "seconds": dict(self.seconds)}
        return about | {"frames": self.frames, "dropped": self.dropped}
