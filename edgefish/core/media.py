"""Facts about cameras' files, for code that should not wait for a decoder to load."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

UNSET_CLOCK_YEAR = 2005  # a camera whose clock was never set gives this year or an earlier one
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"}
)
_CLOCK = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_.T ]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?:\d{3})?(Z?)(?!\d)"
)


def plausible_time(stated: datetime) -> float | None:
    """One that names no time zone is in this computer's."""
    return stated.timestamp() if UNSET_CLOCK_YEAR < stated.year <= datetime.now().year + 1 else None


def time_in_name(path: Path) -> float | None:
    """Recorders name a file after its start, as in ch01_20261215100000.mp4 or 2026-12-15_10-00-00.mp4."""
    with suppress(ValueError):
        if found := _CLOCK.search(path.name):
            return plausible_time(
                datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}".format(*found.groups()).replace("Z", "+00:00"))
            )
    return None
