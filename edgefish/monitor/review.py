"""The vet's review of a random sample of passages: what to show next, and the answers so far."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from edgefish.monitor.calendar import day_of, monday_of, span_of
from edgefish.monitor.history import History, Source, by_number
from edgefish.monitor.pictures import read_picture
from edgefish.monitor.store import explained, open_store

ANSWERS = {"lesion": "Lesion", "healthy": "No lesion", "unsure": "Can't tell"}
FAIR_SHARE = 0.9  # less than all, so that a review outlasts the next few hours of passages


class Review(NamedTuple):
    lot: int
    tank: str
    week: date
    start: float
    verdict: str
    answer: str


class Question(NamedTuple):
    lot: int
    plain: bytes
    outlined: bytes


@dataclass
class Sample:
    """One tank's week, which the review samples and corrects on its own."""

    tank: str
    week: date
    sources: list[int]
    reviews: list[Review]


def read_reviews(history: History) -> list[Review]:
    """Oldest answer first. An answer given in one copy of a store applies to the others too."""
    rows = [row for store in history.stores for row in store.execute("SELECT time, lot, answer FROM reviews")]
    answers = {lot: answer for _, lot, answer in sorted(rows)}
    sources = {(source.store, source.id): source for source in history.sources if source.per_fish}
    query = "SELECT source, start, verdict FROM passages WHERE lot = ?"
    return [
        Review(lot, source.tank, monday_of(day_of(start, history.settings.zone)), start, verdict, answer)
        for lot, answer in answers.items()
        for store in history.stores
        for number, start, verdict in store.execute(query, (lot,)).fetchall()
        if (source := sources.get((store, number))) and source.since <= start < source.until
    ]


def answered_on_files(folder: Path) -> set[int]:
    """The lots with an answer whose passage is still stored."""
    with explained(folder), closing(open_store(folder)) as store:
        query = """SELECT lot FROM reviews CROSS JOIN passages USING (lot) JOIN sources ON sources.id = source
            WHERE recording IS NOT NULL"""
        return {lot for (lot,) in store.execute(query)}


def fair_sample(reviews: Sequence[Review], read: Sequence[tuple[Source, tuple[float, float]]]) -> list[Review]:
    """The answers that are a random sample of the passages in `read`: those on nearly all of a verdict's lowest lots.

    Answers that were given before later passages came, or on another device's only, leave gaps among those lots.
    So do passages with no picture, since a full disk and the cap take whole days, and an outbreak with them.
    """
    query = "SELECT lot FROM passages WHERE source = ? AND start >= ? AND start < ? AND verdict = ? AND lot <= ?"
    fair = []
    for verdict in {review.verdict for review in reviews}:
        answered = {review.lot: review for review in reviews if review.verdict == verdict}
        limits = verdict, max(answered)
        lots = sorted(lot for one, span in read for (lot,) in one.store.execute(query, (*one.within(span), *limits)))
        so_far = enumerate(accumulate(lot in answered for lot in lots), 1)
        depth = max((count for count, answers in so_far if answers >= FAIR_SHARE * count), default=0)
        fair += [answered[lot] for lot in lots[:depth] if lot in answered]
    return fair


def list_samples(history: History) -> list[Sample]:
    """Those that have pictures in a history of one store, newest week first."""
    tanks = {source.id: source.tank for source in history.sources if source.per_fish}
    samples: dict[tuple[str, date], Sample] = {}
    # A week's edge splits at most one UTC day, so each day's first and last passage find every week.
    for source, *starts in history.stores[0].execute(
        """SELECT source, min(start), max(start) FROM pictures CROSS JOIN passages ON id = passage
        WHERE verdict IN ('lesion', 'healthy') GROUP BY source, CAST(start / 86400 AS INTEGER)"""
    ):
        for start in starts if source in tanks else ():
            key = tanks[source], monday_of(day_of(start, history.settings.zone))
            samples.setdefault(key, Sample(*key, [], [])).sources.append(source)
    for review in read_reviews(history):
        if sample := samples.get((review.tank, review.week)):
            sample.reviews.append(review)
    return sorted(samples.values(), key=lambda sample: (-sample.week.toordinal(), by_number(sample.tank)))


def next_question(history: History, sample: Sample, again: int | None = None) -> Question | None:
    """The lowest lot not yet answered, or lot `again`. Verdicts take turns, in an order that does not betray them."""
    store = history.stores[0]
    wanted = "lot = :again" if again is not None else "lot NOT IN (SELECT lot FROM reviews)"
    start, stop = span_of(sample.week, 7, history.settings.zone)
    candidates = store.execute(
        f"""SELECT min(lot), verdict, id FROM pictures CROSS JOIN passages ON id = passage
        WHERE source IN ({", ".join(map(str, set(sample.sources)))}) AND start >= :start AND start < :stop
        AND verdict IN ('lesion', 'healthy') AND {wanted} GROUP BY verdict""",
        {"start": start, "stop": stop, "again": again},
    ).fetchall()
    if not candidates:
        return None
    done = Counter(review.verdict for review in sample.reviews)
    lot, _, passage = min(candidates, key=lambda row: done[row[1]] + row[0] % 7)
    pictures = read_picture(store, passage)
    return Question(lot, *pictures) if pictures else None


def save_answer(folder: Path, lot: int, answer: str, *, change: bool = False) -> bool:
    """False if no passage has that lot. Two people may be asked about one fish, so only a `change` replaces."""
    with explained(folder), closing(open_store(folder)) as store:
        query = """INSERT INTO reviews (lot, answer, time) SELECT lot, ?1, ?2 FROM passages WHERE lot = ?3 LIMIT 1
            ON CONFLICT (lot) DO UPDATE SET answer = iif(?4, ?1, answer), time = iif(?4, ?2, time)"""
        return store.execute(query, (answer, time.time(), lot, change)).rowcount > 0
