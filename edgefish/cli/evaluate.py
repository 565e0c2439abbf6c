"""`edgefish eval`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edgefish.cli.output import (
    BackendOption,
    DataArgument,
    JsonFlag,
    ModelArgument,
    check_plot_name,
    command,
    finish,
    note,
    percent,
    progress,
    table,
)
from edgefish.core.errors import InputError, needs_extra

SplitOption = Annotated[Literal["test", "val", "all"], typer.Option(help="The pictures to score.")]


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    split: SplitOption = "test",
    healthy: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Photos with no lesions.")] = None,
    split_by: Annotated[
        Literal["group", "file"], typer.Option(help="file also scores copies of training photos, as the papers do.")
    ] = "group",
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="A classifier's confusion and ROC.")] = None,
    backend: BackendOption = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Score a model on labelled photos that it did not train on."""
    import edgefish
    from edgefish.core.class_metrics import summarise_classes
    from edgefish.core.metrics import lesion_iou_interval, summarise
    from edgefish.data.sample import groups_of
    from edgefish.data.scoring import class_probabilities, held_out, pixel_counts

    loaded = edgefish.load(model, backend)
    spec = loaded.spec
    if plot:
        check_plot_name(plot)
        if spec.task != "classify":
            raise InputError(f"--plot draws a classifier's confusion matrix, and {model} is a segmenter. Leave it out.")
    with progress("Scoring") as advance:
        samples = held_out(loaded, data, split, split_by, healthy or (), note, advance)
        if spec.task == "classify":
            labels, probabilities = class_probabilities(loaded, samples, advance)
            scores = summarise_classes(labels, probabilities, spec.classes.diseases)
        else:
            counts = pixel_counts(loaded, samples, progress=advance)
            scores = summarise(counts, spec.classes, spec.min_lesion_share)
            scores["lesion_iou_interval"] = lesion_iou_interval(counts, groups_of(samples), spec.classes)
    used = loaded.backend_in_use()
    lines = [f"{loaded.name} on {len(samples)} pictures of split '{split}' ({used.name}).", ""]
    lines += _classifier_lines(scores) if spec.task == "classify" else _segmenter_lines(scores)
    lines += filter(None, [loaded.caution])
    if plot:
        with needs_extra("train", "--plot"):
            from edgefish.train.plots import draw_classifier_scores
        draw_classifier_scores(labels, probabilities, scores, plot)
        lines.append(f"Wrote {plot}")
    following = (
        command("export", model, "--int8", "--out", f"{Path(model).resolve().name}.edgefish")
        if Path(model).is_dir()
        else command("predict", model, "PHOTOS", "--out", "predictions")
    )
    finish({**scores, "split": split, "backend": used.name, "device": used.device}, as_json, lines, following)


def _class_table(scores: dict[str, Any], keys: tuple[str, ...]) -> str:
    rows = ((name, row[keys[0]], *(percent(row[key]) for key in keys[1:])) for name, row in scores["per_class"].items())
    return table(("class", *keys), rows) + "\n"


def _classifier_lines(scores: dict[str, Any]) -> Iterator[str]:
    yield _class_table(scores, ("images", "precision", "recall", "f1", "auc"))
    yield f"Accuracy {percent(scores['accuracy'])}, mean F1 {percent(scores['f1'])}."


def _segmenter_lines(scores: dict[str, Any]) -> Iterator[str]:
    shown = {key: percent(value) for key, value in scores.items() if value is None or isinstance(value, float)}
    interval, (small, large) = scores["lesion_iou_interval"], scores["by_lesion_size"].values()
    yield _class_table(scores, ("pixels", "iou", "dice", "precision", "recall", "boundary_iou"))
    yield table(
        ("figure", "value", ""),
        [
            (
                "lesion IoU",
                shown["lesion_iou"],
                f"95% interval {' to '.join(map(percent, interval))}" if interval else "",
            ),
            ("  lesions under 2%", percent(small["lesion_iou"]), f"{small['images']} pictures"),
            ("  larger lesions", percent(large["lesion_iou"]), f"{large['images']} pictures"),
            ("lesion Boundary IoU", shown["lesion_boundary_iou"], f"d = {scores['boundary_width']} px (median)"),
            ("body IoU", shown["body_iou"], ""),
            ("sensitivity", shown["sensitivity"], f"of {scores['diseased_images']} diseased pictures"),
            ("false alarms", shown["false_alarm_rate"], f"of {scores['healthy_images']} healthy pictures"),
            ("disease named", shown["disease_named"], "of the diseased pictures found"),
            ("  named right", shown["disease_accuracy"], ""),
            *((key, shown[key], "") for key in ("miou", "mdice", "precision", "recall", "boundary_iou")),
        ],
    )
