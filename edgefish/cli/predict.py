"""`edgefish predict`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from edgefish.cli.output import (
    BackendOption,
    JsonFlag,
    ModelArgument,
    OverwriteFlag,
    PhotosArgument,
    Refusals,
    command,
    finish,
    progress,
)
from edgefish.core.errors import InputError


def predict(
    model: ModelArgument,
    paths: PhotosArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for masks/ and predictions.csv.")],
    labelme: Annotated[bool, typer.Option("--labelme", help="Also write pre-labels to correct in Labelme.")] = False,
    overlays: Annotated[bool, typer.Option("--overlays", help="Also draw each mask on its photo.")] = False,
    confidence: Annotated[bool, typer.Option("--confidence", help="Also write confidence maps.")] = False,
    backend: BackendOption = "auto",
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find and measure the lesions in photos."""
    import edgefish
    from edgefish.core.outputs import PREDICTIONS_TABLE
    from edgefish.data.predictions import Extras, check_nothing_is_lost, named_photos, predict_photos
    from edgefish.data.source import counted

    photos = named_photos(paths, out)
    if not overwrite:
        check_nothing_is_lost(photos, out)
    loaded = edgefish.load(model, backend)
    if (labelme or overlays or confidence) and loaded.spec.task != "segment":
        raise InputError(f"{model} is a classifier, and has no masks. Drop --labelme, --overlays and --confidence.")
    with progress("Photos") as advance:
        outcome = predict_photos(loaded, photos, out, Extras(labelme, overlays, confidence), advance)
    refused = Refusals()
    for message in outcome.refused:
        refused.add(message)
    if outcome.rows:
        used, segments = loaded.backend_in_use(), loaded.spec.task == "segment"
        judges = segments and loaded.spec.classes.diseases
        flagged = sum(bool(row["flagged"]) for row in outcome.rows) if judges else None
        unclear = sum(row["picture"] != "ok" and not row.get("flagged") for row in outcome.rows)
        folders = {"masks": segments, "overlays": overlays, "confidence": confidence, "labelme": labelme}
        written = [*(out / name for name, wanted in folders.items() if wanted), out / PREDICTIONS_TABLE]
        counts = [counted(len(outcome.rows), "photo"), *[f"{flagged} with lesions"] * bool(judges)]
        classes = Counter(row["class"] for row in outcome.rows if row.get("class"))
        counts += [f"{count} {name}" for name, count in classes.most_common()]
        counts += [f"{unclear} too dark or blurred to judge"] * bool(unclear)
        lines = [
            f"{', '.join(counts)} ({used.name}).",
            *filter(None, [loaded.caution]),
            *[f"Left {outcome.kept_labels} existing Labelme files as they were."] * bool(outcome.kept_labels),
            *(f"Wrote {path}" for path in written),
        ]
        result = {"photos": len(outcome.rows), "flagged": flagged, "unclear": unclear, "refused": outcome.refused}
        result |= {"written": written, "backend": used.name, "predictions": outcome.rows}
        following = ("data", "check", out / "labelme") if labelme else ("run", model, "VIDEO", "--out", "tank")
        lines += ["Correct the pre-labels in Labelme before you train on them."] * labelme
        finish(result, as_json, lines, command(*following) if segments else None)
    refused.fail_if_any(len(photos), "photos")
