"""`edgefish train`."""

from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import DataArgument, JsonFlag, OverwriteFlag, command, finish, note, percent, progress
from edgefish.core.imports import importing_torch


def train(
    data: DataArgument,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")],
    model: Annotated[
        str | None,
        typer.Option(
            help="edge, edge-fast, edge-dino, full, cgle-cfdr, transunet, classifier or cnn. "
            "Default: that of --init, or edge."
        ),
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Input size. Default: from the photos.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Default: from the amount of data.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds weights and augmentation. The split stays.")] = None,
    body_class: Annotated[str | None, typer.Option(metavar="NAME|none", help="Default: fish.")] = None,
    healthy: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Photos with no lesions.")] = None,
    init: Annotated[Path | None, typer.Option(metavar="MODEL", help="Start from a trained model, or starter.")] = None,
    teacher: Annotated[Path | None, typer.Option(metavar="MODEL", help="Also learn this model's scores.")] = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(metavar="DIR|VIDEO", help="More pictures, for the teacher to label.")
    ] = None,
    qat: Annotated[bool | None, typer.Option("--qat", help="With --init: fine-tune under INT8's rounding.")] = None,
    weights: Annotated[str | None, typer.Option(help="Pretrained weights: hub, none, parts or a file.")] = None,
    lpfa: Annotated[bool | None, typer.Option(help="Lesion-preserving frequency augmentation.")] = None,
    cgle: Annotated[bool | None, typer.Option(help="Confidence-guided large-kernel encoding.")] = None,
    cfdr: Annotated[bool | None, typer.Option(help="Confidence-filtered decoder refinement.")] = None,
    split_by: Annotated[str | None, typer.Option(help="group, or file as in the papers, which leaks.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A recipe. Options override it.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a model on labelled photos."""
    with importing_torch("Training"):
        from edgefish.core.files import chosen_settings
        from edgefish.core.model_file import model_path
        from edgefish.train import session
        from edgefish.train.run_folder import best_epoch, epochs_done

    options = {"model": model, "size": size, "epochs": epochs, "seed": seed, "body_class": body_class}
    switches = {"lpfa": lpfa, "cgle": cgle, "cfdr": cfdr, "split_by": split_by, "weights": weights, "qat": qat}
    folders = {"healthy": healthy, "unlabelled": unlabelled}
    paths = {key: [path.resolve() for path in given] for key, given in folders.items() if given}
    models = {key: model_path(given).resolve() for key, given in {"init": init, "teacher": teacher}.items() if given}
    settings = chosen_settings(config, {**options, **switches, **paths, **models})
    with progress("Training") as advance:
        run = session.train(
            data,
            out,
            settings,
            source=config or "options",
            resume=resume,
            overwrite=overwrite,
            note=note,
            progress=advance,
        )
    if run is None:
        return
    history = run.history()
    best, seconds = best_epoch(history), sum(row["seconds"] for row in history)
    scores, epochs = best["validation"], epochs_done(history)
    shown = {"lesion_iou": "lesion IoU", "body_iou": "body IoU", "accuracy": "accuracy"}
    figures = ", ".join(f"{name} {percent(scores[key])}" for key, name in shown.items() if scores.get(key) is not None)
    finish(
        {
            "run": out,
            "epochs": epochs,
            "best_epoch": best["epoch"],
            "seconds": seconds,
            "validation": scores,
        },
        as_json,
        [
            f"Best of {epochs} epochs: {best['epoch']}, with {figures} on {scores['images']} val pictures.",
            f"Wrote {out}. Look at {out / 'curves.png'} and {out / 'samples.jpg'}.",
        ],
        eval_command(out, data),
    )


def eval_command(run: Path, data: list[Path]) -> str:
    from edgefish.train.run_folder import RunFolder

    record = RunFolder(run).record()
    trained = record.config
    same_data = [str(word) for folder in trained.healthy for word in ("--healthy", folder)]
    same_data += ["--split-by", "file"] * (trained.split_by == "file")
    same_data += ["--split", "val"] * (not record.has_test)
    return command("eval", run, *data, *same_data)
