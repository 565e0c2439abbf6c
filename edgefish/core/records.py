"""What the camera loop observes, and the interface of those who keep or act on it.

Times are seconds since the Unix epoch.
"""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

import numpy as np

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import WHOLE, Box
from edgefish.core.prediction import Measurement

# Anything but "ok" is "not seen", and stays out of every denominator.
CameraState = Literal["ok", "offline", "dark", "frozen", "blurred", "grey", "fault"]
Verdict = Literal["lesion", "healthy", "not_assessable"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


def unit(per_fish: bool) -> str:
    """What a passage stands for."""
    return "fish" if per_fish else "picture"


@dataclass(frozen=True)
class SourceOpened:
    """Comes before a source's other records."""

    camera: str
    tank: str
    location: str  # a path or URL, with no secret in it
    time: float
    recording: str | None  # identifies a file's content, so that a second run of it replaces the first; None if live
    model_name: str
    model_fingerprint: str
    model_accuracy: dict[str, Any]
    synthetic_model: bool
    per_fish: bool  # False for a model with no body class, whose figures are per picture
    region: Box = WHOLE  # the part of the picture that is watched


@dataclass(frozen=True)
class FrameRecord:
    camera: str
    index: int
    time: float
    position: float  # seconds into the file, or since the camera was opened
    state: CameraState
    fish: int
    measurement: Measurement | None  # None unless the state is "ok"
    age: float  # seconds from decoding to this record
    trail: str = ""  # checksums of a video file up to here, with which those of a longer copy begin


@dataclass(frozen=True)
class Evidence:
    rgb: np.ndarray  # a crop of the full-resolution frame
    mask: np.ndarray  # class ids, at the same size
    classes: ClassScheme
    neighbours: np.ndarray | None = None  # bool, at the same size: what is nearer to another fish than to this one


@dataclass(frozen=True)
class Passage:
    """One fish, from entering the picture to leaving it."""

    camera: str
    start: float
    end: float
    verdict: Verdict
    reason: str | None  # why it was not assessable
    views: int
    disease: str | None
    share_of_body: float | None
    lesion_count: int | None
    irregularity: float | None
    confidence: float | None  # in the verdict
    per_view: tuple[Measurement, ...]  # how the figures moved across the inspected views
    doubtful: bool  # worth a person's correction
    evidence: Evidence | None
    # For each view that was kept: its position, and the fish's box (left, top, right, bottom) in shares of the region.
    seen_at: tuple[tuple[float, tuple[float, float, float, float]], ...] = ()


@dataclass(frozen=True)
class Coverage:
    """How a camera spent a stretch of time. Sent every few seconds, also while it is offline."""

    camera: str
    start: float
    end: float
    state: CameraState
    frames: int
    dropped: int
    detail: str | None = None  # such as the cause of an outage, or damage in a file


@dataclass(frozen=True)
class SourceClosed:
    camera: str
    time: float
    complete: bool  # a file was read to its end


Record = SourceOpened | FrameRecord | Passage | Coverage | SourceClosed


class Sink(Protocol):
    """Called from one thread. It must not wait on a network."""

    def write(self, record: Record) -> None: ...

    def close(self) -> None: ...


class Viewer(Protocol):
    """Takes overlay pictures. The loop draws one only when it is wanted."""

    def wants(self, camera: str) -> bool: ...

    def show(self, camera: str, position: float, overlay: np.ndarray) -> None: ...
