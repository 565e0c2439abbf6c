"""Days and weeks in the site's time zone. None is the system's zone, and weeks start on Monday."""

from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
DAY = 86400  # seconds
LONGEST_FILLED_GAP = 90  # days; a device that woke up in 1970 must not fill the report with empty weeks

Span = tuple[float, float]


def local_time(moment: float, zone: tzinfo | None) -> datetime:
    instant = EPOCH + timedelta(seconds=moment)
    return instant.astimezone(_zone_on(instant, zone))


def day_of(moment: float, zone: tzinfo | None) -> date:
    return local_time(moment, zone).date()


def has_come(day: date) -> bool:
    """Somewhere, since the site's zone may be ahead of this computer's."""
    return day <= date.today() + timedelta(1)


def monday_of(day: date) -> date:
    return day - timedelta(day.weekday())


def span_of(first: date, days: int, zone: tzinfo | None) -> Span:
    zone = _zone_on(first, zone)
    start, stop = (datetime.combine(first + timedelta(offset), time(), zone).timestamp() for offset in (0, days))
    return start, stop


def with_gaps_filled(days: Iterable[date], is_outage: Callable[[date, date], bool]) -> list[date]:
    filled: list[date] = []
    for day in sorted(set(days)):
        if filled and ((gap := (day - filled[-1]).days) <= LONGEST_FILLED_GAP or is_outage(filled[-1], day)):
            filled += [day - timedelta(back) for back in range(gap - 1, 0, -1)]
        filled.append(day)
    return filled


def _zone_on(day: date, zone: tzinfo | None) -> tzinfo | None:
    """An unset clock starts in 1970, and Windows cannot give its own zone so early."""
    return zone or (timezone.utc if day.year <= EPOCH.year else None)
