"""What was seen of one tank in one day or week."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from typing import Any

import numpy as np

from edgefish.core.model_file import uses_starter
from edgefish.monitor.history import SIZE, Source
from edgefish.monitor.prevalence import Estimate, Tally, corrected, error_rates, prevalence
from edgefish.monitor.review import Review

LEAST_ANSWERS = 10  # on each verdict, or half of its passages; a figure from fewer would mislead


@dataclass
class Period:
    start: date
    bands: np.ndarray  # passages with lesions in each area band
    stock: int | None
    assessed: int = 0
    lesions: int = 0
    estimate: Estimate | None = None  # None is "not seen"
    unassessed: Counter[str] = field(default_factory=Counter)  # by reason
    diseases: Counter[str] = field(default_factory=Counter)
    watched: float = 0  # camera-seconds with a usable picture
    expected: float = 0  # camera-seconds that there could have been
    models: dict[str, str] = field(default_factory=dict)  # names by fingerprint
    new_models: list[str] = field(default_factory=list)  # those that came, or those that stayed when another went
    reviews: list[Review] = field(default_factory=list)
    sample: list[Review] = field(default_factory=list)  # those of them that stand for all its passages

    def add(self, other: "Period") -> None:
        self.bands = self.bands + other.bands
        self.unassessed += other.unassessed
        self.diseases += other.diseases
        self.watched += other.watched
        self.expected += other.expected
        self.models |= other.models

    def count(self, flags: np.ndarray) -> None:
        self.assessed, self.lesions = len(flags), int(np.count_nonzero(flags))
        self.estimate = prevalence(flags, self.stock)

    @property
    def coverage(self) -> float | None:
        return min(1.0, self.watched / self.expected) if self.expected else None

    def tally(self, verdict: str) -> Tally:
        answers = Counter(review.answer for review in self.sample if review.verdict == verdict)
        return Tally(answers["lesion"], answers["lesion"] + answers["healthy"])

    @property
    def corrected(self) -> Estimate | None:
        hits, misses = self.tally("lesion"), self.tally("healthy")
        sizes = (hits, self.lesions), (misses, self.assessed - self.lesions)
        if not self.estimate or any(tally.reviewed < min(LEAST_ANSWERS, size / 2) for tally, size in sizes):
            return None
        return corrected(self.estimate, hits, misses, self.stock)

    @property
    def tank_accuracy(self) -> tuple[Estimate | None, Estimate | None]:
        hits, misses = self.tally("lesion"), self.tally("healthy")
        if not (self.estimate and self.corrected and hits.reviewed and misses.reviewed):
            return None, None
        return error_rates(self.estimate.share, hits, misses)

    def as_json(self, per_fish: bool) -> dict[str, Any]:
        share, low, high = self.estimate or (None,) * 3
        fixed = self.corrected or (None,) * 3
        return {
            "start": self.start.isoformat(),
            "assessed": self.assessed,
            "with_lesions": self.lesions,
            "not_assessable": self.unassessed.total(),
            "prevalence": share,
            "low": low if per_fish else None,
            "high": high if per_fish else None,
            "reviewed": len(self.reviews),
            **dict(zip(("corrected", "corrected_low", "corrected_high"), fixed, strict=True)),
            "hours_watched": self.watched / 3600,
            "coverage": self.coverage,
            "models": " + ".join(self.models.values()),
            "starter_model": any(map(uses_starter, self.models.values())),
            "area_bands": self.bands.tolist(),
            "diseases": dict(self.diseases),
        }


def read_passages(
    period: Period, sources: Sequence[Source], span: tuple[float, float], edges: Sequence[float]
) -> np.ndarray:
    """Add the passages in `span` to `period`, and return the assessed ones' flags in time order."""
    where = "FROM passages WHERE source = ? AND start >= ? AND start < ? AND verdict"
    assessed = [np.empty((0, 2))]
    for source in sources:
        store, key = source.store, source.within(span)
        rows = store.execute(f"SELECT start, verdict = 'lesion' {where} IN ('lesion', 'healthy')", key)
        assessed.append(np.fromiter(chain.from_iterable(rows), float).reshape(-1, 2))
        lesions = store.execute(f"SELECT {SIZE}, coalesce(disease, 'unnamed') {where} = 'lesion'", key).fetchall()
        bands = np.searchsorted(edges, [size for size, _ in lesions], side="right")
        period.bands += np.bincount(bands, minlength=len(edges) + 1)
        period.diseases.update(disease for _, disease in lesions)
        others = f"SELECT coalesce(reason, 'unclear'), count(*) {where} NOT IN ('lesion', 'healthy') GROUP BY 1"
        period.unassessed.update(dict(store.execute(others, key)))
        period.models[source.fingerprint] = source.model
    passages = np.concatenate(assessed)
    return passages[np.argsort(passages[:, 0], kind="stable"), 1] > 0
