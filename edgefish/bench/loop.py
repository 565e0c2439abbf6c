"""The whole camera loop on a clip, and the most that it could reach."""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from edgefish.bench.latency import noise
from edgefish.bench.process import measured
from edgefish.bench.sampling import energy, sampled
from edgefish.bench.sensors import Sensors
from edgefish.core.backend import Backend
from edgefish.core.geometry import Fit
from edgefish.core.machine import cpu_name, usable_cores
from edgefish.core.model import Model
from edgefish.core.parallel import in_order
from edgefish.core.video import open_video

DECODED_FRAMES = 1000  # enough to time a decoder


def measure_loop(model: Path, video: Path, backend: str, threads: int | None, sensors: Sensors) -> dict[str, Any]:
    """`edgefish run --every-frame`, as a user would start it."""
    with tempfile.TemporaryDirectory() as out, sampled(sensors.watts) as watts:
        options = "--every-frame", "--json", "--backend", backend, *(("--threads", threads) if threads else ())
        result = measured([sys.executable, "-m", "edgefish", "run", *options, "--out", out, "--", model, video])
    del result["written"]
    running = round(len(watts) * result["seconds"] / (result["seconds"] + result["startup_seconds"]))
    return result | energy(watts[-running:], result["fps"])


def loop_limit(model: Model, video: Path, threads: int | None) -> dict[str, float] | None:
    """Frames a second if the cores did nothing but decode to the network's input, and infer. For a CPU only.

    All of them work while they are timed, since a core is quicker alone than beside the others.
    """
    cores, size = min(threads or usable_cores(), usable_cores()), model.spec.frame_size
    first = model.open_backend("frame", 1)
    if first.device != cpu_name():
        return None
    backends = [first, *(model.open_backend("frame", 1) for _ in range(cores - 1))]

    def decode_ms(_: Backend) -> float:
        with open_video(video, threads=1) as clip:
            started, frames = time.thread_time(), islice(clip.frames(), DECODED_FRAMES)
            count = sum(frame.rgb(Fit(frame.size, size).content).size > 0 for frame in frames)
            return 1000 * (time.thread_time() - started) / count

    def infer_ms(backend: Backend) -> float:
        backend.infer(picture := noise(size))  # the first run sets up
        started, count = time.thread_time(), 0
        while (spent := time.thread_time() - started) < 1:
            backend.infer(picture)
            count += 1
        return 1000 * spent / count

    decode, infer = (fmean(in_order(stage, backends, cores)) for stage in (decode_ms, infer_ms))
    return {"decode_ms": decode, "infer_ms": infer, "cores": cores, "fps": 1000 * cores / (decode + infer)}
