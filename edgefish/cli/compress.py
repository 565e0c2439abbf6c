"""`edgefish compress`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import JsonFlag, OverwriteFlag, finish, note, percent, progress, table
from edgefish.cli.train import eval_command
from edgefish.core.errors import InputError
from edgefish.core.imports import importing_torch

RECOVERY_SHARE, RECOVERY_RATE = 0.125, 0.03  # of the parent's epochs and learning rate


def compress(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run of full, cgle-cfdr or transunet.")],
    flops: Annotated[float, typer.Option(metavar="FRACTION", help="The share of its FLOPs to keep, such as 0.33.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")],
    epochs: Annotated[int | None, typer.Option(help="Of recovery. Default: an eighth of the parent's.")] = None,
    data: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Its photos, if they have moved.")] = None,
    healthy: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Likewise its healthy photos.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted recovery.")] = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Prune and factorise the paper's network to a budget of FLOPs. The original then teaches it."""
    with importing_torch("Compression"):
        from edgefish.train import session
        from edgefish.train.run_folder import RunFolder

    parent = RunFolder(run).record()
    data, healthy = data or parent.data, healthy or list(parent.config.healthy)
    if missing := [path for path in (*data, *healthy) if not path.exists()]:
        raise InputError(f"{missing[0]} is gone, and recovery needs the run's photos. Give --data or --healthy.")
    settings = parent.config.model_dump(exclude={"slimming", "teacher_share", "unlabelled", "qat", "weights"}) | {
        "init": run.resolve(),
        "teacher": run.resolve(),
        "healthy": [path.resolve() for path in healthy],
        "flops": flops,
        "epochs": math.ceil(RECOVERY_SHARE * (parent.config.epochs or 1)) if epochs is None else epochs,
        "learning_rate": RECOVERY_RATE * parent.config.learning_rate,
        # The aim is the parent's own function, and small batches' statistics and LPFA's new patches lead away from it.
        "hold_statistics": True,
        "average_weights": True,
        "lpfa": False,
    }
    with progress("Recovering") as advance:
        result = session.train(
            data, out, settings, source="options", resume=resume, overwrite=overwrite, note=note, progress=advance
        )
    if result is None:
        return
    before, after = _figures(run), _figures(out)
    rows = (
        (path, f"{row['params']:,}", f"{row['gflops']:.2f}", percent(row["lesion_iou"]), percent(row["miou"]))
        for path, row in ((run, before), (out, after))
    )
    finish(
        {"run": out, **after, "parent": before},
        as_json,
        [table(("run", "parameters", "GFLOPs", "val lesion IoU", "val mIoU"), rows), f"\nWrote {out}."],
        eval_command(out, data),
    )


def _figures(path: Path) -> dict[str, float]:
    from edgefish.bench.latency import noise
    from edgefish.train.run_folder import RunFolder, best_epoch
    from edgefish.train.sensitivity import layer_flops

    run = RunFolder(path)
    network, scores = run.network()[0], best_epoch(run.history())["validation"]
    return {
        "params": sum(parameter.numel() for parameter in network.parameters()),
        "gflops": sum(layer_flops(network, noise(run.record().spec.photo_size)[0]).values()) / 1e9,
        "lesion_iou": scores["lesion_iou"],
        "miou": scores["miou"],
    }
