"""Noticing inference that never returns, as on a hung GPU. Its cameras would otherwise only look offline."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from edgefish.core.backend import Backend, Scores
from edgefish.core.errors import EdgefishError

# For each picture: a minute, at the loop's pace. A clock would also count the time that a process is suspended.
MOST_CHECKS = 300


class Supervised:
    def __init__(self, backend: Backend) -> None:
        self._backend, self.name, self.device = backend, backend.name, backend.device
        self._patience: Iterator[bool] = repeat(True)

    def infer(self, pictures: np.ndarray) -> Scores:
        self._patience = repeat(True, MOST_CHECKS * len(pictures))
        try:
            return self._backend.infer(pictures)
        finally:
            self._patience = repeat(True)

    def check(self) -> None:
        """Called from another thread."""
        if not next(self._patience, False):
            raise EdgefishError(f"Inference has hung ({self.name} on {self.device}). If it recurs, restart the device.")
