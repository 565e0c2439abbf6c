"""How far a reduced-precision graph or an engine agrees with the float network. It needs no labels.

Only verdicts that the float network held firmly count, so that rounding noise on a doubtful edge fails nothing.
"""

from collections.abc import Iterable

import numpy as np

from edgefish.core.backend import BODY, LESION, Scores
from edgefish.core.classes import IGNORE
from edgefish.core.spec import ModelSpec

FIRM_MARGIN = 1.0  # in logits: a probability outside 0.27 to 0.73
SOME_DISEASE = 254  # firmly lesion, of no firm disease
SLACK = 20  # cells of assumed agreement, so that a stray cell on a tiny lesion fails nothing
LEAST_AGREEMENT = 0.9  # a collapse scores near 0


def verdicts(spec: ModelSpec, scores: Scores, margin: float = 0.0) -> np.ndarray:
    """(N, h, w) class ids on the score grid, IGNORE where a verdict is closer than `margin`."""
    first, ranked = spec.classes.first_disease, np.sort(scores.disease, 1)
    disease = (scores.disease.argmax(1) + first).astype(np.uint8)
    if ranked.shape[1] > 1:
        disease[ranked[:, -1] - ranked[:, -2] < margin] = SOME_DISEASE
    if spec.task == "classify":
        return disease
    factor = scores.maps.shape[-1] // disease.shape[-1]
    lesion, body = scores.maps[:, LESION] - spec.lesion_logit, scores.maps[:, BODY]
    sound = np.where(np.abs(body) < margin, IGNORE, body > 0) if spec.classes.body else 0
    if not spec.classes.diseases:  # it only finds fish, and nothing reads its lesion scores
        return np.asarray(sound, np.uint8)
    classes = np.where(lesion > 0, disease.repeat(factor, 1).repeat(factor, 2), sound)
    return np.where(np.abs(lesion) < margin, IGNORE, classes).astype(np.uint8)


def agreement(spec: ModelSpec, expected: Iterable[np.ndarray], scores: Iterable[Scores]) -> float:
    """The lower of the lesions' and the bodies' IoU with the firm verdicts. 0 if a score is not finite.

    If a disease keeps under half of its cells, that share counts too.
    """
    pairs = np.zeros((256, 256), np.int64)
    for firm, found in zip(expected, scores, strict=True):
        if not all(np.isfinite(part).all() for part in found):
            return 0.0
        pairs += np.bincount((firm.astype(np.intp) * 256 + verdicts(spec, found)).ravel(), minlength=256**2).reshape(
            256, 256
        )
    first, named = spec.classes.first_disease, pairs[:SOME_DISEASE]
    if spec.task == "classify":
        return float(named.trace() / named.sum()) if named.any() else 1.0
    firm = pairs[:IGNORE]
    overlaps = [(firm[start:, start:].sum(), firm.sum() - firm[:start, :start].sum()) for start in (1, first)]
    shares = [(shared + SLACK) / (union + SLACK) for shared, union in overlaps]
    kept = (named.diagonal()[first:] + SLACK) / (named[first:].sum(1) + SLACK)
    return float(min([*shares, *kept[kept < 0.5]]))
