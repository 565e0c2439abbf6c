"""`edgefish build` and `edgefish doctor`: getting a device ready."""

from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import BackendOption, JsonFlag, command, finish, note, table


def build(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A .edgefish file, or starter.")],
    backend: BackendOption = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Build and cache this device's engines. They are checked against the file's reference results."""
    import time

    from edgefish.core.model_file import ModelFile, model_path
    from edgefish.runtime.loading import Loader

    loader, shapes = Loader(ModelFile(model_path(model)), backend), []
    spec = loader.file.manifest.spec
    if loader.backend == "tensorrt":
        note("An engine that is not cached yet can take several minutes to build.")
    for shape in spec.shapes:
        started, opened = time.perf_counter(), loader.open(shape)
        found = {"shape": shape, "size": str(spec.size(shape)), "backend": opened.name, "device": opened.device}
        shapes.append({**found, "seconds": round(time.perf_counter() - started, 2)})
    lines = [table(list(shapes[0]), [list(row.values()) for row in shapes]), "\nEach gives the reference results."]
    if loader.backend != "tensorrt":
        lines.append("This backend needs no engine. If you expected TensorRT, `edgefish doctor` says what it lacks.")
    finish({"shapes": shapes}, as_json, lines, command("bench", model))


def doctor(as_json: JsonFlag = False) -> None:
    """Show what this computer can do, and how to add what is missing."""
    from edgefish.runtime.doctor import describe_machine, findings

    machine, found = describe_machine(), [*findings(), _training()]
    lines = [*(f"{name}: {value}" for name, value in machine.items()), ""]
    lines.append(
        table(("part", "usable", ""), ((part, "yes" if usable else "no", text) for part, usable, text in found))
    )
    parts = {part: {"usable": usable, "detail": text} for part, usable, text in found}
    finish({"machine": machine, "parts": parts}, as_json, lines)


def _training() -> tuple[str, bool, str]:
    try:
        from edgefish.train.device import training_device
    except ModuleNotFoundError:
        return "training", False, 'Not installed, and a device does not need it. To add it: pip install ".[train]"'
    except (ImportError, OSError) as error:
        return "training", False, f"PyTorch does not load: {error}"
    return "training", True, training_device()
