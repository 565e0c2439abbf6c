"""The close look: a passage's best views, as full-resolution crops, on a thread that the cameras never wait for."""

import math
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgefish.core.backend import BODY, LESION, Backend
from edgefish.core.clarity import sharpness
from edgefish.core.geometry import Fit, Size, resize_labels
from edgefish.core.prediction import NonFiniteScores, Prediction, finite
from edgefish.core.records import Passage, Record, SourceClosed
from edgefish.core.spec import ModelSpec
from edgefish.runtime.settings import Thresholds
from edgefish.runtime.timing import Timings
from edgefish.runtime.verdict import NO_DISEASE, Finding, judge, not_assessable
from edgefish.runtime.views import View, trusted

RULED_OUT = -12.0  # a logit
SHARP_AT = Size(224, 224)  # enlarged further for a larger model, a sharp fish would pass for blurred
ONE_FISH = 0.75  # the least share of a view's body that is in one piece


@dataclass(frozen=True)
class Case:
    camera: str
    start: float
    end: float
    views: list[View]
    least_views: int
    fit: type[Fit] = Fit

    def unassessed(self, reason: str) -> Passage:
        return not_assessable(self.camera, self.start, self.end, reason)


class Inspector:
    """Records pass through it unchanged, which keeps them in order with the passages."""

    def __init__(self, spec: ModelSpec, backend: Backend, thresholds: Thresholds, timings: Timings) -> None:
        self._spec, self._backend, self._thresholds, self._timings = spec, backend, thresholds, timings
        self._waiting: queue.SimpleQueue[Case | Record | None] = queue.SimpleQueue()
        self._deadline = math.inf

    @property
    def waiting(self) -> int:
        return self._waiting.qsize()

    def submit(self, item: Case | Record) -> None:
        self._waiting.put(item)

    def close(self, grace: float = math.inf) -> None:
        """What is not inspected within `grace` seconds is recorded as not assessable."""
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._waiting.put(None)

    def work(self, emit: Callable[[Record], None]) -> None:
        cut_short: set[str] = set()  # or a file's unjudged fish would replace its earlier results
        for item in iter(self._waiting.get, None):
            if isinstance(item, Case):
                clock = time.perf_counter()
                late = time.monotonic() > self._deadline
                passage = item.unassessed("the run was stopped") if late else self.inspect(item)
                item = replace(passage, seen_at=tuple((view.position, view.box) for view in item.views))
                self._timings.lap("inspect", clock)
                if late:
                    cut_short.add(item.camera)
            elif isinstance(item, SourceClosed) and item.camera in cut_short:
                item = replace(item, complete=False)
            emit(item)

    def inspect(self, case: Case) -> Passage:
        if not self._spec.classes.diseases:
            return case.unassessed(NO_DISEASE)
        if len(case.views) < case.least_views:
            return case.unassessed("seen too briefly")
        views = [view for view in case.views if view.length >= self._thresholds.min_fish_pixels]
        if len(views) < case.least_views:
            return case.unassessed("too small")
        sharp = []
        for view in trusted(views):
            fit = case.fit(view.crop.size, self._spec.photo_size)
            rgb = view.crop.rgb(fit.content)
            tested = min(fit.content, Fit(view.crop.size, SHARP_AT).content)
            if sharpness(rgb if tested == fit.content else view.crop.rgb(tested)) >= self._thresholds.min_sharpness:
                sharp.append((view, fit, self._spec.canvas(rgb, fit)))
        if len(sharp) < case.least_views:
            return case.unassessed("blurred")
        maps, disease = self._backend.infer(np.stack([canvas for _, _, canvas in sharp]))
        try:
            found = [self._examine(view, fit, finite(maps[i]), disease[i]) for i, (view, fit, _) in enumerate(sharp)]
        except NonFiniteScores:
            return case.unassessed("the model's output was not finite")
        findings = [finding for finding in found if finding]
        if len(findings) < case.least_views:
            return case.unassessed("no single fish on a closer look")
        return judge(case.camera, case.start, case.end, findings)

    def _examine(self, view: View, fit: Fit, maps: np.ndarray, disease: np.ndarray) -> Finding | None:
        """Measure this fish alone: a neighbour's lesion, or a red stone, is not its own."""
        on_picture = fit.unpad(maps)
        own = view.owner == 1
        near = cv2.dilate(own.view(np.uint8), np.ones((3, 3), np.uint8)) * (view.owner >= 0)
        elsewhere = resize_labels(near, Size.of(on_picture[0])) == 0
        expected_area = fit.source.area * float(own.mean())
        on_picture[LESION][elsewhere] = RULED_OUT
        shown = Prediction(self._spec, fit, maps.copy(), disease)  # evidence keeps the other fish, to be trained on
        on_picture[BODY][elsewhere] = RULED_OUT
        measurement = Prediction(self._spec, fit, maps, disease).measurement
        if measurement.body_area is None:
            share = min(1.0, measurement.lesion_area / expected_area)
            measurement = replace(measurement, body_area=expected_area, share_of_body=share)
        elif measurement.body_area < 0.3 * expected_area or _in_pieces(on_picture, self._spec):
            return None
        flagged = (measurement.share_of_body or 0) > self._spec.min_lesion_share
        return Finding(view.crop, shown, measurement, flagged, view.clear, view.quality, view.owner)


def _in_pieces(maps: np.ndarray, spec: ModelSpec) -> bool:
    """Small fish that run together in a frame come apart in a crop, and must not be judged as one large fish."""
    body = (maps[BODY] > 0) | (maps[LESION] > spec.lesion_logit)
    areas = cv2.connectedComponentsWithStats(body.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return bool(areas.max(initial=0) < ONE_FISH * areas.sum())
