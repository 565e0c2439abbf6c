"""The report as one HTML page that needs no script and no other file."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from itertools import pairwise
from statistics import median

from edgefish.core.version import __version__
from edgefish.monitor.calendar import EPOCH, local_time, span_of
from edgefish.monitor.pages import render
from edgefish.monitor.prevalence import ASSUMED_STOCK
from edgefish.monitor.report.periods import Period
from edgefish.monitor.report.summary import Summary
from edgefish.monitor.review import ANSWERS

MOST_DAYS_CHARTED = 62


def render_report(summary: Summary, by: str = "auto", *, served: bool = False, live: bool = False) -> str:
    settings = summary.settings
    edges = [f"{100 * edge:g}" for edge in settings.area_bands]
    return render(
        "report.html",
        summary=summary,
        by=by if by != "auto" else "day" if len(summary.days) <= MOST_DAYS_CHARTED else "week",
        bands=[f"under {edges[0]}%", *(f"{low} to {high}%" for low, high in pairwise(edges)), f"{edges[-1]}% or more"],
        devices=sorted({camera.device for tank in summary.tanks for camera in tank.cameras.values()}),
        zone=settings.time_zone or _own_zone_names(summary.days),
        local=lambda moment: local_time(moment, settings.zone),
        made=datetime.now(settings.zone),
        ticks=ticks,
        assumed_stock=ASSUMED_STOCK,
        version=__version__,
        answers=ANSWERS,
        served=served,
        live=live,
    )


def _own_zone_names(days: Sequence[date]) -> str:
    """Such as CET/CEST, if the clocks change in these days."""
    midnights = (local_time(edge, None) for day in days if day.year > EPOCH.year for edge in span_of(day, 1, None))
    return "/".join(dict.fromkeys(str(midnight.tzname()) for midnight in midnights)) or "UTC"


def ticks(periods: Sequence[Period], per_fish: bool) -> list[float]:
    """Round shares from zero to above every point. The wide interval of a thin day may run off the top."""
    estimates = [period.estimate for period in periods if period.estimate]
    tops = [estimate.high if per_fish else estimate.share for estimate in estimates] or [0]
    top = max(0.04, min(max(tops), 2 * median(tops)), *(min(1, 1.2 * estimate.share) for estimate in estimates))
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.25) if top <= 5 * step)
    return [index * step for index in range(math.ceil(top / step - 1e-9) + 1)]
