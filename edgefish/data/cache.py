"""Pictures decoded and reduced once, then kept on disk: for a training run, or for its export later."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgefish.core.close_up import close_up_scale
from edgefish.core.errors import InputError
from edgefish.core.files import write_atomically
from edgefish.core.geometry import Size, resize, resize_labels
from edgefish.core.parallel import Progress, in_order, no_progress
from edgefish.core.spec import ModelSpec
from edgefish.data.sample import ClassSample, Labels, Sample

AnySample = Sample | ClassSample

# Room to zoom in without inventing detail. Frames get more, because single fish are cropped from them.
ZOOM = {"photo": 1.5, "frame": 2.0}
MOST_ZOOM = 4.0  # for a photo of small fish
# OpenCV's encoders take RGB as if it were BGR, and its decoders give the same order back.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True)
class Kept:
    """A kept picture. It reads like a Sample."""

    path: Path
    size: Size
    body_known: bool
    label: int | None  # for a classifier, which has no masks

    def read_photo(self, size: Size) -> np.ndarray:
        return resize(_decode(self.path), size)

    def read_planes(self) -> np.ndarray:
        """(H, W, 2): class ids and fish numbers."""
        if self.label is not None:
            return np.zeros((self.size.height, self.size.width, 2), np.uint8)
        return cv2.merge(np.vsplit(_decode(self.path.with_suffix(".labels.png")), 2))

    def read_labels(self, size: Size) -> Labels:
        mask, instances = cv2.split(resize_labels(self.read_planes(), size))
        return Labels(mask, instances.astype(np.uint16))


def keep(
    folder: Path, samples: Sequence[AnySample], spec: ModelSpec, *, lossless: bool, progress: Progress = no_progress
) -> list[Kept]:
    folder.mkdir(parents=True, exist_ok=True)

    def keep_one(index: int) -> Kept:
        sample = samples[index]
        scale = spec.fit(sample.size).scale * ZOOM[spec.shape_for(sample.size)]
        size = sample.size.reduced(max(scale, spec.detail(sample.size).width / sample.size.width))
        path, options = (folder / f"{index}.png", []) if lossless else (folder / f"{index}.jpg", _JPEG)
        if isinstance(sample, ClassSample):
            _encode(path, sample.read_photo(size), options)
            return Kept(path, size, False, sample.label)
        size, (mask, instances) = _with_room_for_close_ups(sample, size, spec)
        _encode(path, sample.read_photo(size), options)
        fish = np.where(instances > 0, (instances - 1) % 255 + 1, 0).astype(np.uint8)
        _encode(path.with_suffix(".labels.png"), np.vstack([mask, fish]), [])
        return Kept(path, size, sample.body_known, None)

    kept = []
    for picture in in_order(keep_one, range(len(samples))):
        kept.append(picture)
        progress(len(kept), len(samples))
    rows = [[picture.path.name, picture.size, picture.body_known, picture.label] for picture in kept]
    write_atomically(folder / "index.json", json.dumps(rows))
    return kept


def _with_room_for_close_ups(sample: Sample, size: Size, spec: ModelSpec) -> tuple[Size, Labels]:
    """A photo whose fish are small is kept larger than `size`."""
    labels = sample.read_labels(size)
    if spec.shape_for(sample.size) == "photo" and (scale := close_up_scale(labels.instances, sample.size, spec)):
        larger = sample.size.reduced(min(scale, MOST_ZOOM * spec.fit(sample.size).scale))
        if larger.area > size.area:
            return larger, sample.read_labels(larger)
    return size, labels


def kept_in(folder: Path) -> list[Kept]:
    rows = json.loads(_read(folder / "index.json"))
    return [Kept(folder / name, Size(*size), body_known, label) for name, size, body_known, label in rows]


def _encode(path: Path, pixels: np.ndarray, options: list[int]) -> None:
    path.write_bytes(
        cv2.imencode(path.suffix, pixels, options)[1].tobytes()
    )  # imwrite fails on Windows' non-ASCII paths


def _decode(path: Path) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(_read(path), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError(f"{path} is damaged. Copy the run folder again, or train again.")
    return pixels


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Copy the whole run folder, or train again.") from None
