"""Plain painted scenes, and a stand-in network that scores them by colour."""

import time
from dataclasses import dataclass, field

import av
import cv2
import numpy as np

from edgefish.core.backend import Scores
from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size
from edgefish.core.machine import cpu_name
from edgefish.core.model import Model
from edgefish.core.records import Coverage, FrameRecord, Passage
from edgefish.core.spec import ModelSpec
from edgefish.core.video_writer import VideoWriter
from edgefish.runtime.loop import Loop
from edgefish.runtime.settings import Camera, LoopSettings
from edgefish.runtime.sources import open_sources

SIZE, FPS, KEY_EVERY = Size(512, 288), 15, 30
WATER, SKIN, RIM, ULCER, GLINT = (0, 0, 90), (0, 210, 0), (0, 210, 255), (255, 130, 0), (255, 255, 80)


@dataclass
class Painted:
    x: float  # of the middle, in shares of the picture
    y: float = 0.5
    length: float = 0.25
    spot: tuple | None = None  # its colour
    spot_at: float = 0.0  # along the body, in lengths from the middle


def paint(*fish, size=SIZE):
    """Later fish are in front. Green is body, red is lesion, and full blue is rim."""
    rgb = np.full((size.height, size.width, 3), WATER, np.uint8)
    rgb[:: size.height // 9] = rgb[:, :: size.width // 9] = (40, 40, 140)  # tiles, to focus on
    for one in fish:
        x, y, length = one.x * size.width, one.y * size.height, one.length * size.width
        cv2.ellipse(rgb, ((x, y), (length, length / 2.6), 0), RIM, -1)
        cv2.ellipse(rgb, ((x, y), (length * 0.88, length / 2.6 - length * 0.12), 0), SKIN, -1)
        if one.spot:
            cv2.circle(rgb, (round(x + one.spot_at * length), round(y)), round(length / 12), one.spot, -1)
    return rgb


def crossing(frames=30, **fish):
    return [paint(Painted(x, **fish)) for x in np.linspace(-0.15, 1.15, frames)]


def film(path, pictures, fps=FPS):
    with VideoWriter(path, fps) as writer:
        for index, rgb in enumerate(pictures):
            writer.write(rgb, index / fps)
    return path


def record(path, codec="libx264", form=None, b_frames=0, grain=0, alter=lambda number, packet: None, settings=""):
    """Six seconds of fish."""
    settings = f"bframes={b_frames}:b-adapt=0:keyint={KEY_EVERY}:scenecut=0:open-gop=0:log-level=0{settings}"
    random = np.random.default_rng(0)
    with av.open(str(path), "w", form) as container:
        options = {"preset": "ultrafast", "crf": "25", f"{codec[3:]}-params": settings}
        stream, packets = container.add_stream(codec, FPS, options, width=256, height=144), []
        for number, rgb in enumerate(crossing() * 3):
            rgb = cv2.add(cv2.resize(rgb, (256, 144)), random.integers(0, grain + 1, (144, 256, 3), np.uint8))
            (frame := av.VideoFrame.from_ndarray(rgb)).pts = number
            packets += stream.encode(frame)
        for number, packet in enumerate(packets + stream.encode(None)):
            alter(number, packet)
            container.mux(packet)
    return path


@dataclass
class ByColour:
    delay: float = 0.0
    fault: bool = False
    calls: list = field(default_factory=list)
    name: str = "colours"
    device: str = field(default_factory=cpu_name)

    def infer(self, pictures):
        self.calls.append(pictures.shape)
        time.sleep(self.delay)
        cells = np.stack([cv2.resize(rgb, None, None, 0.25, 0.25, cv2.INTER_AREA) for rgb in pictures])
        maps = (cells.transpose(0, 3, 1, 2) - np.array([150, 118, 110], np.float32)[:, None, None]) / 10
        return Scores(maps * np.float32("nan" if self.fault else 1), np.zeros_like(maps[:, :1]))


def stand_in(backend=None, body="fish", diseases=("ulcer",), name="stand-in"):
    backend = backend or ByColour()
    classes = ClassScheme(body=body, diseases=diseases)
    spec = ModelSpec(variant="colours", classes=classes, photo_size=Size(128, 128), frame_size=Size(256, 144))
    return Model(spec, lambda shape, threads: backend, name, fingerprint=name)


class Records(list):
    """A sink."""

    write = list.append
    closed = False

    def close(self):
        self.closed = True

    def of(self, kind, camera=None):
        return [record for record in list(self) if isinstance(record, kind) and camera in (None, record.camera)]

    def frames(self, camera=None):
        return self.of(FrameRecord, camera)

    def passages(self, camera=None):
        return self.of(Passage, camera)

    def coverage(self, camera=None, state=None):
        return [stretch for stretch in self.of(Coverage, camera) if state in (None, stretch.state)]


def camera(source, name="camera", **settings):
    return Camera(name=name, tank="tank", source=str(source), **settings)


def watch(*cameras, model=None, inspector=None, **settings):
    """Run files, given as paths or cameras, to their end."""
    cameras = [one if isinstance(one, Camera) else camera(one, one.stem) for one in cameras]
    records = Records()
    records.summary = Loop(model or stand_in(), LoopSettings(**settings), inspector).run(open_sources(cameras), records)
    return records
