"""Timing a backend."""

import time
from collections.abc import Sequence

import numpy as np

from edgefish.core.backend import Backend
from edgefish.core.geometry import Size

MIN_RUNS = 5


def noise(size: Size) -> np.ndarray:
    """A batch of one. A network takes the same time whatever the picture shows."""
    return np.random.default_rng(0).integers(0, 256, (1, size.height, size.width, 3), np.uint8)


def timed_ms(backend: Backend, pictures: np.ndarray) -> float:
    started = time.perf_counter()
    backend.infer(pictures)
    return 1000 * (time.perf_counter() - started)


def interleaved_ms(timed: Sequence[tuple[Backend, Size]], seconds: float) -> np.ndarray:
    """(runs, backends) milliseconds, each at its size. They take turns, so that a busy moment slows all alike."""
    turns = [(backend, noise(size)) for backend, size in timed]
    rows = [[timed_ms(*turn) for turn in turns]]
    deadline = time.perf_counter() + seconds  # from here, since a GPU's first run can take longer than that
    while len(rows) < MIN_RUNS + 1 or time.perf_counter() < deadline:
        rows.append([timed_ms(*turn) for turn in turns])
    return np.array(rows[max(1, len(rows) // 10) :])  # the first runs warm up


def percentiles(ms: np.ndarray) -> dict[str, float]:
    return {f"p{level}": float(np.percentile(ms, level)) for level in (50, 95, 99)}
