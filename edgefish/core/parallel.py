"""Threads for work that releases the GIL, such as decoding and inference."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from edgefish.core.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int | None], None]  # (done, total)
Note = Callable[[str], None]  # tells the user something

WORKERS = min(8, usable_cores())


def no_progress(done: int, total: int | None) -> None: ...


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Generator[Result, None, None]:
    """Like Executor.map, but only a few results ahead of the caller, so that memory stays bounded."""
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
