"""A loaded model, whatever runs it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgefish.core.backend import Backend, Scores
from edgefish.core.close_up import joined, parts_with_fish
from edgefish.core.errors import InputError
from edgefish.core.geometry import CropFit, Fit, Size, resize
from edgefish.core.model_file import STARTER, STARTER_CAUTION
from edgefish.core.prediction import Prediction, finite, softmax
from edgefish.core.spec import ModelSpec, Shape


@dataclass
class Model:
    spec: ModelSpec
    # Gives one more caller a backend for a shape, with so many CPU threads (None: the library's choice).
    open_backend: Callable[[Shape, int | None], Backend]
    name: str = ""
    fingerprint: str = ""  # changes whenever the weights do
    accuracy: dict[str, Any] = field(default_factory=dict, repr=False)  # on validation, with the keys of `eval`
    splits: dict[str, str] = field(default_factory=dict, repr=False)  # picture key -> split, for its training data
    resplit: bool = False  # training pooled the data's own splits and dealt them again
    most_crops: int = field(default=32, repr=False)  # for closer looks at one photo
    frame_accuracy: dict[str, Any] = field(default_factory=dict, repr=False)  # of a file's frame graph
    _backends: dict[Shape, Backend] = field(default_factory=dict, init=False, repr=False)
    _lock: Any = field(default_factory=threading.Lock, init=False, repr=False)  # threads may share `predict`

    @property
    def caution(self) -> str | None:
        """What anyone who reads its results should know."""
        if self.spec.synthetic:
            return "This model was trained on the synthetic tank. It says nothing about real fish."
        return STARTER_CAUTION if self.name == STARTER else None

    def backend(self, shape: Shape) -> Backend:
        if shape not in self._backends:
            self._backends[shape] = self.open_backend(shape, None)
        return self._backends[shape]

    def backend_in_use(self) -> Backend:
        return next(iter(self._backends.values()), None) or self.backend("photo")

    def require(self, task: str) -> None:
        if task != self.spec.task:
            raise InputError(
                f"{self.name} is a classifier, which draws no masks. Use `predict` or .classify(), or a segmenter."
                if task == "segment"
                else f"{self.name} is a segmenter. Use .predict(), or train a classifier."
            )

    def predict(
        self, rgb: np.ndarray, size: Size | None = None, read: Callable[[Size], np.ndarray] | None = None
    ) -> Prediction:
        """Segment a uint8 HxWx3 RGB picture.

        If it is a reduced copy, `size` is the original's size, and `read` gives a copy of at least a wanted size.
        """
        return self.look_closer(self.look_at_whole(rgb, size), rgb, read)

    def look_closer(self, first: Prediction, rgb: np.ndarray, read: Callable[[Size], np.ndarray] | None) -> Prediction:
        """`first` itself, if no closer look helps."""
        looks = []
        if parts := parts_with_fish(first, self.most_crops):
            detailed = resize(read(parts[0].whole) if read else rgb, parts[0].whole)
            for part in parts:
                closer = self.look(detailed[part.window()], CropFit(part.size, self.spec.photo_size))
                looks += [(part, closer)] * closer.is_close_up
        return joined(first, looks) if looks else first

    def look_at_whole(self, rgb: np.ndarray, size: Size | None = None) -> Prediction:
        self._check(rgb, "segment")
        size = size or Size.of(rgb)
        first = self.look(rgb, self.spec.fit(size))
        if (shape := first.better_shape) and not (second := self.look(rgb, self.spec.fit(size, shape))).is_misshapen:
            return second
        return first

    def classify(self, rgb: np.ndarray) -> dict[str, float]:
        """A classifier's probability for each class, in the order of its classes."""
        self._check(rgb, "classify")
        logits = self._infer(rgb, self.spec.fit(Size.of(rgb))).disease.ravel()
        return dict(zip(self.spec.classes.diseases, softmax(finite(logits)).tolist(), strict=True))

    def _check(self, rgb: np.ndarray, task: str) -> None:
        self.require(task)
        if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,) and rgb.size):
            given = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
            raise InputError(f"A picture is a uint8 RGB array of shape HxWx3, but this is {given}.")

    def look(self, rgb: np.ndarray, fit: Fit) -> Prediction:
        maps, disease = self._infer(rgb, fit)
        return Prediction(self.spec, fit, maps[0], disease[0])

    def _infer(self, rgb: np.ndarray, fit: Fit) -> Scores:
        picture = self.spec.canvas(rgb, fit)
        with self._lock:
            return self.backend("photo" if fit.canvas == self.spec.photo_size else "frame").infer(picture[None])
