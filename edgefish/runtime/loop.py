"""The camera loop. The caller's thread puts results in order, follows the fish and writes every record."""

import ctypes
import hashlib
import logging
import math
import queue
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import cv2

from edgefish.core.errors import InputError
from edgefish.core.model import Model
from edgefish.core.parallel import Progress, no_progress
from edgefish.core.records import VERDICTS, FrameRecord, Passage, Record, Sink, SourceOpened, Viewer
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.sources.base import Source
from edgefish.runtime.timing import Timings
from edgefish.runtime.watch import Watch
from edgefish.runtime.workers import Workers

log = logging.getLogger(__name__)
TICK = 0.2  # seconds
TRIM = 5.0
GRACE = 5.0  # for the inspections that are waiting when the run is stopped


@dataclass(frozen=True)
class Summary:
    frames: int
    dropped: int
    fps: float  # from the first frame read to the last result stored
    seconds: float
    first_result_at: float | None  # by time.time(): when the first frame's record was handed to the store
    passages: int
    verdicts: dict[str, int]
    not_assessable: dict[str, int]  # by reason
    per_fish: bool  # False for a model with no body class, whose passages are pictures
    not_seen: dict[str, int]  # frames, by the camera's state
    problems: list[str]
    stopped: bool  # by a signal or the duration, before its sources ended
    stages: dict[str, dict[str, float]]  # see Timings.summary; stages overlap, so they add up to more than `seconds`
    age_ms: dict[str, float] | None  # from a frame's arrival to its record
    backend: str
    device: str


class Loop:
    """Making one opens the backends. `run` is then called once."""

    def __init__(self, model: Model, settings: LoopSettings | None = None, inspector: Model | None = None) -> None:
        for each in filter(None, (model, inspector)):
            each.require("segment")
        if inspector and not model.spec.classes.body:
            raise InputError(
                f"{model.name} has no body class, so it finds no fish to inspect. Leave out the inspector, "
                "or screen with a model that was trained on outlined fish."
            )
        self._model, self._judge, self._settings = model, inspector or model, settings or LoopSettings()
        self._timings = Timings()
        self._workers = Workers(model, self._judge, self._settings, self._timings)
        self._watches: dict[Source, Watch] = {}
        self._verdicts: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._stopping = False
        self._first_result_at: float | None = None

    def stop(self) -> None:
        """End the run early and cleanly. It takes no lock, so a signal handler may call it."""
        self._stopping = True

    def run(
        self,
        sources: Sequence[Source],
        sink: Sink,
        viewers: Sequence[Viewer] = (),
        progress: Progress = no_progress,
        duration: float | None = None,
    ) -> Summary:
        """Run until the sources end, `duration` seconds pass or `stop` is called. Then close the sink."""
        self._sink, workers = sink, self._workers
        with ExitStack() as cleanup:
            cleanup.callback(workers.join, 2.0)
            cleanup.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)  # the loop's own threads already fill the cores
            if any(source.live for source in sources):
                log.info("Running %s on %s.", workers.backends[0].name, workers.backends[0].device)
            started = time.perf_counter()
            try:
                for source in sources:
                    source.begin()
                    parts = workers.inspector, self._emit, viewers, self._timings
                    self._watches[source] = Watch(source, self._opened(source), self._settings, *parts)
                workers.start(sources)
                self._follow(progress, started + (duration or math.inf))
                self._drain()
            finally:
                workers.stop_reading()
                workers.inspector.close(grace=0)
                sink.close()
            return self._summary(list(self._watches.values()), time.perf_counter() - started)

    def _follow(self, progress: Progress, end: float) -> None:
        counts = [source.frame_count or 0 for source in self._watches]
        watches, next_tick, next_trim = self._watches.values(), 0.0, time.perf_counter() + TRIM
        unfinished, live = list(reversed(watches)), [watch for watch in watches if watch.source.live]
        while not self._stopping and unfinished:
            if unfinished[-1].closed:
                unfinished.pop()
                continue
            self._take_result()
            if (now := time.perf_counter()) >= next_tick:
                next_tick = now + TICK
                if now >= next_trim:
                    next_trim = now + TRIM
                    _return_free_memory()
                if now >= end:
                    self.stop()
                for watch in live:
                    watch.tick()
                progress(sum(watch.frames for watch in watches), sum(counts) if all(counts) else None)

    def _drain(self) -> None:
        """Record the fish that are still in view, and wait for the inspector."""
        self._workers.stop_reading()
        for watch in self._watches.values():
            watch.close()
        self._workers.inspector.close()
        while self._take_result():
            if self._stopping:
                self._workers.inspector.close(GRACE)

    def _take_result(self) -> bool:
        """Returns False once the inspector has had the last word."""
        self._workers.supervisor.check()
        try:
            result = self._workers.results.get(timeout=TICK)
        except queue.Empty:
            return True
        if isinstance(result, BaseException):
            raise result
        if isinstance(result, tuple):
            source, number, batch = result
            self._workers.inbox.done(self._watches[source].receive(number, batch))
        elif result:
            self._emit(result)
        return result is not None

    def _emit(self, record: Record) -> None:
        if isinstance(record, Passage):
            self._verdicts[record.verdict] += 1
            self._reasons.update([record.reason] if record.reason else [])
        elif not self._first_result_at and isinstance(record, FrameRecord):
            self._first_result_at = time.time()
        clock = time.perf_counter()
        self._sink.write(record)
        self._timings.lap("store", clock)

    def _opened(self, source: Source) -> SourceOpened:
        models = [self._model] if self._judge is self._model else [self._model, self._judge]
        # The same weights at another size or threshold flag other fish, so they count as another model.
        own = self._settings.thresholds.model_copy(update={"judge_grey": False})
        specs = [own.applied_to(model.spec) for model in models]
        identity = [model.fingerprint for model in models] + [s.model_dump_json(exclude_defaults=True) for s in specs]
        uninspected = not (self._model.spec.classes.body or source.stills)  # so the frame graph gives the verdicts
        accuracy = (uninspected and self._model.frame_accuracy) or self._judge.accuracy
        return SourceOpened(
            camera=source.camera.name,
            tank=source.camera.tank,
            location=source.location,
            time=source.start,
            recording=source.recording,
            model_name=" + ".join(model.name for model in models),
            model_fingerprint=hashlib.sha256("+".join(identity).encode()).hexdigest()[:16],
            model_accuracy=accuracy if specs[-1] == self._judge.spec else {},
            synthetic_model=any(model.spec.synthetic for model in models),
            per_fish=bool(self._model.spec.classes.body),
            region=source.camera.region,
        )

    def _summary(self, watches: list[Watch], seconds: float) -> Summary:
        frames, stages = sum(watch.frames for watch in watches), self._timings.summary()
        age = stages.pop("age", None)
        return Summary(
            frames=frames,
            dropped=sum(watch.dropped for watch in watches),
            fps=round(frames / seconds, 1),
            seconds=round(seconds, 3),
            first_result_at=self._first_result_at,
            passages=self._verdicts.total(),
            verdicts={verdict: self._verdicts[verdict] for verdict in VERDICTS},
            not_assessable=dict(self._reasons),
            per_fish=bool(self._model.spec.classes.body),
            not_seen=dict(sum((watch.not_seen for watch in watches), Counter())),
            problems=[problem for watch in watches for problem in watch.source.problems],
            stopped=self._stopping,
            stages=stages,
            age_ms=age and {key: age[key] for key in ("p50", "p95", "p99")},
            backend=self._workers.backends[0].name,
            device=self._workers.backends[0].device,
        )


def _return_free_memory() -> None:
    """glibc keeps what each thread has freed, which after a few reconnections is tens of megabytes a camera."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
