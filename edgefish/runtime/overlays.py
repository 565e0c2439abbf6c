"""What the loop sees, drawn for people."""

import re
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from edgefish.core.files import atomic_path
from edgefish.core.geometry import Fit, Size
from edgefish.core.overlay import FONT, WHITE, draw_overlay
from edgefish.core.video_writer import VideoWriter
from edgefish.runtime.jobs import Job
from edgefish.runtime.sources.base import Source
from edgefish.runtime.sources.files import VideoFile
from edgefish.runtime.tracking import Track

LARGEST = Size(960, 960)
PARTIAL = "-partial"


def draw(job: Job, tracks: list[Track]) -> np.ndarray:
    """The picture with bodies outlined, lesions tinted and each followed fish numbered."""
    size = Fit(job.fit.source, LARGEST).detail
    rgb = job.shot.picture.rgb(size)
    if not job.prediction:
        return cv2.putText(rgb.copy(), f"not seen: {job.state}", (12, 32), FONT, 0.8, WHITE, 2)
    rgb = draw_overlay(rgb, job.prediction.mask_at(size), job.prediction.spec.classes, with_key=True)
    scale = size.width / job.cells.shape[1]
    for track in tracks:
        if track.detection and track.sightings > 2:
            left, top, right, bottom = (round(edge * scale) for edge in track.detection.box)
            cv2.rectangle(rgb, (left, top), (right, bottom), WHITE)
            cv2.putText(rgb, str(track.number), (left + 3, top + 14), FONT, 0.45, WHITE)
    return rgb


class OverlayVideos(ExitStack):
    """A viewer that writes one video for each video file. Use it in a `with` block."""

    def __init__(self, folder: Path, sources: list[Source]) -> None:
        super().__init__()
        self._sources = {source.camera.name: source for source in sources if isinstance(source, VideoFile)}
        self._folder = folder
        self._writers: dict[str, tuple[VideoWriter, ExitStack]] = {}
        self._paths: dict[str, Path] = {}

    @property
    def written(self) -> list[Path]:
        return list(self._paths.values())

    def wants(self, camera: str) -> bool:
        return camera in self._sources

    def show(self, camera: str, position: float, overlay: np.ndarray) -> None:
        source = self._sources[camera]
        if camera not in self._writers:
            stem = re.sub(r"[^\w-]+", "_", camera)[:50]
            # Two cameras' clips often share a name, and one must not replace the other's overlay.
            self._paths[camera] = self._folder / f"overlay-{stem}-{str(source.recording)[-6:]}{PARTIAL}.mp4"
            file = self.enter_context(ExitStack())
            scratch = file.enter_context(atomic_path(self._paths[camera], durable=False))
            self._writers[camera] = file.enter_context(VideoWriter(scratch, max(1, round(source.fps)))), file
        self._writers[camera][0].write(overlay, position)

    def finish(self, camera: str, whole: bool) -> None:
        """A run that was stopped leaves an earlier, whole video as it is."""
        if camera in self._writers:
            self._writers.pop(camera)[1].close()
            if whole:
                path = self._paths[camera]
                self._paths[camera] = path.replace(path.with_stem(path.stem.removesuffix(PARTIAL)))
