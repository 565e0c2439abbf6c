"""Segmentation scores: the paper's eqs. 21-26 on pooled counts, and the lesion and per-picture figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import cv2
import numpy as np

from edgefish.core.classes import BACKGROUND, IGNORE, UNCERTAIN, ClassScheme
from edgefish.core.geometry import Size

SMALL_LESION_SHARE = 0.02  # the paper reports pictures with less lesion than this apart
RESAMPLES = 10_000
FILLED = 0.2  # of a picture. Where fish cover less, their lesions may be that much smaller, down to a tenth


@dataclass(frozen=True)
class Counts:
    """One picture's pixel counts. Pictures pool by adding them."""

    confusion: np.ndarray  # (truth, prediction)
    bands: np.ndarray  # (classes + 1, 2): the boundary bands' intersection and union; the last row is all lesions
    body_known: bool
    band_width: int
    fish_share: float  # of the picture, as predicted


def band_width(size: Size) -> int:
    """d of eq. 26: 2% of the diagonal, rounded up."""
    return math.ceil(0.02 * math.hypot(*size))


def boundary_band(region: np.ndarray, width: int) -> np.ndarray:
    """The pixels of a boolean region within `width` of its edge, the picture's edge included."""
    if not region.any():
        return region
    kernel = np.ones((2 * width + 1,) * 2, np.uint8)  # the same as `width` erosions by 3x3
    return region & (cv2.erode(region.view(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0) == 0)


def count_pixels(
    prediction: np.ndarray, truth: np.ndarray, classes: ClassScheme, body_known: bool = True, bands: bool = True
) -> Counts:
    fish_share = np.count_nonzero(prediction) / prediction.size if classes.body else 1
    if classes.body and not body_known:  # the labels cannot tell body from background, so neither is judged
        prediction, truth = (np.where(mask == 1, BACKGROUND, mask).astype(np.uint8) for mask in (prediction, truth))
    count, judged, width = len(classes.names), truth != IGNORE, band_width(Size.of(truth))
    pairs = truth[judged].astype(np.intp) * count + prediction[judged]
    confusion = np.bincount(pairs, minlength=count * count).reshape(count, count)
    band_counts = np.zeros((count + 1, 2), np.int64)
    for index in range(count + 1 if bands else 0):
        ours, theirs = (
            boundary_band((mask == index if index < count else classes.is_lesion(mask)) & judged, width)
            for mask in (prediction, truth)
        )
        band_counts[index] = np.count_nonzero(ours & theirs), np.count_nonzero(ours | theirs)
    return Counts(confusion, band_counts, body_known, width, fish_share)


def is_flagged(lesion_share: float, fish_share: float, min_lesion_share: float) -> bool:
    """The first two are shares of the picture, and the last is of the fish. Water must not dilute lesions."""
    return lesion_share > min_lesion_share * min(FILLED, max(FILLED / 10, fish_share))


def flagged_pictures(pictures: Sequence[Counts], classes: ClassScheme, min_lesion_share: float) -> np.ndarray:
    def lesion_share(confusion: np.ndarray) -> float:
        return confusion[:, classes.first_disease :].sum() / max(1, confusion.sum())

    return np.array([is_flagged(lesion_share(each.confusion), each.fish_share, min_lesion_share) for each in pictures])


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def pooled_overlap(confusion: np.ndarray, first: int) -> np.ndarray:
    """(..., 2): the intersection and union of classes `first` and up, taken as one, from (..., K, K) counts."""
    union = confusion.sum((-2, -1)) - confusion[..., :first, :first].sum((-2, -1))
    return np.stack([confusion[..., first:, first:].sum((-2, -1)), union], -1)


def class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Eqs. 21, 23 and 25 for each class of (..., K, K) counts. NaN marks what cannot be measured.

    A class that is there and never predicted has a precision of 0, so that missing it cannot raise the mean.
    """
    hits, true, predicted = np.diagonal(confusion, 0, -2, -1), confusion.sum(-1), confusion.sum(-2)
    return {
        "iou": _share(hits, true + predicted - hits),
        "dice": _share(2 * hits, true + predicted),
        "precision": _share(hits, np.where(predicted, predicted, true)),
        "recall": _share(hits, true),
    }


def band_scores(bands: np.ndarray) -> np.ndarray:
    """Eq. 26 from (..., 2) counts."""
    return _share(bands[..., 0], bands[..., 1])


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole, part / np.maximum(whole, 1), np.nan)


def mean_scores(confusion: np.ndarray, bands: np.ndarray, classes: ClassScheme) -> dict[str, np.ndarray]:
    """Pooled figures, from (..., K, K) and (..., K + 1, 2) counts. NaN marks what cannot be measured."""
    boundary, real = band_scores(bands), np.array(classes.names) != UNCERTAIN
    scores = class_scores(confusion)

    def mean(values: np.ndarray) -> np.ndarray:
        return _share(np.nansum(values[..., real], -1), np.isfinite(values[..., real]).sum(-1))

    return {
        "miou": mean(scores["iou"]),
        "mdice": mean(scores["dice"]),
        "precision": mean(scores["precision"]),
        "recall": mean(scores["recall"]),
        "boundary_iou": mean(boundary[..., :-1]),
        "lesion_iou": band_scores(pooled_overlap(confusion, classes.first_disease)),
        "lesion_boundary_iou": boundary[..., -1],
    }


def resampled_sums(values: np.ndarray, groups: Sequence[int], resamples: int = RESAMPLES) -> np.ndarray:
    """Sums over the first axis, the pictures: as they are, then in each bootstrap resample.

    Pictures of one group are copies, which tell no more than one, so they are drawn together. The draws are always the
    same, which pairs one model's figures with another's.
    """
    places = {group: place for place, group in enumerate(dict.fromkeys(groups))}
    count, random, totals = len(places), np.random.default_rng(0), np.zeros((len(places), *values.shape[1:]))
    np.add.at(totals, [places[group] for group in groups], values)
    draws = (random.multinomial(count, np.full(count, 1 / count), 100) for _ in range(resamples // 100))
    return np.concatenate([[totals.sum(0)], *(np.tensordot(drawn, totals, 1) for drawn in draws)])


def number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def summarise(pictures: Sequence[Counts], classes: ClassScheme, min_lesion_share: float) -> dict[str, Any]:
    """The figures of `edgefish eval`. What cannot be measured is None."""
    first = classes.first_disease
    confusions = np.stack([picture.confusion for picture in pictures])
    confusion, bands = confusions.sum(0), np.sum([picture.bands for picture in pictures], 0)
    scores = {**class_scores(confusion), "boundary_iou": band_scores(bands[:-1])}

    pixels, lesion = confusions.sum((1, 2)), pooled_overlap(confusions, first)
    true_area = confusions[:, first:].sum((1, 2))
    diseased, small = true_area > 0, true_area < SMALL_LESION_SHARE * pixels
    flagged = flagged_pictures(pictures, classes, min_lesion_share)
    found = diseased & flagged & (lesion[:, 0] > 0)
    verdicts = [(counts[first:].sum(1).argmax(), counts[:, first:].sum(0).argmax()) for counts in confusions[found]]
    named = [truth == said for truth, said in verdicts if classes.diseases[said] != UNCERTAIN]
    body_known = np.array([picture.body_known and classes.body is not None for picture in pictures])
    return {
        "images": len(pictures),
        "diseased_images": int(diseased.sum()),
        "healthy_images": int((~diseased).sum()),
        **{name: number(float(value)) for name, value in mean_scores(confusion, bands, classes).items()},
        "boundary_width": int(np.median([picture.band_width for picture in pictures])),
        "body_iou": ratio(*pooled_overlap(confusions[body_known], 1).sum(0)),
        "sensitivity": ratio(found.sum(), diseased.sum()),
        "false_alarm_rate": ratio((flagged & ~diseased).sum(), (~diseased).sum() if classes.diseases else 0),
        "disease_named": ratio(len(named), len(verdicts)),
        "disease_accuracy": ratio(sum(named), len(named)),
        "by_lesion_size": {
            name: {"images": int(chosen.sum()), "lesion_iou": ratio(*lesion[chosen].sum(0))}
            for name, chosen in (("small", diseased & small), ("large", diseased & ~small))
        },
        "per_class": {
            name: {"pixels": int(confusion[index].sum()), **{key: number(row[index]) for key, row in scores.items()}}
            for index, name in enumerate(classes.names)
        },
    }


def lesion_iou_interval(pictures: Sequence[Counts], groups: Sequence[int], classes: ClassScheme) -> list[float] | None:
    """The 95% bootstrap interval over groups of copies."""
    overlaps = pooled_overlap(np.stack([picture.confusion for picture in pictures]), classes.first_disease)
    if len(set(compress(groups, overlaps[:, 1]))) < 2:
        return None
    return np.nanpercentile(band_scores(resampled_sums(overlaps, groups, 1000)[1:]), (2.5, 97.5)).tolist()
