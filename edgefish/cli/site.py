"""A site: the loop's settings joined with the monitor's, and the run that they describe. Imported inside commands."""

import math
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import tzinfo
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import field_validator

import edgefish
from edgefish.cli.output import note
from edgefish.core.errors import InputError
from edgefish.core.files import read_toml, validated
from edgefish.core.geometry import same_part
from edgefish.core.media import CLOCK_WAS_SET, is_photo
from edgefish.core.model import Model
from edgefish.core.model_file import STARTER
from edgefish.core.outputs import STORE_NAME
from edgefish.core.parallel import Progress, no_progress
from edgefish.monitor.claims import claim
from edgefish.monitor.history import FileRun, beginning, file_runs, open_history
from edgefish.monitor.review import answered_on_files
from edgefish.monitor.settings import MonitorSettings
from edgefish.monitor.sinks import TABLES, Monitor
from edgefish.monitor.tables import header_of, is_unedited
from edgefish.runtime.loop import Loop, Summary
from edgefish.runtime.overlays import OverlayVideos
from edgefish.runtime.settings import Camera, LoopSettings
from edgefish.runtime.sources import cameras_for, located, open_sources
from edgefish.runtime.sources.base import Source
from edgefish.runtime.sources.files import VideoFile


class Site(LoopSettings, MonitorSettings):
    version: Literal[1] = 1
    model: Path | None = None
    inspector: Path | None = None
    backend: str = "auto"
    out: Path | None = None
    cameras: tuple[Camera, ...] = ()

    @field_validator("cameras")
    @classmethod
    def _named_once(cls, cameras: tuple[Camera, ...]) -> tuple[Camera, ...]:
        names = [camera.name for camera in cameras]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two cameras are named '{repeated}'; give each a name of its own")
        return cameras


class Outcome(NamedTuple):
    summary: Summary
    written: list[Path]


def read_site(path: Path) -> Site:
    """Its relative paths start at its own folder."""
    site = validated(Site, read_toml(path), path)
    unknown = set(site.stock) - {camera.tank for camera in site.cameras}
    if unknown and site.cameras:
        raise InputError(f"{path}: stock names the tank '{min(unknown)}', which no camera watches. Check its spelling.")
    given = {key: getattr(site, key) for key in ("model", "inspector", "out")}
    paths = {key: value for key, value in given.items() if value and (key == "out" or value != Path(STARTER))}
    return site.model_copy(update={key: located(value, path.parent) for key, value in paths.items()})


def shared_tanks(sources: Sequence[Source], out: Path) -> Iterator[str]:
    """A name alone cannot tell `week2/tank` after `week1/tank` from `tank2/monday` after `tank1/monday`."""
    cameras = {source.camera.tank: source.camera for source in sources if not source.live}
    if not (cameras and (out / STORE_NAME).is_file()):
        return
    with open_history([out]) as history:
        latest = {source.tank: source.location for source in history.sources}
    for tank, camera in cameras.items():
        given = located(camera.source.get_secret_value(), Path()).resolve()
        given = given.parent if is_photo(given) else given
        if tank in latest and not Path(latest[tank]).resolve().is_relative_to(given):
            yield f"Adding to the tank '{tank}', which holds {latest[tank]}. For another tank, run again with --tank."


def run_files(
    model: Model,
    paths: Sequence[Path],
    out: Path,
    *,
    overlay: bool = False,
    progress: Progress = no_progress,
    duration: float | None = None,
    **settings: Any,
) -> Outcome:
    """`edgefish run` with a model that is already loaded. `settings` are keys of the site file."""
    site = validated(Site, settings, "settings")
    sources = open_sources(cameras_for([str(path) for path in paths]), out=out)
    return run_site(site, sources, model, out, overlay=overlay, progress=progress, duration=duration)


def run_site(
    site: Site,
    sources: list[Source],
    model: Model,
    out: Path,
    *,
    overlay: bool = False,
    serve: bool = False,
    progress: Progress = no_progress,
    duration: float | None = None,
) -> Outcome:
    if overlay and not any(isinstance(source, VideoFile) for source in sources):
        raise InputError("--overlay draws on video files. Watch cameras with --serve; for photos use edgefish predict.")
    _refuse_doubles([source.camera for source in sources if source.live])
    files = [source for source in sources if not source.live]
    for path in (out / name for name in TABLES if files):
        if not is_unedited(path, header_of(path)):
            raise InputError(f"{path} has columns of your own, and a run writes it anew. Rename or move it.")
    inspector = edgefish.load(site.inspector, site.backend) if site.inspector else None
    if inspector and inspector.caution not in (None, model.caution):
        note(f"The inspector: {inspector.caution}")
    loop = Loop(model, site, inspector)
    earlier = file_runs(out) if files else []
    answered = answered_on_files(out) if earlier else set()
    with _on_signals(loop.stop), ExitStack() as parts:
        views = {(one.camera.tank, one.identity): one.camera.name for one in sources if one.live}
        for view, name in views.items():
            parts.enter_context(claim(out, view, name))
        videos = parts.enter_context(OverlayVideos(out, sources if overlay else []))
        monitor = parts.enter_context(closing(Monitor(out, site, serve=serve, live=bool(views))))
        _settle_times(files, earlier, monitor.zone)
        if monitor.url:
            note(f"Live view: {monitor.url}")
        viewers = [videos, monitor.viewer] if monitor.viewer else [videos]
        summary = loop.run(sources, monitor, viewers, progress, duration)
    if earlier:
        summary.problems.extend(_departures(earlier, file_runs(out)))
    if answered and (voided := answered - answered_on_files(out)):
        summary.problems.append(
            f"{len(voided)} answer(s) of the review no longer count, since this run replaced their passages. "
            "Review the new ones, or run again with the earlier model and settings."
        )
    return Outcome(summary, [*monitor.written, *videos.written])


def _refuse_doubles(live: Sequence[Camera]) -> None:
    for one, other in combinations(live, 2):
        if (one.tank, one.source) == (other.tank, other.source) and same_part(one.region, other.region):
            raise InputError(
                f"The cameras '{one.name}' and '{other.name}' would count the same fish in '{one.tank}'. "
                "Give each its own source, or a region apart from the other's."
            )


def _departures(before: Sequence[FileRun], after: Sequence[FileRun]) -> Iterator[str]:
    was, now = ({(run.beginning, run.tank) for run in runs} for runs in (before, after))
    for tank, count in sorted(Counter(tank for _, tank in was - now).items()):
        yield f"{count} file(s) no longer count in '{tank}'. If they should, run them again with that tank."


def _settle_times(files: Sequence[Source], earlier: Sequence[FileRun], zone: tzinfo | None) -> None:
    starts = {run.beginning: run.opened for run in earlier if run.opened >= CLOCK_WAS_SET}
    for source in files:
        source.settle_times(lambda recording: starts.get(beginning(recording), math.inf), zone)


@contextmanager
def _on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends the run cleanly. A second does what it always does."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) for number in numbers}

    def handle(number: int, frame: object) -> None:
        signal.signal(number, usual[signal.Signals(number)])
        stop()

    try:
        for number in usual:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
