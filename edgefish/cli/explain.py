"""`edgefish explain`."""

from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import JsonFlag, PhotosArgument, Refusals, finish, progress
from edgefish.core.errors import InputError
from edgefish.core.imports import importing_torch


def explain(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A segmenter's run folder.")],
    paths: PhotosArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the figures.")],
    as_json: JsonFlag = False,
) -> None:
    """Draw activation and confidence maps for photos."""
    from edgefish.data.prediction_table import distinct_names
    from edgefish.data.predictions import given_photos

    with importing_torch("explain"):
        from edgefish.train.activations import explanation
        from edgefish.train.plots import draw_panels
        from edgefish.train.run_folder import RunFolder

    photos, spec = distinct_names(given_photos(paths, out), {}, ()), RunFolder(run).record().spec
    if spec.task != "segment":
        raise InputError(f"{run} is a classifier, and explain draws a segmenter's maps.")
    network, written, refused = RunFolder(run).network()[0], [], Refusals()
    with progress("Photos") as advance:
        for name, photo in photos.items():
            try:
                panels = explanation(network, spec, photo)
            except InputError as error:
                refused.add(str(error))
                continue
            written.append(out / f"{name}.explained.png")
            draw_panels(panels, len(panels), written[-1])
            advance(len(written), len(photos))
    if written:
        finish({"written": written}, as_json, [f"Wrote {len(written)} figures to {out}."])
    refused.fail_if_any(len(photos), "photos")
