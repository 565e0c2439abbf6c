"""The accuracy gate: a graph is scored as exported, against the float network on the same pictures."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edgefish.core.agreement import FIRM_MARGIN, LEAST_AGREEMENT, agreement, verdicts
from edgefish.core.backend import Backend
from edgefish.core.classes import IGNORE
from edgefish.core.geometry import Fit, Size
from edgefish.core.metrics import (
    Counts,
    band_scores,
    class_scores,
    flagged_pictures,
    pooled_overlap,
    resampled_sums,
    summarise,
)
from edgefish.core.model import Model
from edgefish.core.prediction import NonFiniteScores
from edgefish.core.spec import ModelSpec
from edgefish.data.scoring import pixel_counts, score
from edgefish.export.pictures import FishCrop, Picture, network_input

ENOUGH_DISEASED = 5  # with fewer validation pictures a score is mostly chance, and agreement decides alone
ENOUGH_PIXELS = 2000
BEYOND_CHANCE = 0.95  # the share of bootstrap resamples in which a class or the false alarms must be worse
AGREEMENT_PICTURES = 96


@dataclass(frozen=True)
class Verdict:
    accuracy: dict[str, Any]
    agreement: float
    failures: list[str]
    near_miss: bool = False  # the main score alone fails, by no more than chance explains


class Gate:
    def __init__(
        self,
        spec: ModelSpec,
        size: Size,
        original: Backend,
        validation: list[Picture],
        calibration: list[Picture],
        max_drop: float,
    ) -> None:
        self.spec = spec.model_copy(update={"photo_size": size, "frame_size": size})
        self.validation, self.max_drop = validation, max_drop
        self.accuracy, self._counts = self._score(original)
        # Training pictures make up the number: agreement needs no labels, so it cannot be flattered by them.
        pictures = [*validation, *calibration][:AGREEMENT_PICTURES]
        self.inputs = [network_input(picture, size, spec)[None] for picture in pictures]
        self.expected = []
        for picture, network_in in zip(pictures, self.inputs, strict=True):
            firm = verdicts(spec, original.infer(network_in), FIRM_MARGIN)
            fit = picture.fit if isinstance(picture, FishCrop) else Fit(picture.size, size)
            self.expected.append(np.full_like(firm, IGNORE))  # nobody reads the scores of the padding
            fit.unpad(self.expected[-1])[:] = fit.unpad(firm)

    @property
    def judges_lesions(self) -> bool:
        return self.accuracy["diseased_images"] >= ENOUGH_DISEASED

    def judge(self, backend: Backend) -> Verdict:
        try:
            accuracy, counts = self._score(backend)
        except NonFiniteScores:
            return Verdict({}, 0.0, ["its output is not finite"])
        agreed = agreement(self.spec, self.expected, map(backend.infer, self.inputs))
        failures = [f"it agrees with the float model on only {agreed:.1%}"] * (agreed < LEAST_AGREEMENT)
        failures += self._paired_drops(counts)
        if self.spec.task == "classify":  # among few pictures, a single close call outweighs the allowed drop
            key, allowed = "accuracy", max(self.max_drop, 1.5 / accuracy["images"])
        elif self.judges_lesions:
            key, allowed = "lesion_iou", self.max_drop
        else:
            return Verdict(accuracy, agreed, failures)
        before, after = self.accuracy[key], accuracy[key]
        missed = [f"{key} falls from {before:.1%} to {after:.1%}"] * (before - after > allowed)
        near_miss = not failures and allowed < before - after <= 2 * self.max_drop
        return Verdict(accuracy, agreed, failures + missed, near_miss)

    def _score(self, backend: Backend) -> tuple[dict[str, Any], list[Counts]]:
        model = Model(self.spec, lambda shape, threads: backend, most_crops=0)  # rounding could shift a crop
        if self.spec.task == "classify":
            return score(model, self.validation), []
        counts = pixel_counts(model, self.validation)
        return summarise(counts, self.spec.classes, self.spec.min_lesion_share), counts

    def _paired_drops(self, counts: list[Counts]) -> list[str]:
        """The drops that are too large beyond chance. Row 0 of the resamples is the pictures as they are."""
        if len(counts) < ENOUGH_DISEASED:
            return []
        names, first = self.spec.classes.names, self.spec.classes.first_disease
        both = np.array([[picture.confusion for picture in side] for side in (self._counts, counts)])
        sums = partial(resampled_sums, groups=range(len(counts)), resamples=500)
        resampled = np.stack([sums(side) for side in both])
        before, after = np.nan_to_num(class_scores(resampled)["iou"])
        judged = both[0].sum((0, 2)) >= ENOUGH_PIXELS
        drops = {
            f"the IoU of {name} falls": (before - after)[:, index] for index, name in enumerate(names) if judged[index]
        }
        drops["the IoU of all lesions falls"] = np.subtract(*band_scores(pooled_overlap(resampled, first)))
        healthy = ~both[0, :, first:].any((1, 2))
        flagged = [
            flagged_pictures(side, self.spec.classes, self.spec.min_lesion_share) for side in (self._counts, counts)
        ]
        alarms = healthy * np.array(flagged, int)
        drops["false alarms rise"] = sums(alarms[1] - alarms[0]) / np.maximum(sums(healthy), 1)
        return [
            f"{what} by {100 * drop[0]:.1f} points"
            for what, drop in drops.items()
            if drop[0] > self.max_drop and (drop[1:] > self.max_drop).mean() >= BEYOND_CHANCE
        ]
