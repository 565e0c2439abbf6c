"""A picture on its way through the loop, and the queue in which cameras take turns."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from edgefish.core.geometry import Fit
from edgefish.core.prediction import Prediction
from edgefish.core.records import CameraState
from edgefish.runtime.sources.base import Gap, Shot, Source
from edgefish.runtime.splitting import Detection

READ_AHEAD = 1  # batches of a file
BATCH_PIXELS = 5_000_000  # of the source's pictures, which are held until their fish are tracked


@dataclass(slots=True)
class Job:
    shot: Shot
    index: int  # in its source, counting those that were dropped or left out
    fit: Fit
    canvas: np.ndarray | None  # the network's input, which is most of a job's memory, until it has been used
    cells: np.ndarray  # its thumbnail, without padding
    state: CameraState
    changed: bool  # if not, the last result still holds
    between_steps: bool  # see Condition
    dropped: int
    prediction: Prediction | None = None
    fish: list[Detection] = field(default_factory=list)


class End:
    """A source has no more to give."""


Item = Job | Gap | End
Batch = list[Item]


def in_batches(source: Source, items: Iterable[Job | Gap], most: int) -> Iterator[Batch]:
    """A file's pictures go through each stage a few at a time, which keeps that stage in the processor's cache.

    Batches are small at the start, for an early first result, and at the end, so that all workers finish together.
    """
    batch: Batch = []
    for item in items:
        batch.append(item)
        wanted = 1
        if isinstance(item, Job):
            to_the_end = abs(source.frame_count - item.index) if source.frame_count else item.index
            wanted = min(most, BATCH_PIXELS // item.fit.source.area, min(item.index, to_the_end) // 3)
        if len(batch) >= wanted:
            yield batch
            batch = []
    yield [*batch, End()]


class Inbox:
    """Files wait for room. A live camera's newest picture replaces one that is still waiting."""

    def __init__(self, most_in_flight: int) -> None:
        lock = threading.Lock()
        self._has_work, self._has_room = threading.Condition(lock), threading.Condition(lock)
        self._waiting: dict[Source, deque[Batch]] = {}  # in order of turn
        self._taken: Counter[Source] = Counter()
        self._free = most_in_flight
        self._closed = False

    def put(self, source: Source, batch: Batch) -> None:
        with self._has_room:
            queue = self._waiting.setdefault(source, deque())
            if source.live and queue and isinstance(new := batch[0], Job) and isinstance(stale := queue[-1][0], Job):
                new.dropped += stale.dropped + 1
                new.changed |= stale.changed
                queue.pop()
            queue.append(batch)
            self._has_work.notify()
            while not (source.live or self._closed) and len(self._waiting.get(source, ())) >= READ_AHEAD:
                self._has_room.wait()

    def take(self) -> tuple[Source, int, Batch] | None:
        """The next batch and its place in its source's order, or None once closed. Call `done` after using it."""
        with self._has_work:
            while not self._closed and not (self._waiting and self._free):
                self._has_work.wait()
            if self._closed:
                return None
            source = next(iter(self._waiting))
            queue = self._waiting.pop(source)
            batch = queue.popleft()
            if queue:
                self._waiting[source] = queue  # to the back of the line
            self._free -= 1
            self._taken[source] += 1
            self._has_room.notify_all()
            return source, self._taken[source] - 1, batch

    def done(self, count: int) -> None:
        with self._has_work:
            self._free += count
            if self._waiting:
                self._has_work.notify(count)

    def close(self) -> None:
        with self._has_work:
            self._closed = True
            self._has_work.notify_all()
            self._has_room.notify_all()
