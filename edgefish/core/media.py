"""Facts about cameras' files, for code that should not wait for a decoder to load."""

UNSET_CLOCK_YEAR = 2005  # a camera whose clock was never set gives this year or an earlier one
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"}
)
