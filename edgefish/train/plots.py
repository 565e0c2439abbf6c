"""Pictures that show how a run went."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from edgefish.core.class_metrics import roc_curve
from edgefish.core.files import atomic_path
from edgefish.core.model import Model
from edgefish.core.overlay import draw_overlay
from edgefish.core.subsets import at_random
from edgefish.data.cache import Kept

CURVES = ("lesion_iou", "body_iou", "miou", "sensitivity", "false_alarm_rate", "accuracy", "f1")


def draw_curves(history: list[dict[str, Any]], path: Path) -> None:
    figure = Figure((11, 4), layout="constrained")
    shown = {"training": ("loss", "accuracy", "lpfa_weight"), "validation": CURVES}
    for axes, (part, names) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        for name in names:
            if points := [(row["epoch"], row[part][name]) for row in history if row[part].get(name) is not None]:
                axes.plot(*zip(*points, strict=True), label=name, marker="." * (len(history) < 30))
        axes.set(title=part, xlabel="epoch", ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend()
    save(figure, path)


def draw_samples(model: Model, pictures: Sequence[Kept], path: Path) -> None:
    """Validation pictures: their labels, and beside each the prediction."""
    panels, classes = [], model.spec.classes
    for kept in at_random(pictures, 12):
        rgb = kept.read_photo(kept.size)
        if kept.label is None:
            panels.append(("labels", draw_overlay(rgb, kept.read_labels(kept.size).mask, classes)))
            panels.append(("prediction", draw_overlay(rgb, model.predict(rgb).mask, classes)))
        else:
            name, probability = max(model.classify(rgb).items(), key=lambda item: item[1])
            panels.append((f"is: {classes.diseases[kept.label]}\nsaid: {name} ({probability:.0%})", rgb))
    draw_panels(panels, 6, path)


def draw_panels(panels: Sequence[tuple[str, np.ndarray]], columns: int, path: Path) -> None:
    rows = -(-len(panels) // columns)
    figure = Figure((2.6 * columns, 2.7 * rows), layout="constrained")
    for place, (title, rgb) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(rgb)
        axes.set_title(title, fontsize=8, parse_math=False)
        axes.set_axis_off()
    save(figure, path)


def draw_classifier_scores(labels: np.ndarray, probabilities: np.ndarray, summary: dict[str, Any], path: Path) -> None:
    """The confusion matrix, and each class's ROC curve against the rest."""
    figure = Figure((14, 6), layout="constrained")
    matrix, roc = figure.subplots(1, 2)
    names, confusion = list(summary["per_class"]), np.array(summary["confusion"])
    matrix.imshow(confusion, cmap="Blues")
    for (row, column), count in np.ndenumerate(confusion):
        matrix.text(column, row, count, ha="center", va="center", c="w" if count > confusion.max() / 2 else "k")
    matrix.set_xticks(range(len(names)), names, rotation=35, ha="right", parse_math=False)
    matrix.set_yticks(range(len(names)), names, parse_math=False)
    matrix.set(xlabel="predicted", ylabel="true")
    for index, (name, scores) in enumerate(summary["per_class"].items()):
        if scores["auc"] is not None:
            roc.plot(*roc_curve(labels == index, probabilities[:, index]), label=f"{name} (AUC {scores['auc']:.3f})")
    roc.set(xlabel="false positive rate", ylabel="true positive rate")
    for text in roc.legend().get_texts():
        text.set_parse_math(False)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    with atomic_path(path, durable=False) as scratch:
        figure.savefig(scratch)
