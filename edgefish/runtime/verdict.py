"""From the inspected views of one fish to its record."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean, median, median_low

import numpy as np

from edgefish.core.backend import LESION
from edgefish.core.frames import Picture
from edgefish.core.geometry import Fit
from edgefish.core.prediction import Measurement, Prediction, sigmoid
from edgefish.core.records import Evidence, Passage
from edgefish.runtime.views import LARGEST_CROP, nearer_to_others

SAME_PLACE = 0.08  # of the crop
SURE = 0.7
NO_DISEASE = "the model knows no disease"


@dataclass(frozen=True)
class Finding:
    """What the model saw in one view."""

    picture: Picture
    prediction: Prediction
    measurement: Measurement
    flagged: bool
    clear: bool = True
    quality: float = 0.0
    owner: np.ndarray | None = None  # as a View's

    @property
    def certainty(self) -> float:
        """That the view shows a lesion if it is flagged, and otherwise that it shows none."""
        if self.flagged:
            return self.measurement.confidence or 0.0
        return 1 - float(sigmoid(self.prediction.maps[LESION].max()))

    def confirms(self, other: "Finding") -> bool:
        """Whether both show a lesion of about one size at one place on the fish."""
        return any(
            math.dist(place, other_place) < SAME_PLACE and 0.5 < size / other_size < 2
            for place, size in self._lesions()
            for other_place, other_size in other._lesions()
        )

    def _lesions(self) -> Iterator[tuple[tuple[float, float], float]]:
        width, height = size = self.picture.size
        for lesion in self.prediction.lesions if self.flagged else ():
            left, top, right, bottom = lesion.box
            yield ((left + right) / 2 / width, (top + bottom) / 2 / height), lesion.area / size.area

    def evidence(self) -> Evidence:
        size = Fit(self.picture.size, LARGEST_CROP).detail
        neighbours = None if self.owner is None else nearer_to_others(self.owner, size)
        return Evidence(self.picture.rgb(size), self.prediction.mask_at(size), self.prediction.spec.classes, neighbours)


def judge(camera: str, start: float, end: float, findings: list[Finding]) -> Passage:
    """`findings` come in order of time.

    A lesion must show in three views of four, or in most and alike in two, or alike in two clear views running: it
    may be on a flank that was shown only briefly. Glints do none of these.
    """
    flagged = [finding for finding in findings if finding.flagged]
    if 2 * len(flagged) > len(findings):
        diseased = len(flagged) >= 0.75 * len(findings) or any(a.confirms(b) for a, b in combinations(flagged, 2))
    else:
        diseased = any(a.clear and b.clear and a.confirms(b) for a, b in pairwise(findings))
    agreeing = [finding for finding in findings if finding.flagged == diseased]
    confidence = fmean(f.certainty if f.flagged == diseased else 1 - f.certainty for f in findings)
    measured = [finding.measurement for finding in flagged] if diseased else []
    areas: defaultdict[str | None, float] = defaultdict(float)
    for measurement in measured:
        areas[measurement.disease] += measurement.lesion_area
    shares = [m.share_of_body for m in measured if m.share_of_body is not None]
    return Passage(
        camera=camera,
        start=start,
        end=end,
        verdict="lesion" if diseased else "healthy",
        reason=None,
        views=len(findings),
        disease=max(areas, key=areas.__getitem__, default=None),
        share_of_body=median(shares) if shares else None if findings[0].measurement.body_area is None else 0.0,
        lesion_count=median_low(m.lesion_count for m in measured) if diseased else 0,
        irregularity=median(m.irregularity or 1.0 for m in measured) if diseased else None,
        confidence=confidence,
        per_view=tuple(finding.measurement for finding in findings),
        doubtful=confidence < SURE,
        evidence=max(agreeing, key=lambda finding: finding.quality).evidence(),
    )


def judge_picture(camera: str, time: float, picture: Picture, prediction: Prediction, flagged: bool) -> Passage:
    if not prediction.spec.classes.diseases:
        return not_assessable(camera, time, time, NO_DISEASE)
    return judge(camera, time, time, [Finding(picture, prediction, prediction.measurement, flagged)])


def not_assessable(camera: str, start: float, end: float, reason: str) -> Passage:
    return Passage(camera, start, end, "not_assessable", reason, 0, None, None, None, None, None, (), False, None)
