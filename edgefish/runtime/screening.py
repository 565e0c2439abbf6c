"""The first look at every picture, at the network's size: scaling, the camera's state, inference and splitting."""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgefish.core.backend import Backend, Scores
from edgefish.core.geometry import WHOLE, Fit, Size
from edgefish.core.prediction import NonFiniteScores, Prediction
from edgefish.core.spec import ModelSpec
from edgefish.runtime.condition import Condition, thumbnail
from edgefish.runtime.jobs import Job
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.sources.base import Gap, Source
from edgefish.runtime.splitting import find_fish
from edgefish.runtime.timing import Timings


def prepare(
    source: Source, spec: ModelSpec, settings: LoopSettings, stop: threading.Event, timings: Timings
) -> Iterator[Job | Gap]:
    """A source's pictures, ready for the network. This runs on the source's own thread."""
    camera, fit, index, dropped, due = source.camera, None, -1, 0, -math.inf
    period = 1 / camera.fps if camera.fps and not source.stills else 0
    clock = time.perf_counter()
    for shot in source.read(stop):
        if stop.is_set():
            return
        if isinstance(shot, Gap):
            fit = None
            yield shot
            continue
        # A live camera's time goes to waiting, which is no work.
        clock = time.perf_counter() if source.live else timings.lap("decode", clock)
        index, dropped = index + shot.dropped + 1, dropped + shot.dropped
        if shot.position < due - period / 10:
            continue
        due = period + (due if shot.position < due + period else shot.position)
        whole = shot.picture.size
        if camera.region != WHOLE:
            shot = shot._replace(picture=shot.picture.cut(camera.region))
        if not fit or fit.source != shot.picture.size or source.stills:
            fit = spec.fit(shot.picture.size) if source.stills else _frame_fit(shot.picture.size, whole, spec)
            condition = Condition(settings.thresholds, spec.knows_grey)
        rgb = shot.picture.rgb(fit.detail)  # not yet enlarged, which would pass for blur
        cells = thumbnail(rgb, fit)
        state, changed = condition.check(rgb, cells, shot.position)
        clock = timings.lap("scale", clock)
        canvas = _canvas(rgb, fit, spec)
        job = Job(shot, index, fit, canvas, cells, state, changed, condition.is_between_steps(shot.position), dropped)
        timings.lap("copy", clock)
        yield job
        clock, dropped = time.perf_counter(), 0


def _canvas(rgb: np.ndarray, fit: Fit, spec: ModelSpec) -> np.ndarray:
    """Only a picture that is judged whole is brightened. Fish are found as well without, and with fewer false ones."""
    return fit.place(rgb) if spec.classes.body else spec.canvas(rgb, fit)


def _frame_fit(region: Size, whole: Size, spec: ModelSpec) -> Fit:
    """A tall region of a wide frame stays upright: its fish are already as large as in the whole frame."""
    return Fit(region, spec.frame_size, may_turn=Fit(whole, spec.frame_size).turned)


def second_look(job: Job, spec: ModelSpec) -> Job | None:
    """A photo on the other shape, if its result calls for that."""
    if not (job.shot.photo and job.prediction and (shape := job.prediction.better_shape)):
        return None
    fit = spec.fit(job.fit.source, shape)
    rgb = job.shot.picture.rgb(fit.detail)
    return replace(job, fit=fit, canvas=_canvas(rgb, fit, spec), cells=thumbnail(rgb, fit), prediction=None, fish=[])


def infer(job: Job, backend: Backend, timings: Timings) -> Scores:
    """Several threads do this at once."""
    assert job.canvas is not None
    clock = time.perf_counter()
    scores, job.canvas = backend.infer(job.canvas[None]), None
    timings.lap("infer", clock)
    return scores


def measure(job: Job, scores: Scores, spec: ModelSpec, timings: Timings) -> None:
    """Fill in the job's prediction and fish."""
    clock = time.perf_counter()
    try:
        job.prediction = Prediction(spec, job.fit, scores.maps[0], scores.disease[0])
    except NonFiniteScores:
        job.state = "fault"
        return
    _ = job.prediction.measurement  # cached here, off the one thread that all cameras share
    if spec.classes.body:
        job.fish = find_fish(job.prediction.maps, job.cells)
    timings.lap("measure", clock)
