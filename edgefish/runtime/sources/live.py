"""Live cameras, each reconnected for ever on its own thread."""

import logging
import math
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import av

from edgefish.core.errors import InputError
from edgefish.core.frames import Frame
from edgefish.core.video import ANY_METADATA, Video
from edgefish.runtime.settings import Camera
from edgefish.runtime.sources import gstreamer
from edgefish.runtime.sources.addresses import short_name
from edgefish.runtime.sources.base import Gap, Shot, Source

log = logging.getLogger(__name__)
FIRST_RETRY, LONGEST_RETRY = 0.5, 3.0  # seconds
JITTER = 0.5  # how far a camera's timestamps may lead or trail the clock
MOST_BACKLOG = 1.0  # seconds of video waiting to be decoded


class LiveCamera(Source):
    live = True

    def __init__(self, camera: Camera, location: str) -> None:
        super().__init__(camera, location)
        self._position = 0.0
        self._backlog = Backlog()
        self.begin()

    def begin(self) -> None:
        self.start, self._opened = time.time(), time.perf_counter()

    def now(self) -> tuple[float, float]:
        """The time and the position."""
        return time.time(), time.perf_counter() - self._opened

    def read(self, stop: threading.Event) -> Iterator[Shot | Gap]:
        pause = FIRST_RETRY
        while not stop.is_set():
            cause, heard = "The stream ended.", time.monotonic()
            try:
                with self.connect(stop) as video:
                    previous = -math.inf
                    for frame in self.frames(video):
                        yield self._shot(frame, frame.position - previous)
                        previous, pause, heard = frame.position, FIRST_RETRY, time.monotonic()
                    cause = self._explained(video.failure, heard) if video.failure else cause
            except av.FFmpegError as error:
                cause = self._explained(error.strerror, heard)  # the rest of it repeats the URL, with its password
            except (InputError, gstreamer.PipelineError) as error:
                cause = str(error)
            yield Gap(cause)
            stop.wait(pause)
            pause = min(2 * pause, LONGEST_RETRY)

    @abstractmethod
    def connect(self, stop: threading.Event) -> AbstractContextManager[Video]: ...

    def frames(self, video: Video) -> Iterator[Frame]:
        return video.frames()

    def _explained(self, reason: str | None, heard: float) -> str:
        """A timeout is known by its length: FFmpeg has many words for one, "invalid data" among them."""
        if time.monotonic() - heard >= self.camera.timeout:
            return "The camera does not answer."
        advice = " Check the user name and password." if "401" in (reason or "") else ""
        return f"{reason}.{advice}"

    def _shot(self, frame: Frame, step: float) -> Shot:
        """Timestamps smooth out bursts, but only the clock can be trusted for long."""
        now, clock = self.now()
        position = clock if math.isinf(step) else min(max(self._position + step, clock - JITTER), clock + JITTER)
        self._position = position = max(position, self._position + 1e-4)
        dropped, self._backlog.dropped = self._backlog.dropped, 0
        return Shot(frame, now + position - clock, position, time.perf_counter() - self._backlog.seconds, dropped)


class NetworkCamera(LiveCamera):
    def __init__(self, camera: Camera, location: str, url: str) -> None:
        super().__init__(camera, location)
        self._url, self._rtsp = url, url.lower().startswith("rtsp")
        self._on_gstreamer = self._decoder_failed = False
        self._decoders = gstreamer.hardware_decoders(camera) if self._rtsp else {}

    @property
    def identity(self) -> str:
        return short_name(self._url)

    @contextmanager
    def connect(self, stop: threading.Event) -> Iterator[Video]:
        # Sound would keep a stream alive after its video has stopped. Probing only delays the first picture.
        options = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"} if self._rtsp else {}
        options |= {"analyzeduration": "500000", **self.camera.options}
        timeout = self.camera.timeout
        container = av.open(self._url, options=options, timeout=timeout, **ANY_METADATA)
        with Video(container, "The stream") as video:
            if video.duration and not self._rtsp:  # reconnecting would count its fish again and again
                raise InputError("This address is a recording, not a camera. Download it and run the file.")
            self._backlog = Backlog()
            decoder = None if self._decoder_failed else self._decoders.get(video.stream.codec_context.name)
            self._on_gstreamer, self._decoder_failed = bool(decoder), False
            if not decoder:
                yield video
                return
            try:
                with gstreamer.decoded(video, self._backlog.keep_up(video), decoder, timeout, stop) as piped:
                    yield piped
            except gstreamer.PipelineError as error:
                if self.camera.decoder == "auto" and not (video.failure or stop.is_set()):
                    self._decoder_failed = True
                    log.warning("%s is decoded in software until it next reconnects. %s", self.camera.name, error)
                raise

    def frames(self, video: Video) -> Iterator[Frame]:
        return video.frames(self._backlog.keep_up(video) if self._rtsp and not self._on_gstreamer else None)


class UsbCamera(LiveCamera):
    @property
    def identity(self) -> str:
        return self.location.removeprefix("usb:")

    def connect(self, stop: threading.Event) -> Video:
        driver, prefix = {"win32": ("dshow", "video="), "darwin": ("avfoundation", "")}.get(sys.platform, ("v4l2", ""))
        device = prefix + self.identity
        return Video(av.open(device, format=driver, options=dict(self.camera.options)), "The device")


class Pipeline(LiveCamera):
    def __init__(self, camera: Camera, elements: list[str]) -> None:
        super().__init__(camera, f"gst:{elements[0]}")
        self._elements = elements

    @property
    def identity(self) -> str:
        return self.camera.name  # any part of a pipeline may be secret

    def connect(self, stop: threading.Event) -> AbstractContextManager[Video]:
        return gstreamer.launch(self._elements, self.camera.timeout, stop)


class Backlog:
    """How far decoding has fallen behind a camera, whose video meanwhile waits in the network's buffers."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.dropped = 0

    def keep_up(self, video: Video) -> Iterator[av.Packet]:
        """The packets, less those that must go unread to catch up: decoding can only resume at a key frame."""
        least_delay, skipping, caught_up, asked = math.inf, False, False, time.perf_counter()
        for packet in video.packets():
            now = time.perf_counter()
            caught_up = skipping and (caught_up or now - asked > 0.005)  # having to wait means an empty buffer
            if caught_up and packet.is_keyframe:
                least_delay, skipping = math.inf, False
            if packet.dts is not None and not skipping:
                delay = now - float(packet.dts * packet.time_base)
                least_delay = min(delay, least_delay + 1e-4)  # the allowance is for clocks that drift apart
                self.seconds = delay - least_delay
                skipping = self.seconds > MOST_BACKLOG
            if skipping:
                self.dropped += 1
            else:
                yield packet
            asked = time.perf_counter()
