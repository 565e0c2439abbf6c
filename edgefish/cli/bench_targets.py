"""Wires a model file or the camera loop to the measurements."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import edgefish
from edgefish.bench.components import measure
from edgefish.bench.latency import noise, timed_ms
from edgefish.bench.loop import loop_limit, measure_loop
from edgefish.bench.sensors import Sensors
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.model_file import ModelFile
from edgefish.runtime.loading import Loader


def of_file(path: Path, size: str | None, backend: str, threads: int | None, seconds: float) -> dict[str, Any]:
    loader = Loader(ModelFile(path), backend)
    manifest = loader.file.manifest
    shapes = {manifest.spec.size(shape): shape for shape in manifest.spec.shapes}
    wanted = Size.parse(size) if size else manifest.spec.frame_size
    if wanted not in shapes:
        raise InputError(f"{path} takes {' or '.join(map(str, shapes))}. For {wanted}, export it with --size {wanted}.")
    shape = shapes[wanted]
    opened = loader.open(shape, threads)
    profiled = partial(loader.create, loader.proven[shape], threads, profile=True)
    return measure(opened, profiled, manifest.components, shape, wanted, seconds)


def of_loop(path: Path, video: Path, backend: str, threads: int | None, sensors: Sensors) -> dict[str, Any]:
    result, model = measure_loop(path, video, backend, threads, sensors), edgefish.load(path, backend)
    limit = loop_limit(model, video, threads)
    share = limit and result["fps"] / limit["fps"]
    return result | {"size": str(model.spec.frame_size), "limit": limit, "share_of_limit": share}


def steady_work(
    path: Path, video: Path | None, size: str, backend: str, threads: int | None, longest: float
) -> Callable[[], tuple[int, float]]:
    """A pass over the clip, cut off at `longest`, or else one inference at `size`. It returns frames and seconds."""
    from edgefish.cli.site import run_files

    model = edgefish.load(path, backend)
    if not video:
        pictures = noise(wanted := Size.parse(size))
        opened = model.open_backend("photo" if wanted == model.spec.photo_size else "frame", threads)
        return lambda: (1, timed_ms(opened, pictures) / 1000)

    def one_pass() -> tuple[int, float]:
        with tempfile.TemporaryDirectory() as out:
            summary = run_files(model, [video], Path(out), every_frame=True, threads=threads, duration=longest).summary
        if summary.stopped and summary.seconds < longest:  # the loop takes Ctrl-C for itself
            raise KeyboardInterrupt
        return summary.frames, summary.seconds

    return one_pass
