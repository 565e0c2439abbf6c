"""A history summed up per tank. Passages are read a day at a time, so memory does not grow with the months."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from edgefish.core.media import CLOCK_WAS_SET
from edgefish.core.model_file import uses_starter
from edgefish.core.records import unit
from edgefish.monitor.calendar import Span, day_of, has_come, monday_of, span_of, with_gaps_filled
from edgefish.monitor.history import SIZE, History, Source, by_number
from edgefish.monitor.pictures import read_picture
from edgefish.monitor.report.cameras import CameraTime
from edgefish.monitor.report.duties import assign_duties
from edgefish.monitor.report.periods import Period, read_passages
from edgefish.monitor.review import Review, fair_sample, read_reviews
from edgefish.monitor.settings import ReportSettings

WORST_CASES = 6
LISTED_FILES = 50


class Case(NamedTuple):
    size: float
    start: float
    disease: str | None
    lesion_count: int | None
    confidence: float | None
    camera: str
    answer: str | None  # a reviewer's
    plain: bytes
    outlined: bytes


@dataclass
class Tank:
    """Figures per fish and figures per picture are never pooled, so one tank may have two of these."""

    name: str
    per_fish: bool
    stock: int | None
    sources: defaultdict[date, list[Source]] = field(default_factory=lambda: defaultdict(list))  # with passages then
    cameras: dict[tuple[str, str, bool], CameraTime] = field(default_factory=dict)
    synthetic: bool = False
    starter: bool = False
    days: list[Period] = field(default_factory=list)
    weeks: list[Period] = field(default_factory=list)
    worst: list[Case] = field(default_factory=list)

    @property
    def weeks_so_far(self) -> list[Period]:
        """A clock that once jumped ahead must not supply the headline for years."""
        return [week for week in self.weeks if has_come(week.start)] or self.weeks

    @property
    def camera_rows(self) -> list[CameraTime]:
        """A recorder leaves thousands of clips, so all but the latest share a row."""
        used = [camera for camera in self.cameras.values() if camera.seconds or camera.frames]
        files = sorted((camera for camera in used if not camera.live), key=lambda camera: camera.last)
        if len(files) <= LISTED_FILES + 1:
            return used
        earlier, latest = files[:-LISTED_FILES], files[-LISTED_FILES:]
        live = [camera for camera in used if camera.live]
        return [*live, CameraTime.together(earlier, f"{len(earlier):,} earlier files"), *latest]

    def as_json(self) -> dict[str, Any]:
        return {
            "tank": self.name,
            "unit": unit(self.per_fish),
            "synthetic_model": self.synthetic,
            "starter_model": self.starter,
            "stock": self.stock,
            "latest": self.weeks_so_far[-1].as_json(self.per_fish),
            "weeks": [week.as_json(self.per_fish) for week in self.weeks],
            "days": [day.as_json(self.per_fish) for day in self.days],
            "cameras": [camera.as_json() for camera in self.cameras.values()],
        }


@dataclass
class Summary:
    settings: ReportSettings
    days: list[date]
    tanks: list[Tank]
    models: list[dict[str, Any]]
    has_records: bool  # in these days. Without any, a live tank is still listed, as not seen


def summarise(history: History, since: date | None = None, until: date | None = None) -> Summary:
    """`until` is the last day included."""
    settings, zone = history.settings, history.settings.zone
    span = days_span(since, until, settings)
    tanks: dict[tuple[str, bool], Tank] = {}
    models = {}
    for source in history.sources:
        days = list(_days_with_passages(source, span, settings))
        live = source.recording is None
        if not (days or span[0] <= source.opened < span[1] or (live and source.opened < span[1])):
            continue
        key = source.tank, bool(source.per_fish)
        tank = tanks.setdefault(key, Tank(*key, settings.stock.get(source.tank)))
        about = source.device, source.camera, live
        camera = tank.cameras.setdefault(about, CameraTime(*about))
        frames_before = camera.frames
        camera.read(source, span, zone)
        for day in days:
            tank.sources[day].append(source)
        if days or camera.frames > frames_before:
            tank.synthetic |= bool(source.synthetic)
            tank.starter |= uses_starter(source.model)
            models[source.fingerprint] = _model(source)

    cameras = [camera for tank in tanks.values() for camera in tank.cameras.values()]
    recorded = {day for tank in tanks.values() for day in tank.sources} | {d for one in cameras for d in one.days}
    # A device that is off sends nothing, and the days asked for must then show as not seen.
    to_the_end = until or (since and not recorded)
    end = min(time.time(), span[1] if to_the_end else max((camera.last for camera in cameras), default=0))
    assign_duties([camera.service for camera in cameras])
    first = min((since for camera in cameras for since, _ in camera.service.duties), default=math.inf)
    edges = [span[0], end - 1] if to_the_end else [span[0]]
    asked = {day_of(edge, zone) for edge in edges if max(first, span[0]) <= edge < end}
    days = with_gaps_filled(recorded | asked, partial(_is_outage, history, first))
    reviews = read_reviews(history)
    for tank in tanks.values():
        for camera in tank.cameras.values():
            camera.add_silence(days, end, zone)
        _fill_periods(tank, days, settings, [one for one in reviews if span[0] <= one.start < span[1]])
        tank.worst = _worst_cases(tank, settings)
    listed = sorted((one for one in tanks.values() if one.weeks), key=lambda one: (by_number(one.name), one.per_fish))
    return Summary(settings, days, listed, list(models.values()), bool(recorded))


def days_span(since: date | None, until: date | None, settings: ReportSettings) -> Span:
    zone = settings.zone
    return span_of(since, 1, zone)[0] if since else -math.inf, span_of(until, 1, zone)[1] if until else math.inf


def _is_outage(history: History, on_duty_since: float, before: date, after: date) -> bool:
    """Whether a long gap between two days is real. One that a run lasted through is a step of its clock."""
    day = span_of(before, 1, history.settings.zone)
    query = "SELECT max(start >= ?2 AND start < ?3) AND max(start) >= ?3 FROM coverage WHERE source = ?1"
    live = (source for source in history.sources if source.recording is None)
    return (
        max(on_duty_since, CLOCK_WAS_SET) < day[1]
        and has_come(after)
        and not any(source.store.execute(query, (source.id, *day)).fetchone()[0] for source in live)
    )


def _days_with_passages(source: Source, span: Span, settings: ReportSettings) -> Iterator[date]:
    query, after = "SELECT min(start) FROM passages WHERE source = ? AND start >= ? AND start < ?", span[0]
    while (start := source.store.execute(query, source.within((after, span[1]))).fetchone()[0]) is not None:
        yield (day := day_of(start, settings.zone))
        after = max(span_of(day, 1, settings.zone)[1], math.nextafter(start, math.inf))


def _fill_periods(tank: Tank, days: list[date], settings: ReportSettings, reviews: list[Review]) -> None:
    spent, edges = CameraTime.together(tank.cameras.values()).days, settings.area_bands
    own = [*tank.sources, *(day for day, seconds in spent.items() if seconds)]
    first, last = min(own, default=date.max), max(own, default=date.min)
    for monday, weekdays in groupby((day for day in days if first <= day <= last), monday_of):
        week, week_flags, read = Period(monday, np.zeros(len(edges) + 1, int), tank.stock), [], []
        for day in weekdays:
            period = Period(day, np.zeros_like(week.bands), tank.stock)
            sources, span = tank.sources.get(day, ()), span_of(day, 1, settings.zone)
            flags = read_passages(period, sources, span, edges)
            read += [(source, span) for source in sources]
            period.count(flags)
            period.watched, period.expected = spent[day]["ok"], spent[day].total()
            tank.days.append(period)
            week.add(period)
            week_flags.append(flags)
        week.count(np.concatenate(week_flags))
        week.reviews = [one for one in reviews if tank.per_fish and (one.tank, one.week) == (tank.name, monday)]
        week.sample = fair_sample(week.reviews, read)
        tank.weeks.append(week)
    for periods in (tank.days, tank.weeks):
        _mark_model_changes(periods)


def _mark_model_changes(periods: list[Period]) -> None:
    seen = [period for period in periods if period.models]
    before = set(list(seen[0].models)[:1] if seen else [])
    came: set[str] = set()
    for period in seen:
        now = set(period.models)
        completes_a_swap, came = now == came, now - before
        if now != before and not completes_a_swap:
            period.new_models = [name for fingerprint, name in period.models.items() if fingerprint in (came or now)]
        before = now


def _worst_cases(tank: Tank, settings: ReportSettings) -> list[Case]:
    """Of the latest week with lesions."""
    week = next((week for week in reversed(tank.weeks_so_far) if week.lesions), None)
    if week is None:
        return []
    answers = {review.lot: review.answer for review in week.reviews}
    query = f"""SELECT {SIZE}, start, disease, lesion_count, confidence, lot, id
        FROM passages JOIN pictures ON passage = id
        WHERE source = ? AND start >= ? AND start < ? AND verdict = 'lesion' ORDER BY 1 DESC LIMIT {WORST_CASES}"""
    found = [
        (row, source)
        for day, sources in tank.sources.items()
        if monday_of(day) == week.start
        for source in sources
        for row in source.store.execute(query, source.within(span_of(day, 1, settings.zone)))
    ]
    return [
        Case._make((*row[:-2], source.camera, answers.get(row[-2]), *pictures))
        for row, source in sorted(found, key=lambda item: -item[0][0])[:WORST_CASES]
        if (pictures := read_picture(source.store, row[-1]))
    ]


def _model(source: Source) -> dict[str, Any]:
    accuracy = json.loads(source.accuracy, parse_constant=lambda _: None)
    rates = {key: accuracy.get(key) for key in ("sensitivity", "false_alarm_rate", "lesion_iou")}
    return {"model": source.model, "fingerprint": source.fingerprint, "synthetic": bool(source.synthetic), **rates}
