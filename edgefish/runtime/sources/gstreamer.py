"""Frames from a gst-launch-1.0 process: the way to a Jetson's CSI cameras and hardware decoder."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path
from typing import IO

import av

from edgefish.core.errors import InputError
from edgefish.core.frames import BT601
from edgefish.core.video import Video
from edgefish.runtime.settings import Camera
from edgefish.runtime.sources.addresses import scrubbed

JETSON_RELEASE = Path("/etc/nv_tegra_release")
AS_I420 = " ! video/x-raw,format=I420"
JETSON_DECODER = f"nvv4l2decoder ! nvvidconv{AS_I420}"
PARSERS = {"h264": "h264parse", "hevc": "h265parse"}
# In GStreamer 1.22, y4menc writes out any padding. The width and the dropped allocation query leave rows with none.
TO_PIPE = (
    "! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,8192,8] "
    "! identity drop-allocation=true ! y4menc ! fdsink sync=false"
)
POSIX = os.name == "posix"
GRACE = 1.5  # seconds in which a pipeline may end by itself


class PipelineError(Exception):
    """Its message holds no secret."""


def require(camera: Camera) -> None:
    if not shutil.which("gst-launch-1.0"):
        raise InputError(f"Camera '{camera.name}' needs gst-launch-1.0. Install gstreamer1.0-tools and its plug-ins.")


def hardware_decoders(camera: Camera) -> dict[str, list[str]]:
    """Codec -> the elements that decode it from standard input. Other codecs are decoded in software."""
    decoder = camera.decoder
    if decoder == "auto":
        decoder = JETSON_DECODER if JETSON_RELEASE.exists() and _has_element("nvv4l2decoder") else "software"
    if decoder == "software":
        return {}
    require(camera)
    if not _has_element((*decoder.split(), "")[0]):
        raise InputError(
            f"Camera '{camera.name}' has a decoder that GStreamer does not know. Use auto, software or its elements."
        )
    return {codec: f"fdsrc blocksize=1048576 ! {parser} ! {decoder}".split() for codec, parser in PARSERS.items()}


@contextmanager
def decoded(
    video: Video, packets: Iterable[av.Packet], elements: list[str], timeout: float, stop: threading.Event
) -> Iterator[Video]:
    """`video` as GStreamer decodes it. We speak to the camera, so its password is on no command line."""

    def compressed() -> Iterator[bytes]:
        yield video.stream.codec_context.extradata or b""
        # Before a key frame the decoder would make up grey pictures, and Y4M cannot mark them as damaged.
        yield from map(bytes, dropwhile(lambda packet: not packet.is_keyframe, packets))

    # The camera's own stalls end `packets`, so the decoder gets longer: it may have to wait for a key frame.
    with launch(elements, 4 * timeout, stop, compressed()) as piped:
        if not _ends_in_nvvidconv(elements):  # Y4M has lost the camera's tags
            camera, decoder = video.stream.codec_context, piped.stream.codec_context
            decoder.color_range, decoder.colorspace = camera.color_range, camera.colorspace
        yield piped
    piped.failure = video.failure


@contextmanager
def launch(elements: list[str], timeout: float, stop: threading.Event, feed: Iterable[bytes] = ()) -> Iterator[Video]:
    with _started(elements) as (process, pipe):
        assert process.stdin and process.stderr
        output, errors, done = _Watched(pipe), deque[bytes](maxlen=1), threading.Event()
        complaints = (line for line in process.stderr if line.startswith((b"ERROR: from", b"WARNING: erroneous")))
        helpers = [
            threading.Thread(target=errors.extend, args=(complaints,), daemon=True),
            threading.Thread(target=_pump, args=(feed, process.stdin), daemon=True),
            threading.Thread(target=_end_when_due, args=(process, output, timeout, stop, done), daemon=True),
        ]
        for helper in helpers:
            helper.start()
        failure = None
        try:
            container = av.open(output, "r", "yuv4mpegpipe", {"fpsprobesize": "0"}, buffer_size=1 << 16)
            with Video(container, "The pipeline") as video:
                if _ends_in_nvvidconv(elements):
                    video.stream.codec_context.colorspace = BT601
                yield video
        except av.FFmpegError:
            failure = "The pipeline gave no picture."
        finally:
            done.set()
            while pipe.read(1 << 16):  # a pipeline that waits to write cannot end
                pass
            for helper in helpers:  # the pump reads the camera, which must not be closed under it
                helper.join()
    if errors or failure:
        raise PipelineError(scrubbed(errors[0].decode(errors="replace").strip(), elements) if errors else failure)


@contextmanager
def _started(elements: list[str]) -> Iterator[tuple[subprocess.Popen, IO[bytes]]]:
    """The video has a pipe of its own, since NVIDIA's elements print to standard output. Windows can pass none."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", 0) as pipe:
        with os.fdopen(writing, "wb"):
            process = subprocess.Popen(
                ["gst-launch-1.0", "-q", *elements, *TO_PIPE.split(), f"fd={writing if POSIX else 1}"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL if POSIX else writing,
                stderr=subprocess.PIPE,
                pass_fds=[writing] if POSIX else [],
                env=os.environ | {"LC_ALL": "C.UTF-8"},
            )
        with process:
            yield process, pipe


def _ends_in_nvvidconv(elements: list[str]) -> bool:
    """Its I420 is always BT.601 in the limited range."""
    return " ".join(elements).removesuffix(AS_I420).endswith("nvvidconv")


class _Watched:
    """A pipe that knows since when its reader has been waiting."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self.waiting_since: float | None = None

    def read(self, size: int) -> bytes:
        self.waiting_since = time.monotonic()
        content = self._pipe.read(size)
        self.waiting_since = None
        return content


def _end_when_due(
    process: subprocess.Popen, output: _Watched, timeout: float, stop: threading.Event, done: threading.Event
) -> None:
    """A CSI camera can stay locked after a client of its daemon is killed, so the pipeline is asked first."""
    while not (done.wait(0.2) or stop.is_set()):
        if (since := output.waiting_since) and time.monotonic() - since > timeout:
            break
    process.send_signal(signal.SIGINT if POSIX else signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    process.kill()


def _pump(chunks: Iterable[bytes], pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:
        for chunk in chunks:
            pipe.write(chunk)


def _has_element(name: str) -> bool:
    inspect = shutil.which("gst-inspect-1.0")
    return bool(inspect and subprocess.run([inspect, "--exists", name], capture_output=True).returncode == 0)
