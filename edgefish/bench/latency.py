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


def interleaved_ms(backends: Sequence[Backend], pictures: np.ndarray, seconds: float) -> np.ndarray:
    """(runs, backends) milliseconds. They take turns, so that a busy moment slows all of them alike."""
    rows = [[timed_ms(backend, pictures) for backend in backends]]
    deadline = time.perf_counter() + seconds  # from here, since a GPU's first run can take longer than that
    while len(rows) < MIN_RUNS + 1 or time.perf_counter() < deadline:
        rows.append([timed_ms(backend, pictures) for backend in backends])
    return np.array(rows[max(1, len(rows) // 10) :])  # the first runs warm up


def percentiles(ms: np.ndarray) -> dict[str, float]:
    return {f"p{level}": float(np.percentile(ms, level)) for level in (50, 95, 99)}
