"""Reading video: upright frames, times from timestamps, and as much of a damaged file as can be decoded."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from edgefish.core.errors import InputError
from edgefish.core.frames import BT709, UNSPECIFIED, Frame
from edgefish.core.media import plausible_time

MAX_PIXELS = 8192 * 4608
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg draws text files as video
# Before 19, PyAV fails on metadata that is not UTF-8 unless told otherwise. Python 3.10, as on a Jetson, ends at 17.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


def open_video(path: Path, threads: int = 1) -> "Video":
    """Open a video file, to be used in a `with` block by one thread."""
    try:
        # "file:" keeps a name with a colon in it from being read as a protocol.
        container = av.open(f"file:{path}", **ANY_METADATA)
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        raise InputError(f"{path} is not a video, or it was cut short. Copy or export it again.") from None
    return Video(container, str(path), threads)


class Video:
    """Owns `container`. Messages call it `name`."""

    def __init__(self, container: InputContainer, name: str, threads: int = 1) -> None:
        self.container, self.name = container, name
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        fault = None
        if not streams or container.format.name in TEXT_FORMATS or streams[0].codec_context is None:
            fault = "holds no video. Check that it is the right file."
        elif streams[0].codec_context.width * streams[0].codec_context.height > MAX_PIXELS:
            fault = "is larger than 8K. Record or export it at a smaller size."
        if fault:
            container.close()
            raise InputError(f"{name} {fault}")
        self.stream = stream = streams[0]
        decoder = stream.codec_context
        # Below about a megapixel, threads cost more than they gain.
        decoder.thread_count = threads if decoder.width * decoder.height > 1_000_000 else 1
        decoder.thread_type = "AUTO"
        self.fps = float(stream.guessed_rate or 25)  # nominal: frames carry their own times
        self.duration = self._stated_duration()
        self.frame_count = stream.frames or (round(self.duration * self.fps) if self.duration else None)
        self.failure: str | None = None  # why reading ended early
        self._aspect, self._flipped = float(stream.sample_aspect_ratio or 1), False
        self._decoded = self._damaged = self._gaps = 0
        self._position, self._step, self._timestamp = 0.0, 1 / self.fps, 0.0

    @property
    def created(self) -> float | None:
        """When recording began, if the file says. A camera whose clock was never set does not count."""
        with suppress(KeyError, ValueError):
            stated = datetime.fromisoformat(self.container.metadata["creation_time"].replace("Z", "+00:00"))
            return plausible_time(stated)
        return None

    def packets(self) -> Iterator[av.Packet]:
        try:
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)
        except av.FFmpegError as error:
            self.failure = error.strerror  # the rest of the error repeats the URL, with its password

    def frames(self, packets: Iterable[av.Packet] | None = None) -> Iterator[Frame]:
        for packet in self.packets() if packets is None else packets:
            yield from self._decode(packet)
        yield from self._decode(None)

    @property
    def cut_short(self) -> bool:
        """Once the frames are read: whether they ended before the file said that they would."""
        missing = (self.duration or 0) - self._position - self._step
        return bool(self.failure) or (self._decoded != self.stream.frames and missing > max(0.5, 3 * self._step))

    @property
    def damage(self) -> str | None:
        """Once the frames are read: what was wrong with them."""
        findings = {
            f"it is cut short after {self._position:.1f} s": self.cut_short,
            f"{self._damaged} frame(s) were damaged and left out": self._damaged,
            f"it has {self._gaps} gap(s) with no frames": self._gaps,
        }
        return "; ".join(finding for finding, found in findings.items() if found) or None

    def _decode(self, packet: av.Packet | None) -> Iterator[Frame]:
        try:
            decoded = self.stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._damaged += 1
            return
        for raw in decoded:
            if raw.is_corrupt:  # its smears could pass for lesions
                self._damaged += 1
                continue
            if raw.colorspace == UNSPECIFIED and min(raw.width, raw.height) >= 720:
                raw.colorspace = BT709  # as players assume
            if not self._decoded:  # only once: PyAV's side data keeps its frame until the garbage is collected
                self._flipped = _is_mirrored(raw)
            after_gap = self._advance(raw)
            yield Frame(raw, self._position, round(raw.rotation / 90) % 4, self._aspect, self._flipped, after_gap)

    def _advance(self, raw: av.VideoFrame) -> bool:
        """Move the position on to this frame, and say whether frames are missing before it."""
        timestamp = 0.0 if raw.pts is None else raw.pts * float(self.stream.time_base or 0)
        step, self._timestamp = timestamp - self._timestamp, timestamp
        self._decoded += 1
        if self._decoded == 1:
            return False
        step = step if step > 0 else self._step  # raw streams have no timestamps, and joined files start theirs again
        gap = step > max(1.0, 5 * self._step)
        self._gaps += gap
        self._position += step
        self._step += 0.1 * (min(step, 10 * self._step) - self._step)
        return gap

    def _stated_duration(self) -> float | None:
        """The video's own where the file has it, since the sound may run on."""
        if self.stream.duration and self.stream.time_base:
            return float(self.stream.duration * self.stream.time_base)
        with suppress(KeyError, ValueError):
            hours, minutes, seconds = map(float, self.stream.metadata["DURATION"].split(":"))  # Matroska
            return 3600 * hours + 60 * minutes + seconds - (self.container.start_time or 0) / av.time_base
        return self.container.duration / av.time_base if self.container.duration else None

    def __enter__(self) -> "Video":
        return self

    def __exit__(self, *error: object) -> None:
        self.container.close()


def _is_mirrored(raw: av.VideoFrame) -> bool:
    with suppress(KeyError, ValueError):  # no matrix, or side data of a kind that PyAV does not know
        a, b, _, c, d, *_ = memoryview(bytes(raw.side_data["DISPLAYMATRIX"])).cast("i")
        return a * d < b * c
    return False
