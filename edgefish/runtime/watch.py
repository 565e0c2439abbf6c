"""One camera's results, in order, turned into records."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from edgefish.core.prediction import Prediction
from edgefish.core.records import CameraState, FrameRecord, Record, SourceClosed, SourceOpened, Viewer
from edgefish.runtime.counting import FishInPhotos, PassageCounter, TrackedFish, WholePictures
from edgefish.runtime.coverage import CoverageLog
from edgefish.runtime.inspection import Case, Inspector
from edgefish.runtime.jobs import Batch, End, Item, Job
from edgefish.runtime.overlays import OverlayVideos, draw
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.sources.base import BRIEF_LOSS, Gap, Source
from edgefish.runtime.sources.live import LiveCamera
from edgefish.runtime.splitting import Detection
from edgefish.runtime.timing import Timings

log = logging.getLogger(__name__)
LIVE_BACKLOG = 64  # passages that may wait for the inspector


class Watch:
    def __init__(
        self,
        source: Source,
        opened: SourceOpened,
        settings: LoopSettings,
        inspector: Inspector,
        emit: Callable[[Record], None],
        viewers: Sequence[Viewer],
        timings: Timings,
    ) -> None:
        self.source, self._opened, self._name = source, opened, source.camera.name
        self._inspector, self._viewers, self._timings = inspector, viewers, timings
        # A photo's records all go by way of the inspector, so that one photo is closed before the next is opened.
        self._emit = inspector.submit if source.stills else emit
        self._coverage = CoverageLog(self._name, self._emit)
        self._counter: PassageCounter
        if not opened.per_fish:
            self._counter = WholePictures(self._name, self._submit)
        elif source.stills:
            self._counter = FishInPhotos(self._name, settings, self._submit)
        else:
            self._counter = TrackedFish(self._name, settings, self._submit)
        self._least_score = settings.thresholds.fish_logit
        self._early: dict[int, Batch] = {}  # results that overtook others
        self._next = 0
        self._quiet_until: dict[CameraState, float] = {}
        self._screened: tuple[CameraState, Prediction | None, list[Detection]] = "ok", None, []
        self._time, self._last_ok = source.start, 0.0
        self.started = self.closed = self._warned_of_rate = False
        self.frames = self.dropped = 0
        self.not_seen: Counter[str] = Counter()
        if source.live:
            self._start()

    def receive(self, number: int, batch: Batch) -> int:
        """Returns how many batches could now be used."""
        self._early[number] = batch
        first = self._next
        while self._next in self._early:
            for item in self._early.pop(self._next):
                if not self.closed:
                    self._use(item)
            self._next += 1
        return self._next - first

    def tick(self) -> None:
        """Keep a live camera's record going while it sends nothing."""
        if isinstance(self.source, LiveCamera):
            now, position = self.source.now()
            camera = self.source.camera
            if position - self._coverage.position > camera.timeout + 1 / (camera.fps or 1):
                self._go_offline("The camera sends no pictures.")
            if self._coverage.state == "offline":
                self._coverage.advance(now, position)

    def close(self, ended: bool = False) -> None:
        if not (ended or self.closed or self.source.live):
            self.source.problems.append(f"The run was stopped before the end of {self.source.location}.")
        if self.source.live and not (self.closed or self.frames):
            self.source.problems.append(f"{self._name} gave no picture. {self._coverage.detail or ''}".strip())
        if self.started and not self.closed and not self.source.stills:
            self._counter.finish()
            self._coverage.flush()
            now = time.time() if self.source.live else self._time
            self._inspector.submit(SourceClosed(self._name, now, ended and self.source.complete))
            for viewer in self._viewers:
                if isinstance(viewer, OverlayVideos):
                    viewer.finish(self._name, ended)
        self.closed, self._screened = True, ("offline", None, [])

    def _use(self, item: Item) -> None:
        if isinstance(item, End):  # a file that gave nothing is never opened, so its earlier results stay
            self.close(ended=True)
            return
        self._start()
        if isinstance(item, Gap):
            self._go_offline(item.cause)
        elif item.shot.photo:
            self._photo(item, *item.shot.photo)
        else:
            self._picture(item)

    def _start(self) -> None:
        if not self.started and not self.source.stills:
            self._emit(self._opened)
        self.started = True

    def _go_offline(self, cause: str) -> None:
        self._counter.finish()
        self._enter("offline", cause)

    def _enter(self, state: CameraState, detail: str | None) -> None:
        if self.source.live and state != self._coverage.state and time.monotonic() > self._quiet_until.get(state, 0):
            self._quiet_until[state] = time.monotonic() + 10  # a state may flicker at dusk
            log.log(logging.INFO if state == "ok" else logging.WARNING, "%s is %s. %s", self._name, state, detail or "")
        self._coverage.enter(state, detail)

    def _photo(self, job: Job, location: str, recording: str) -> None:
        self._emit(replace(self._opened, location=location, recording=recording, time=job.shot.time))
        self._picture(job)
        self._counter.finish()
        self._coverage.flush()
        self._emit(SourceClosed(self._name, job.shot.time, complete=True))

    def _picture(self, job: Job) -> None:
        clock, shot = time.perf_counter(), job.shot
        if job.changed or job.prediction:
            self._screened = job.state, job.prediction, job.fish
        elif job.state == "ok":
            job.state, job.prediction, job.fish = self._screened
        if job.state == "ok":
            self._last_ok = shot.position
            self._counter.see(job)
            self._check_frame_rate()
        elif shot.position - self._last_ok > BRIEF_LOSS:
            self._counter.finish()
        self._timings.lap("track", clock)

        if self._coverage.state in (None, "offline"):  # the time until this picture was not watched
            self._coverage.advance(shot.time, shot.position)
        self._enter(job.state, "The model's output is not finite." if job.state == "fault" else None)
        self._coverage.advance(shot.time, shot.position, 1, job.dropped)
        self._time, self.frames, self.dropped = shot.time, self.frames + 1, self.dropped + job.dropped
        if job.state != "ok":
            self.not_seen[job.state] += 1
        fish = sum(found.score >= self._least_score for found in job.fish)
        # A model that knows no disease has not found that there are no lesions.
        measurement = job.prediction.measurement if job.prediction and job.prediction.spec.classes.diseases else None
        recorded = self._timings.lap("age", shot.arrived)
        age = recorded - shot.arrived
        when = job.index, shot.time, shot.position
        self._emit(FrameRecord(self._name, *when, job.state, fish, measurement, age, shot.trail))
        viewers = [viewer for viewer in self._viewers if viewer.wants(self._name)]
        if viewers:
            overlay = draw(job, self._counter.tracker.tracks if isinstance(self._counter, TrackedFish) else [])
            for viewer in viewers:
                viewer.show(self._name, shot.position, overlay)
            self._timings.lap("overlay", recorded)

    def _check_frame_rate(self) -> None:
        counter = self._counter
        if isinstance(counter, TrackedFish) and counter.tracker.needs_more_frames and not self._warned_of_rate:
            self._warned_of_rate = True
            advice = "Raise its frame rate" + (", or run fewer cameras here." if self.dropped else ".")
            problem = f"{self._name} misses many fish, since they pass in under three frames. {advice}"
            self.source.problems.append(problem)
            if self.source.live:  # whose run may never end
                log.warning(problem)

    def _submit(self, item: Case | Record) -> None:
        if self.source.live and self._inspector.waiting >= LIVE_BACKLOG:  # a file's reader waits instead
            self._emit(item.unassessed("the inspector was too busy") if isinstance(item, Case) else item)
        else:
            self._inspector.submit(item)
