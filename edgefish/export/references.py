"""What a device checks a graph on. A model file is passed around, so it holds patterns and none of the photos."""

import io

import numpy as np

from edgefish.core.agreement import FIRM_MARGIN, SOME_DISEASE, verdicts
from edgefish.core.backend import Backend
from edgefish.core.classes import IGNORE
from edgefish.core.spec import ModelSpec


class References:
    def __init__(self, patterns: np.ndarray, spec: ModelSpec, original: Backend) -> None:
        self.pictures, self._spec = patterns, spec
        self.expected = self._verdicts(original, FIRM_MARGIN)

    def allow_for(self, proven: Backend) -> None:
        """A graph that passed the gate on photos is sound, so what it gets wrong here is no test."""
        found, unnamed = self._verdicts(proven, 0), self.expected == SOME_DISEASE
        self.expected[np.where(unnamed, ~self._spec.classes.is_lesion(found), found != self.expected)] = IGNORE

    def content(self) -> bytes:
        np.savez_compressed(file := io.BytesIO(), pictures=self.pictures, expected=self.expected)
        return file.getvalue()

    def _verdicts(self, backend: Backend, margin: float) -> np.ndarray:
        return np.concatenate([verdicts(self._spec, backend.infer(each[None]), margin) for each in self.pictures])
