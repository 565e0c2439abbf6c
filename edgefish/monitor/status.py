"""How the cameras and the store are doing now: for the live page, /healthz, /metrics and MQTT."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from edgefish.core.model_file import uses_starter
from edgefish.core.records import VERDICTS, Coverage, FrameRecord, Passage, Record, SourceOpened, unit

AGE_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, float("inf"))
STALLED_SECONDS = 30


@dataclass
class Camera:
    source: SourceOpened
    state: str = "starting"
    detail: str | None = None
    fps: float = 0
    fish: int = 0
    frames: int = 0
    dropped: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    ages: list[int] = field(default_factory=lambda: [0] * len(AGE_BUCKETS))
    total_age: float = 0


class Status:
    """One thread observes; any may read."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.cameras: dict[str, Camera] = {}
        self.store_problem: str | None = None
        self.has_room = True
        self.lost = 0
        self.unsent: dict[str, int] = {}  # alerts that wait, by channel
        self.unstored_alert: str | None = None  # the latest about the store, which cannot hold it
        self._heard = time.monotonic()

    def observe(self, records: Iterable[Record]) -> None:
        for record in records:
            self._heard = time.monotonic()
            if isinstance(record, SourceOpened):
                camera = self.cameras.setdefault(record.camera, Camera(record))
                camera.source, camera.state = record, "starting"
                continue
            camera = self.cameras[record.camera]
            if isinstance(record, FrameRecord):
                camera.state, camera.fish = record.state, record.fish
                camera.frames += 1
                camera.ages[bisect_left(AGE_BUCKETS, record.age)] += 1
                camera.total_age += record.age
            elif isinstance(record, Passage):
                camera.verdicts[record.verdict] += 1
            elif isinstance(record, Coverage):
                camera.dropped += record.dropped
                if not record.frames or record.state == camera.state:  # otherwise a newer frame has had its say
                    camera.state, camera.detail = record.state, record.detail
                    camera.fps = record.frames / max(record.end - record.start, 0.1)
            else:
                camera.state, camera.fps = "finished", 0

    @property
    def live_tanks(self) -> set[str]:
        return {camera.source.tank for camera in list(self.cameras.values()) if camera.source.recording is None}

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._heard > STALLED_SECONDS

    def problems(self) -> tuple[list[str], list[str]]:
        """Those that stop the recording, and those that limit it."""
        failures = {
            "The camera loop has stopped sending results.": self.stalled,
            f"The store cannot be written: {self.store_problem}.": self.store_problem,
        }
        limits = {
            "The disk is nearly full, so no pictures are saved.": not self.has_room,
            **{f"Alerts waiting to be sent by {name}: {count}.": count for name, count in list(self.unsent.items())},
            **{
                f"{name} is {camera.state}.": camera.state not in ("ok", "starting", "finished")
                for name, camera in list(self.cameras.items())
            },
        }
        return list(filter(failures.get, failures)), list(filter(limits.get, limits))

    def as_json(self) -> dict[str, Any]:
        failures, limits = self.problems()
        return {
            "device": self.device,
            "status": "failing" if failures else "degraded" if limits else "ok",
            "problems": failures + limits,
            "cameras": [
                {
                    "camera": name,
                    "tank": camera.source.tank,
                    "model": camera.source.model_name,
                    "synthetic_model": camera.source.synthetic_model,
                    "starter_model": uses_starter(camera.source.model_name),
                    "unit": unit(camera.source.per_fish),
                    "state": camera.state,
                    "detail": camera.detail,
                    "fps": round(camera.fps, 1),
                    "fish": camera.fish if camera.state == "ok" else None,
                    "frames": camera.frames,
                    "dropped": camera.dropped,
                    "passages": {verdict: camera.verdicts[verdict] for verdict in VERDICTS},
                }
                for name, camera in list(self.cameras.items())
            ],
        }
