"""The synthetic tank as files: labelled training pictures, and clips with their ground truth."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgefish.core.files import atomic_path, write_atomically
from edgefish.core.geometry import Size
from edgefish.core.labelme import SYNTHETIC, labelme_file
from edgefish.core.parallel import Progress, no_progress
from edgefish.core.video_writer import VideoWriter
from edgefish.data.synthetic.fish import CLASSES
from edgefish.data.synthetic.tank import SIZE, Scene, Sighting, Tank


@dataclass(frozen=True)
class TruePassage:
    swim: int
    individual: int  # one fish of the population may pass more than once
    start: float  # seconds into the clip
    end: float
    disease: str | None
    lesion_count: int
    share_of_body: float


@dataclass(frozen=True)
class ClipTruth:
    size: Size
    fps: int
    prevalence: float  # in the population, of which the passages are a sample
    passages: list[TruePassage]  # every fish that showed at least half of its body
    frames: list[list[Sighting]]


def write_training_set(
    folder: Path, frames: int, seed: int, progress: Progress = no_progress, size: Size = SIZE
) -> None:
    """Write unrelated scenes, rich in lesions and in glints that are none, as JPEG and Labelme files."""
    for index, scene_seed in enumerate(np.random.default_rng(seed).integers(2**32, 2**40, frames).tolist()):
        moment = index % 60  # the glare moves with time
        scene = Tank(moment, scene_seed, size, prevalence=0.5, rate=1.1).render(moment, glints=0.25)
        rgb = scene.rgb
        _caption(rgb)
        photo = folder / f"synthetic-{seed}-{index:04}.jpg"
        quality = cv2.IMWRITE_JPEG_QUALITY, 60 + scene_seed % 35
        write_atomically(photo, cv2.imencode(".jpg", rgb[..., ::-1], quality)[1].tobytes(), durable=False)
        labels = labelme_file(_shapes(scene), photo.name, size, from_model=False) | {"flags": {SYNTHETIC: True}}
        write_atomically(photo.with_suffix(".json"), json.dumps(labels), durable=False)
        progress(index + 1, frames)


def write_clip(
    path: Path,
    seconds: float,
    seed: int,
    size: Size = SIZE,
    prevalence: float = 0.2,
    *,
    fps: int = 15,
    rate: float = 0.7,
    progress: Progress = no_progress,
) -> ClipTruth:
    """Write an H.264 clip in which `rate` fish a second enter the picture."""
    tank, count, frames = Tank(seconds, seed, size, prevalence, rate), round(seconds * fps), []
    with atomic_path(path, durable=False) as scratch, VideoWriter(scratch, fps) as writer:
        for index in range(count):
            scene = tank.render(index / fps)
            _caption(scene.rgb)
            writer.write(scene.rgb, index / fps)
            frames.append(scene.sightings)
            progress(index + 1, count)

    seen: dict[int, list[tuple[float, Sighting]]] = {}
    for index, sightings in enumerate(frames):
        for sighting in sightings:
            seen.setdefault(sighting.swim, []).append((index / fps, sighting))
    passages = []
    for number, views in seen.items():
        swim, (start, first), (end, _) = tank.swims[number], views[0], views[-1]
        if max(sighting.visible for _, sighting in views) >= 0.5:
            passages.append(
                TruePassage(number, swim.individual, start, end, swim.disease, first.lesion_count, first.share_of_body)
            )
    return ClipTruth(size, fps, tank.prevalence, passages, frames)


def _caption(rgb: np.ndarray) -> None:
    scale = rgb.shape[1] / 1920
    cv2.putText(rgb, "SYNTHETIC", (round(16 * scale), round(36 * scale)), cv2.FONT_HERSHEY_SIMPLEX, scale, (225,) * 3)


def _shapes(scene: Scene) -> Iterator[tuple[str, str, int, list[list[float]]]]:
    """Polygons of what is visible of each fish, and of its lesions."""
    for number, sighting in enumerate(scene.sightings, 1):
        left, top, right, bottom = sighting.box
        body = scene.instances[top:bottom, left:right] == number
        classes = scene.mask[top:bottom, left:right] * body
        for index in np.unique(classes[classes > 0]).tolist():
            region = (body if index == 1 else classes == index).view(np.uint8)
            for contour in cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0]:
                points = cv2.approxPolyDP(contour, 0.5, closed=True)[:, 0].tolist()
                if len(points) > 2:
                    yield CLASSES.names[index], "polygon", number, points
