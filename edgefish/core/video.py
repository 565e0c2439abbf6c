"""Reading video: upright frames, times from timestamps, and as much of a damaged file as can be decoded."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from pydantic import TypeAdapter

from edgefish.core.errors import InputError
from edgefish.core.frames import BT709, CONVERTIBLE, RESERVED, UNSPECIFIED, Frame
from edgefish.core.media import plausible_time
from edgefish.core.smears import LONGEST_SMEAR, Smears
from edgefish.core.timeline import Timeline

MAX_PIXELS = 8192 * 4608
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg draws text files as video
CREATION_TAGS = ("com.apple.quicktime.creationdate", "creation_time")  # sharing a clip may renew the second
ONLY_DECODING_TIMES = ("avi", "asf")  # what FFmpeg gives as their frames' own times is out of order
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
        self._tick, self._by_decoding_time = float(stream.time_base or 0), container.format.name in ONLY_DECODING_TIMES
        self._timeline, self._smears, self._damaged = Timeline(1 / self.fps), Smears(decoder.thread_count), 0

    @property
    def created(self) -> datetime | None:
        """When recording began, if the file says. A camera whose clock was never set does not count."""
        for tag in CREATION_TAGS:
            with suppress(KeyError, ValueError):
                stated = self.container.metadata[tag].split(";")[0]  # FFmpeg joins a tag that comes twice
                return plausible_time(TypeAdapter(datetime).validate_python(stated))
        return None

    def packets(self) -> Iterator[av.Packet]:
        try:
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)
        except av.FFmpegError as error:
            self.failure = error.strerror  # the rest of the error repeats the URL, with its password

    def frames(self, packets: Iterable[av.Packet] | None = None) -> Iterator[Frame]:
        return (frame for frame in self.all_frames(packets) if not frame.damaged)

    def all_frames(self, packets: Iterable[av.Packet] | None = None) -> Iterator[Frame]:
        """The damaged ones too."""
        decoded = self._decode(self.packets() if packets is None else packets)
        for raw, damaged in decoded:
            timestamp = self._timestamp(raw)
            # A leap that the next frame does not share is one wrong timestamp. A live frame cannot wait for that.
            following = next(decoded, None) if self.duration and self._timeline.leaps_to(timestamp) else None
            believed = not following or self._timeline.leaps_to(self._timestamp(following[0]))
            yield self._frame(raw, damaged, timestamp if believed else None)
            if following:
                yield self._frame(*following, self._timestamp(following[0]))

    def key_frames(self) -> Iterator[Frame]:
        """Each is decoded on its own, or H.264's decoder drops many as out of order."""
        self._by_decoding_time = False
        for packet in (packet for packet in self.packets() if packet.is_keyframe):
            yield from self.frames([packet])
            self.stream.codec_context.flush_buffers()

    @property
    def cut_short(self) -> bool:
        """Once the frames are read: whether they ended before the file said that they would."""
        read = self._timeline
        missing = (self.duration or 0) - read.position - read.step
        return bool(self.failure) or (read.frames != self.stream.frames and missing > max(0.5, 3 * read.step))

    @property
    def damage(self) -> str | None:
        """Once the frames are read: what was wrong with them."""
        findings = {
            f"it is cut short after {self._timeline.position:.1f} s": self.cut_short,
            f"{self._damaged} frame(s) were damaged and left out": self._damaged,
            f"it has {self._timeline.gaps} gap(s) with no frames": self._timeline.gaps,
        }
        return "; ".join(finding for finding, found in findings.items() if found) or None

    def _decode(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.VideoFrame, bool]]:
        for packet in chain(self._smears.watch(packets), [None]):
            try:
                decoded = self.stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._damaged += 1
                self._smears.decoding_failed()
                continue
            yield from ((raw, self._smears.spoil(raw)) for raw in decoded)

    def _timestamp(self, raw: av.VideoFrame) -> float | None:
        """Raw streams have none, and program streams leave some out."""
        ticks = raw.dts if self._by_decoding_time else raw.pts
        return None if ticks is None else ticks * self._tick

    def _frame(self, raw: av.VideoFrame, damaged: bool, timestamp: float | None) -> Frame:
        if raw.colorspace in (UNSPECIFIED, RESERVED):
            raw.colorspace = BT709 if min(raw.width, raw.height) >= 720 else UNSPECIFIED  # as players assume
        elif raw.colorspace not in CONVERTIBLE:
            raise InputError(f"{self.name} is in a colour space that cannot be converted. Record it in BT.709.")
        if not self._timeline.frames:  # only once: PyAV's side data keeps its frame until the garbage is collected
            self._flipped = _is_mirrored(raw)
            self._timeline.position = self._lead(timestamp)
        self._damaged += damaged
        after_gap, turns = self._timeline.advance(timestamp, raw.key_frame), round(raw.rotation / 90) % 4
        return Frame(raw, self._timeline.position, turns, self._aspect, self._flipped, after_gap, damaged)

    def _lead(self, first: float | None) -> float:
        """The seconds that cannot be decoded, where a recorder has begun a file between two key frames."""
        lead = 0 if first is None or self.stream.start_time is None else first - self.stream.start_time * self._tick
        return lead if 5 / self.fps < lead < LONGEST_SMEAR / self.fps else 0.0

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
