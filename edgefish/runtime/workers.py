"""The loop's threads: one for each source, a few for the network, and one for inspection."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from edgefish.core.backend import Backend
from edgefish.core.geometry import Size
from edgefish.core.machine import cpu_name, usable_cores
from edgefish.core.model import Model
from edgefish.core.records import Record
from edgefish.runtime.inspection import Inspector
from edgefish.runtime.jobs import Batch, Inbox, Job, in_batches
from edgefish.runtime.screening import infer, measure, prepare, second_look
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.sources.base import Source
from edgefish.runtime.supervision import Supervisor
from edgefish.runtime.timing import Timings

MOST_WORKERS = 4  # more would only queue for Python's lock, so each gets more threads instead
GPU_WORKERS = 2  # one measures while the other waits for the GPU
FILES_AT_ONCE = 2
MOST_IN_BATCH = 8
FILE_BACKLOG = 24  # inspections that may wait before a file is read any further

# A screened batch with its place in its source's order, an inspector's record, a thread's failure, or the last word.
Result = tuple[Source, int, Batch] | Record | BaseException | None


class Workers:
    def __init__(self, model: Model, judge: Model, settings: LoopSettings, timings: Timings) -> None:
        self._model, self._settings, self._timings = model, settings, timings
        self._spec = settings.thresholds.applied_to(model.spec.model_copy(update={"knows_grey": judge.spec.knows_grey}))
        cores = settings.threads or usable_cores()
        # Whole frames side by side keep cores busier than one frame split among them.
        self._threads_each = max(1, cores // MOST_WORKERS)
        judge_threads = self._threads_each if judge is model else max(1, cores // 2)
        with ThreadPoolExecutor() as pool:
            open_one = partial(pool.submit, model.open_backend, "frame", self._threads_each)
            screening = [open_one() for _ in range(min(cores, GPU_WORKERS))]
            inspecting = pool.submit(judge.open_backend, "photo", judge_threads)
            count = min(cores, MOST_WORKERS if screening[0].result().device == cpu_name() else GPU_WORKERS)
            screening += [open_one() for _ in range(count - len(screening))]
        self.supervisor = Supervisor()
        *self.backends, close_up = (self.supervisor.watching(each.result()) for each in (*screening, inspecting))
        self.inspector = Inspector(settings.thresholds.applied_to(judge.spec), close_up, settings.thresholds, timings)
        self.inbox = Inbox(most_in_flight=count + 2)
        self.results: queue.SimpleQueue[Result] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, sources: Sequence[Source]) -> None:
        for backend in self.backends:
            self._spawn(self._screen, backend)
        self._spawn(self._inspect)
        files = iter([source for source in sources if not source.live])  # shared, so each is read once
        # A camera's turn is one picture, so beside cameras a file's must be no longer.
        most_in_batch = 1 if any(source.live for source in sources) else MOST_IN_BATCH
        for turns in (*([source] for source in sources if source.live), *[files] * FILES_AT_ONCE):
            self._spawn(self._read, turns, most_in_batch)

    def stop_reading(self) -> None:
        self._stop.set()
        self.inbox.close()

    def join(self, seconds: float) -> None:
        """A thread that waits on a stalled camera cannot be interrupted safely, so it is left to time out."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _spawn(self, work: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self.results.put(error)

        self._threads.append(threading.Thread(target=guarded, name=work.__name__.strip("_"), daemon=True))
        self._threads[-1].start()

    def _read(self, sources: Iterable[Source], most_in_batch: int) -> None:
        for source in sources:
            if self._stop.is_set():
                return
            jobs = prepare(source, self._spec, self._settings, self._stop, self._timings)
            for batch in in_batches(source, jobs, most_in_batch):
                while not source.live and self.inspector.waiting >= FILE_BACKLOG and not self._stop.is_set():
                    time.sleep(0.005)
                self.inbox.put(source, batch)
                del batch

    def _screen(self, backend: Backend) -> None:
        by_canvas = {self._spec.frame_size: backend}
        while taken := self.inbox.take():
            self._screen_batch(taken[2], by_canvas)
            self.results.put(taken)
            del taken  # or an idle worker keeps a full-size frame

    def _screen_batch(self, batch: Batch, by_canvas: dict[Size, Backend]) -> None:
        clear = (job for job in batch if isinstance(job, Job) and job.state == "ok")
        self._screen_jobs([job for job in clear if job.changed or self._settings.every_frame], by_canvas)
        for index, item in enumerate(batch):
            if isinstance(item, Job) and (again := second_look(item, self._spec)):
                self._screen_jobs([again], by_canvas)
                if again.prediction and not again.prediction.is_misshapen:
                    batch[index] = again

    def _screen_jobs(self, jobs: list[Job], by_canvas: dict[Size, Backend]) -> None:
        scores = []
        for job in jobs:
            if self._stop.is_set():  # nobody takes results any more, and a large model needs seconds for a batch
                return
            if job.fit.canvas not in by_canvas:
                by_canvas[job.fit.canvas] = self.supervisor.watching(
                    self._model.open_backend("photo", self._threads_each)
                )
            scores.append(infer(job, by_canvas[job.fit.canvas], self._timings))
        for job, found in zip(jobs, scores, strict=True):
            measure(job, found, self._spec, self._timings)

    def _inspect(self) -> None:
        self.inspector.work(self.results.put)
        self.results.put(None)
