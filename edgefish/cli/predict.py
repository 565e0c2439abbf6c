"""`edgefish predict`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefish.cli.output import (
    BackendOption,
    JsonFlag,
    ModelArgument,
    OverwriteFlag,
    PhotosArgument,
    Refusals,
    check_model_is_first,
    command,
    finish,
    note,
    progress,
)
from edgefish.core.errors import InputError
from edgefish.core.imports import importing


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
    with importing("cv2"):
        import edgefish
        from edgefish.core.outputs import PREDICTIONS_TABLE
        from edgefish.data.prediction_table import PredictionTable
        from edgefish.data.predictions import Extras, given_photos, predict_photos
        from edgefish.data.source import counted, some

    check_model_is_first(model)
    given, table = given_photos(paths, out), PredictionTable(out, overwrite)
    loaded = edgefish.load(model, backend)
    photos = table.name_outputs(given, classifying=loaded.spec.task == "classify")
    if (labelme or overlays or confidence) and loaded.spec.task != "segment":
        raise InputError(f"{model} is a classifier, and has no masks. Drop --labelme, --overlays and --confidence.")
    with progress("Photos") as advance:
        outcome = predict_photos(loaded, photos, table, Extras(labelme, overlays, confidence), advance)
    for labels in outcome.outdated_labels:
        note(f"Warning: {labels} was corrected before its photo changed. Check that its outlines still fit.")
    if edited := outcome.edited_masks:
        note(f"Warning: kept {counted(len(edited), 'edited mask')} ({some(edited)}), which --overwrite would replace.")
    refused = Refusals()
    for message in outcome.refused:
        refused.add(message)
    if outcome.rows:
        used, segments = loaded.backend_in_use(), loaded.spec.task == "segment"
        folders = {"masks": segments, "overlays": overlays, "confidence": confidence, "labelme": labelme}
        written = [*(out / name for name, wanted in folders.items() if wanted), out / PREDICTIONS_TABLE]
        totals = outcome.totals(judged=segments and bool(loaded.spec.classes.diseases))
        counts = ", ".join([counted(totals["photos"], "photo"), *_findings(totals, outcome.rows)])
        lines = [f"{counts} ({used.name}).", *filter(None, [loaded.caution])]
        if segments and (numbered := sum(name != photo.stem for name, photo in photos.items())):
            lines.append(f"{PREDICTIONS_TABLE} names the masks of {counted(numbered, 'photo')} whose name was taken.")
        if outcome.kept_labels:
            lines.append(f"Left {outcome.kept_labels} corrected Labelme files as they were.")
        lines += (f"Wrote {path}" for path in written)
        if labelme:
            lines.append("Correct the pre-labels in Labelme before you train on them.")
        details = {"refused": outcome.refused, "written": written, "backend": used.name, "predictions": outcome.rows}
        following = ("data", "check", out / "labelme") if labelme else ("run", model, "VIDEO", "--out", "tank")
        finish({**totals, **details}, as_json, lines, command(*following) if segments else None)
    refused.fail_if_any(len(photos), "photos")


def _findings(totals: dict[str, Any], rows: list[dict[str, Any]]) -> Iterator[str]:
    if totals["flagged"] is not None:
        yield f"{totals['flagged']} with lesions"
    for name, count in Counter(row["class"] for row in rows if row.get("class")).most_common():
        yield f"{count} {name}"
    if totals["unclear"]:
        yield f"{totals['unclear']} too dark, blurred or grey to judge"
    if totals["no_fish"]:
        yield f"{totals['no_fish']} with no fish found"
