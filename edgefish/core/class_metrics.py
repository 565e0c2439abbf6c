"""A classifier's scores: accuracy, the confusion matrix, and precision, recall, F1 and ROC for each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefish.core.metrics import class_scores, number


def roc_curve(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates at every threshold. Both kinds of picture must be present."""
    order = np.argsort(-score)
    last_of_ties = np.append(np.diff(score[order]) != 0, True)
    false, true = (np.append(0, np.cumsum(kind[order])[last_of_ties]) for kind in (~positive, positive))
    return false / false[-1], true / true[-1]


def area_under_roc(positive: np.ndarray, score: np.ndarray) -> float | None:
    if positive.all() or not positive.any():
        return None
    false, true = roc_curve(positive, score)
    return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def summarise_classes(labels: np.ndarray, probabilities: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    count = len(names)
    confusion = np.bincount(labels * count + probabilities.argmax(1), minlength=count * count).reshape(count, count)
    scores = class_scores(confusion)
    return {
        "images": len(labels),
        "accuracy": float(confusion.trace() / len(labels)),
        "precision": float(np.nanmean(scores["precision"])),
        "recall": float(np.nanmean(scores["recall"])),
        "f1": float(np.nanmean(scores["dice"])),
        "confusion": confusion.tolist(),
        "per_class": {
            name: {
                "images": int(confusion[index].sum()),
                "precision": number(scores["precision"][index]),
                "recall": number(scores["recall"][index]),
                "f1": number(scores["dice"][index]),
                "auc": area_under_roc(labels == index, probabilities[:, index]),
            }
            for index, name in enumerate(names)
        },
    }
