"""edgefish run"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefish.cli.output import BACKEND_HELP, JsonFlag, check_model_is_first, command, finish, note, percent, progress
from edgefish.core.imports import importing

if TYPE_CHECKING:
    from edgefish.runtime.loop import Summary

SOURCES_HELP = "Video files, photo folders, rtsp:// or http:// cameras, usb:0, or 'gst:PIPELINE'."


def run(
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help="A .edgefish file, a run or starter.")] = None,
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE", help=SOURCES_HELP)] = None,
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Its history is continued.")] = None,
    config: Annotated[Path | None, typer.Option(help="A site file. The command line overrides it.")] = None,
    tank: Annotated[str | None, typer.Option(help="The tank that every SOURCE shows. By default, one each.")] = None,
    inspector: Annotated[Path | None, typer.Option(metavar="MODEL", help="A larger model for each fish.")] = None,
    every_frame: Annotated[bool, typer.Option("--every-frame", help="Run the model on unchanged scenes too.")] = False,
    overlay: Annotated[bool, typer.Option("--overlay", help="Write each video file with its masks drawn.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Show the cameras and the report in a browser.")] = False,
    duration: Annotated[float | None, typer.Option(min=0.1, help="Stop after so many seconds.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=256, help="For inference. By default, all cores.")] = None,
    backend: Annotated[str | None, typer.Option(help=BACKEND_HELP)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Watch cameras, videos or photos, and record each passing fish."""
    with importing("cv2"):
        import logging
        from dataclasses import asdict

        import edgefish
        from edgefish.cli.site import Site, read_site, run_site, shared_tanks
        from edgefish.core.errors import EdgefishError, InputError
        from edgefish.runtime.sources import cameras_for, open_sources

    check_model_is_first(model or "")
    if tank is not None and not (sources and 0 < len(tank.strip()) <= 200):
        raise InputError("--tank takes a name of 1 to 200 characters, for the sources on the command line.")
    given = {"model": model and Path(model), "inspector": inspector, "out": out, "threads": threads}
    overrides = {**given, "every_frame": every_frame, "backend": backend}
    site = read_site(config) if config else Site()
    site = site.model_copy(update={key: value for key, value in overrides.items() if value})
    if not (site.model and site.out and (sources or site.cameras)):
        missing = "model" if not site.model else "out" if sources or site.cameras else "cameras"
        raise InputError(
            f"{config} has no '{missing}'. Add it."
            if config
            else "Give a model, a source and a folder: edgefish run MODEL SOURCE... --out DIR, or --config SITE.toml"
        )
    opened = open_sources(site.cameras, config.parent, site.out) if config and not sources else None
    opened = opened or open_sources(cameras_for(sources or [], tank), out=site.out)
    for message in shared_tanks(opened, site.out) if sources and not tank else ():
        note(message)

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("edgefish").setLevel(logging.INFO)
    loaded = edgefish.load(site.model, site.backend)
    if loaded.caution:
        note(loaded.caution)
    with progress("Frames") as advance:
        summary, written = run_site(
            site, opened, loaded, site.out, overlay=overlay, serve=serve, progress=advance, duration=duration
        )
    for problem in summary.problems:
        note(f"Warning: {problem}")
    if summary.frames and summary.not_seen.get("fault") == summary.frames:
        raise EdgefishError(f"{site.model} gave no finite output. Export it again at a higher precision.")
    if not summary.frames and summary.problems and all(source.complete for source in opened):
        raise InputError("No picture could be read. The warnings above name the files.")
    if duration and not summary.frames and all(source.live for source in opened):
        raise EdgefishError("No camera gave a picture. The warnings above say why.")
    lines = [*describe(summary), *(f"Wrote {path}" for path in written)]
    finish({**asdict(summary), "written": written}, as_json, lines, command("report", site.out))


def describe(summary: Summary) -> Iterator[str]:
    yield f"{summary.frames} frames at {summary.fps:.0f} a second, {summary.dropped} dropped ({summary.backend})."
    if summary.not_seen:
        yield "Frames not seen: " + ", ".join(f"{count} {state}" for state, count in summary.not_seen.items()) + "."
    if "grey" in summary.not_seen:
        yield "The model learnt from colour, and would miss lesions in grey. Train on grey too, or set judge_grey."
    lesions, assessed = summary.verdicts["lesion"], summary.verdicts["lesion"] + summary.verdicts["healthy"]
    counted = "fish passages" if summary.per_fish else "pictures (the model has no body class, so these are not fish)"
    share = f", {lesions} of them with lesions ({percent(lesions / assessed)})" if assessed else ""
    yield f"{summary.passages} {counted}: {assessed} assessed{share}."
    if summary.not_assessable:
        yield "Not assessable: " + ", ".join(f"{count} {why}" for why, count in summary.not_assessable.items()) + "."
