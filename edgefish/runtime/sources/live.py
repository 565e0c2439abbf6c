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
from edgefish.runtime.sources.backlog import Backlog
from edgefish.runtime.sources.base import Gap, Shot, Source, intact_or_gaps

log = logging.getLogger(__name__)
FIRST_RETRY, LONGEST_RETRY = 0.5, 3.0  # seconds
JITTER = 0.5  # how far a camera's timestamps may lead or trail the clock
ENDLESS = 2**31 - 1  # bytes: the length that some cameras state for a live stream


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
                    for frame in intact_or_gaps(self.frames(video)):
                        if isinstance(frame, Gap):
                            yield frame
                            continue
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
        return video.all_frames()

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
            self._check_is_live(video)
            self._backlog = Backlog()
            decoder = None if self._decoder_failed else self._decoders.get(video.stream.codec_context.name)
            self._on_gstreamer, self._decoder_failed = bool(decoder), False
            if not decoder:
                yield video
                return
            try:
                with gstreamer.decoded(video, self._backlog.keep_up(video.packets()), decoder, timeout, stop) as piped:
                    yield piped
            except gstreamer.PipelineError as error:
                if self.camera.decoder == "auto" and not (video.failure or stop.is_set()):
                    self._decoder_failed = True
                    log.warning("%s is decoded in software until it next reconnects. %s", self.camera.name, error)
                raise

    def frames(self, video: Video) -> Iterator[Frame]:
        decodes_rtsp = self._rtsp and not self._on_gstreamer
        return video.all_frames(self._backlog.keep_up(video.packets()) if decodes_rtsp else None)

    def _check_is_live(self, video: Video) -> None:
        """Reconnecting to a recording would count its fish again and again. Live RTSP may state a length too."""
        container = video.container
        if container.format.name in ("hls", "dash"):
            raise InputError("HLS and DASH bring seconds of video at a time. Use the camera's rtsp:// address.")
        ended_as_stated = self._backlog.span > 1 and abs(self._backlog.span - (video.duration or 0)) < 1  # last time
        is_file = 0 < (container.size or 0) < ENDLESS and container.format.name not in ("mpjpeg", "jpeg_pipe")
        if ended_as_stated if self._rtsp else video.duration or is_file:
            raise InputError("This address is a recording, not a camera. Download it and run the file.")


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
