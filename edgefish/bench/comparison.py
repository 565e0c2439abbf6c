"""Scores over seeds, and the paired bootstrap between two groups of runs (the paper's Table 4)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from edgefish.core.classes import ClassScheme
from edgefish.core.metrics import Counts, mean_scores, number, resampled_sums
from edgefish.data.sample import ClassSample, Sample, groups_of

# Each figure on the pictures as they are (element 0), then on every bootstrap resample of them.
Resampled = dict[str, np.ndarray]


def resampled_segmentation(pictures: Sequence[Counts], groups: Sequence[int], classes: ClassScheme) -> Resampled:
    confusion = resampled_sums(np.stack([picture.confusion for picture in pictures]), groups)
    bands = resampled_sums(np.stack([picture.bands for picture in pictures]), groups)
    return mean_scores(confusion, bands, classes)


def resampled_classification(labels: np.ndarray, probabilities: np.ndarray, groups: Sequence[int]) -> Resampled:
    right, drawn = resampled_sums(np.column_stack([probabilities.argmax(1) == labels, np.ones(len(labels))]), groups).T
    return {"accuracy": right / drawn}


def count_telling(samples: Sequence[Sample | ClassSample]) -> int:
    """The different pictures that a difference rests on: those with lesions outlined, if there are any."""
    diseased = [sample for sample in samples if isinstance(sample, Sample) and sample.diseases]
    return len(set(groups_of(diseased or samples)))


def over_seeds(runs: Sequence[Resampled]) -> dict[str, dict[str, Any]]:
    """Each figure's mean, sample deviation and Student's 95% interval."""
    summary = {}
    for name in runs[0]:
        values = np.array([run[name][0] for run in runs])
        mean, deviation, interval = values.mean(), None, None
        if len(values) > 1 and np.isfinite(mean):
            deviation = float(values.std(ddof=1))
            reach = stats.t.ppf(0.975, len(values) - 1) * deviation / np.sqrt(len(values))
            interval = [float(mean - reach), float(mean + reach)]
        summary[name] = {"mean": number(mean), "std": deviation, "interval": interval, "values": [*map(number, values)]}
    return summary


def paired_bootstrap(
    runs: Sequence[Resampled], others: Sequence[Resampled], telling: float = math.inf
) -> dict[str, dict[str, Any]]:
    """The difference of the two groups' means, with its 95% interval and two-sided p over resampled pictures.

    A bootstrap of a few pictures is too sure of itself, so p is at least the chance that all `telling` ones agree.
    """
    summary, least_p = {}, 2 ** (1 - telling)
    for name in runs[0]:
        difference = np.mean([run[name] for run in runs], 0) - np.mean([run[name] for run in others], 0)
        if np.isfinite(difference[0]):
            resamples = difference[1:][np.isfinite(difference[1:])]
            tail = min(np.sum(resamples <= 0), np.sum(resamples >= 0))
            summary[name] = {
                "difference": float(difference[0]),
                "interval": np.percentile(resamples, (2.5, 97.5)).tolist() if least_p < 0.05 else None,
                "p": min(1.0, max(least_p, float(2 * (tail + 1) / (len(resamples) + 1)))),
            }
    return summary
