"""What every source of pictures offers the loop."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from typing import NamedTuple

from edgefish.core.frames import Frame, Picture
from edgefish.runtime.settings import Camera

BRIEF_LOSS = 1.0  # seconds of bad pictures through which fish are still followed
EarlierStart = Callable[[str], float]  # of a recording that was run before; infinite for any other


class Shot(NamedTuple):
    picture: Picture
    time: float  # since the Unix epoch
    position: float  # never steps back, whatever the clock does
    arrived: float  # by time.perf_counter()
    dropped: int = 0  # frames before this one that there was no time to decode
    photo: tuple[str, str] | None = None  # the location and `recording` of a picture that stands alone
    trail: str = ""  # of a video file, up to here


class Gap(NamedTuple):
    """No pictures, from the last shot to the next."""

    cause: str


def intact_or_gaps(frames: Iterable[Frame]) -> Iterator[Frame | Gap]:
    """A gap stands for each second of damage, so that even endless damage is reported, and can be stopped."""
    last = 0.0
    for frame in frames:
        if not frame.damaged or frame.position - last > BRIEF_LOSS:
            last = frame.position
            yield Gap("The video is damaged.") if frame.damaged else frame


class Source(ABC):
    live = False  # it does not wait, so only its newest picture is kept
    stills = False  # its pictures have nothing to do with each other
    recording: str | None = None  # identifies content that can be run again
    frame_count: int | None = None
    start: float  # the time of position 0

    def __init__(self, camera: Camera, location: str) -> None:
        self.camera = camera
        self.location = location  # with no secret in it
        self.problems: list[str] = []  # for the user, at the end
        self.complete = False

    @property
    def identity(self) -> str:
        """With no secret in it, and the same for two runs that watch one camera."""
        return self.location

    def settle_times(self, earlier: EarlierStart, zone: tzinfo | None) -> None:  # noqa: B027 (a live camera has none)
        """A time that a file states is in `zone` unless it names another. Without one, the file's own time is used.

        That moves on when the file is copied, which must not move its fish to another day.
        """

    def begin(self) -> None:  # noqa: B027 (a file has its own clock)
        """Watching starts now. The minutes in which engines were built are no outage."""

    @abstractmethod
    def read(self, stop: threading.Event) -> Iterator[Shot | Gap]:
        """Called once, on a thread that alone opens, reads and closes the source."""
