"""Noticing inference that never returns, as on a hung GPU. Its cameras would otherwise only look offline."""

import time
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from edgefish.core.backend import Backend, Scores
from edgefish.core.errors import EdgefishError

PATIENCE = 60  # checks for each picture, a second apart. A clock would also count the time that a process is suspended


class Supervisor:
    def __init__(self) -> None:
        self._backends: list[_Supervised] = []
        self._due = 0.0

    def watching(self, backend: Backend) -> Backend:
        self._backends.append(supervised := _Supervised(backend))
        return supervised

    def check(self) -> None:
        """Call it often, from a thread that does not infer."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + 1
        for each in self._backends:
            if not next(each.patience, False):
                raise EdgefishError(f"Inference has hung ({each.name} on {each.device}). If it recurs, reboot.")


class _Supervised:
    def __init__(self, backend: Backend) -> None:
        self._backend, self.name, self.device = backend, backend.name, backend.device
        self.patience: Iterator[bool] = repeat(True)

    def infer(self, pictures: np.ndarray) -> Scores:
        self.patience = repeat(True, PATIENCE * len(pictures))
        try:
            return self._backend.infer(pictures)
        finally:
            self.patience = repeat(True)
