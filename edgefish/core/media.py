"""Facts about cameras' files, for code that should not wait for a decoder to load."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path

CLOCK_WAS_SET = 1136073600  # 2006: a camera whose clock was never set gives an earlier time
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"}
)
_CLOCK = re.compile(
    r"(?<!\d)(?P<year>20\d\d)[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)(?:(?P<apart>[-_. ])| at |(?P<iso>T))?"
    r"(?P<hours>\d\d)(?P<colon>[-_.:h])?(?P<minutes>\d\d)(?:[-_.:m]?(?P<seconds>\d\d)(?:\.\d{1,6}|\d{3})?)?(?!\d)"
    r"(?:[-_\s]?(?P<half>[AP]M(?![A-Za-z])|pm(?![a-z])|am(?=\.)|[ap]\.m\.))?"  # "am" is also a German word
    r"(?P<zone>Z(?![a-z])|[-_ ]?UTC(?![-+])|\+\d\d:?\d\d|-\d\d:\d\d|(?P<west>-(?:0[2-9]|1[0-2])[03]0(?!\d)))?"
)


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def plausible_time(stated: datetime) -> datetime | None:
    in_range = 2000 < stated.year <= datetime.now().year + 1  # on Windows, some others have no timestamp
    return stated if in_range and stated.timestamp() >= CLOCK_WAS_SET else None


def moment_of(stated: datetime, zone: tzinfo | None) -> float:
    """A time that names no zone is in `zone`, where None is this computer's."""
    return stated.replace(tzinfo=stated.tzinfo or zone).timestamp()


def time_in_name(path: Path) -> datetime | None:
    """Recorders name a file after its start, as in ch01_20261215100000.mp4 or 2026-12-15_10-00.mp4."""
    # Without seconds, four digits on their own may be a counter or a width.
    times = [each for each in _CLOCK.finditer(path.name) if each["seconds"] or each["colon"] or not each["apart"]]
    if not (found := max(times, key=lambda each: bool(each["seconds"]), default=None)):
        return None
    clock = " ".join(found[part] or "00" for part in ("year", "month", "day", "hours", "minutes", "seconds"))
    numbered = found["west"] and not found["iso"]  # without the T, -0500 may number a file
    zone = "" if numbered else re.sub(".?UTC", "Z", found["zone"] or "")
    with suppress(ValueError):
        stated = datetime.strptime(clock + zone, "%Y %m %d %H %M %S" + "%z" * bool(zone))
        if found["half"] and stated.hour <= 12:
            stated = stated.replace(hour=stated.hour % 12 + 12 * (found["half"][0] in "Pp"))
        return plausible_time(stated)
    return None
