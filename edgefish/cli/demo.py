"""`edgefish demo`."""

from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import JsonFlag, OverwriteFlag, command, finish, note, percent, progress
from edgefish.core.errors import InputError
from edgefish.core.imports import importing_torch

FRAMES, EPOCHS, CLIP_SECONDS = 280, 30, 30
TRAINING_SEED, CLIP_SEED = 1, 2
MARKER = "SYNTHETIC.txt"
WARNING = "SYNTHETIC: these fish are drawn by a program. The figures say nothing about real ones."


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("edgefish-demo"),
    frames: Annotated[int, typer.Option(min=10, help="Training pictures to draw.")] = FRAMES,
    epochs: Annotated[int, typer.Option(min=1)] = EPOCHS,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Try the whole path, with no data. It draws a synthetic tank, trains, exports INT8 and watches a new clip."""
    import shutil

    import edgefish
    from edgefish.cli.run import describe
    from edgefish.cli.site import run_files
    from edgefish.core.files import write_atomically
    from edgefish.data.synthetic import write_clip, write_training_set
    from edgefish.data.synthetic.tank import POPULATION

    if out.is_file() or (any(out.glob("*")) and not (out / MARKER).exists()):
        raise InputError(f"{out} is not empty and holds no demo. Choose a new folder for --out.")
    photos, run, clip, results, model = (out / name for name in ("photos", "run", "clip.mp4", "tank", "tank.edgefish"))
    if model.exists() and not overwrite:
        raise InputError(f"{out} already holds a demo. Add --overwrite, or choose another --out.")
    with importing_torch("The demo"):
        from edgefish.export.config import ExportConfig
        from edgefish.export.exporter import export
        from edgefish.train.session import train

    note(WARNING)
    write_atomically(out / MARKER, f"{WARNING}\n")
    for folder in (photos, run, results):
        shutil.rmtree(folder, ignore_errors=True)
    with progress("1/4 Drawing") as advance:
        write_training_set(photos, frames, TRAINING_SEED, advance)
        truth = write_clip(clip, CLIP_SECONDS, CLIP_SEED, prevalence=0.3, progress=advance)
    with progress("2/4 Training") as advance:
        # Every picture is a scene of its own, so there are no copies to look for.
        settings = {"size": "160x160", "epochs": epochs, "split_by": "file"}
        trained = train([photos], run, settings, note=note, progress=advance)
    assert trained is not None
    note("3/4 Exporting INT8.")
    export(trained, model, ExportConfig(int8=True), note)
    loaded = edgefish.load(model)
    with progress("4/4 Watching") as advance:
        summary, written = run_files(
            loaded, [clip], results, overlay=True, progress=advance, stock={clip.stem: POPULATION}
        )

    drawn = {"fish": len(truth.passages), "with_lesions": sum(bool(fish.disease) for fish in truth.passages)}
    result = {"synthetic": True, "model": model, "lesion_iou": loaded.accuracy["lesion_iou"], "truth": drawn}
    result |= {key: getattr(summary, key) for key in ("frames", "dropped", "fps", "passages", "verdicts")}
    lines = [
        f"\n{WARNING}\n",
        f"Lesion IoU of the INT8 model on validation pictures: {percent(loaded.accuracy['lesion_iou'])}.",
        f"The clip, which it did not train on, has {drawn['fish']} fish, {drawn['with_lesions']} of them with lesions.",
        *describe(summary),
        "\nLook at:",
        *(f"  {path}" for path in (*reversed(written), run / "samples.jpg", run / "curves.png", model)),
    ]
    finish({**result, "written": written}, as_json, lines, command("report", results))
