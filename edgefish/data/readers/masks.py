"""Image and mask folders, VOC's among them: a picture of class ids or colours for each photo."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL.Image import Image

from edgefish.core.errors import InputError
from edgefish.core.geometry import Size, resize_labels
from edgefish.core.labelme import MODEL_LABELLED
from edgefish.core.parallel import Progress
from edgefish.core.photos import open_image
from edgefish.data.readers.class_lists import find_class_list
from edgefish.data.readers.folder import Folder, checked_size
from edgefish.data.readers.labelme import UNCHECKED
from edgefish.data.readers.legends import COLOUR, Scan, legends, value_of
from edgefish.data.sample import Labels, Split
from edgefish.data.sealed_masks import intact_seal
from edgefish.data.source import (
    Entry,
    Photo,
    Problem,
    folded,
    for_each,
    read_text,
    real_classes,
    split_named,
    split_of,
)

MASK_FOLDERS = ("masks", "mask", "segmentationclass", "segmentationclasspng", "labels", "annotations", "ann_dir", "gt")
UNNAMED = Problem(
    "unnamed_classes",
    "The masks' classes have no names, so they are called by their values",
    "Add a classes.txt beside the masks folder, with background and then one name on each line",
)


@dataclass(frozen=True)
class MaskFile:
    path: Path
    legend: dict[int, str]  # for each value in the file

    @property
    def names(self) -> frozenset[str]:
        return frozenset(real_classes(self.legend.values()))

    def draw(self, ids: Mapping[str, int], body: int | None, size: Size) -> Labels:
        with open_image(self.path) as image:
            values = resize_labels(_values_of(image)[0], size)
        mask = np.zeros(values.shape, np.uint8)
        for value, name in self.legend.items():
            if index := ids.get(name):
                mask[values == value] = index
        if body not in map(ids.get, self.names):
            return Labels(mask, np.zeros(mask.shape, np.uint16))
        return Labels.of(mask)


def without_masks(folder: Folder, photo_folders: Collection[Path]) -> list[Path]:
    """Its pictures that are photos, and no masks or other renderings of labels."""
    parents = {path.parent for path in folder.photos}.difference(photo_folders)
    inside = {parent: (parent, *parent.parents)[: len(parent.relative_to(folder.root).parts)] for parent in parents}
    of_labels = {parent for parent, steps in inside.items() if any(_holds_labels(step, folder) for step in steps)}
    return [path for path in folder.photos if not (path.parent in of_labels or folded(path.stem).endswith("_mask"))]


def _holds_labels(place: Path, folder: Folder) -> bool:
    name = folded(place.name)
    rendered = name.startswith("segmentationobject") or name.endswith("visualization")
    return rendered or name in MASK_FOLDERS or folder.labels_a_split(place, MASK_FOLDERS)


def read_masks(photos: Sequence[Path], folder: Folder, progress: Progress) -> list[Entry]:
    def mask_names(photo: Path, beside: bool) -> list[str]:
        stems = [f"{photo.stem}_mask"] if beside else [photo.name, photo.stem, f"{photo.stem}_mask"]
        return [stem + suffix for suffix in (".png", ".tif", ".tiff", ".bmp", ".jpg") for stem in stems]

    def scan(path: Path) -> Scan:
        with open_image(path) as image:
            model_labelled, (values, palette) = MODEL_LABELLED in image.info, _values_of(image)
        size = checked_size(Photo(pairs[path]), Size.of(values), path)
        # Masks are long runs, so look at few pixels.
        starts = np.append(0, np.flatnonzero(np.diff(flat := values.ravel())) + 1)
        found = np.unique(runs := flat[starts]).tolist()
        if len(found) > 256:
            raise InputError(f"{path} has {len(found):,} colours. Save masks as PNG, without smoothing.")
        colours = {value: palette.get(value, _plain_colour(value)) for value in found}
        commonest = int(np.bincount(runs, np.diff(starts, append=flat.size)).argmax()) if palette else 0
        return Scan(path, size, colours, bool(palette), commonest, model_labelled)

    pairs = folder.pair(photos, MASK_FOLDERS, mask_names)
    pairs = {path: photo for path, photo in pairs.items() if not intact_seal(path)}  # a prediction is no label
    parents = {path.parent for path in pairs}
    lists = {parent: find_class_list(parent, folder) for parent in parents}
    voc_splits = {parent: _voc_splits(parent.parent / "ImageSets" / "Segmentation") for parent in parents}
    sets: dict[Path | None, list[Scan]] = defaultdict(list)
    for found in for_each(scan, list(pairs), progress):
        classes = lists[found.path.parent]
        sets[classes.path if classes else None].append(found)
    entries = []
    for scans in sets.values():
        classes = lists[scans[0].path.parent]
        meanings = legends(scans, classes)
        used = sorted(pair for legend in meanings for pair in legend.items())
        declared = real_classes(classes.names.values() if classes else (name for _, name in used))
        remarks = (UNNAMED,) * (not classes and len(declared) > 1)
        for (path, size, *_, model_labelled), legend in zip(scans, meanings, strict=True):
            mask, own = MaskFile(path, legend), remarks + (UNCHECKED,) * model_labelled
            split = voc_splits[path.parent].get(folded(path.stem)) or split_of(pairs[path], folder.root)
            entries.append(Entry(Photo(pairs[path]), size, mask, path, "masks", split, declared, own))
    return entries


def _values_of(image: Image) -> tuple[np.ndarray, dict[int, int]]:
    """HxW class ids, or COLOUR + 0xRRGGBB where the mask is not grey; and the palette, if it has one."""
    if image.mode == "P":
        image.apply_transparency()
        entries = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        counts = np.array(image.histogram()[: len(entries)])
        return np.asarray(image), dict(enumerate(_colours(entries, counts).tolist()))
    if (image.mode == "L" and not image.has_transparency_data) or image.mode[0] in "IF":
        return np.asarray(image).astype(np.uint8 if image.mode == "L" else np.int32, copy=False), {}
    return value_of(_colours(np.asarray(image.convert("RGBA")))).astype(np.int32), {}


def _colours(rgba: np.ndarray, counts: np.ndarray | int = 1) -> np.ndarray:
    """0xRRGGBB of pixels, or of a palette's entries with how many pixels each has. What is transparent is black."""
    opaque = rgba[..., 3] > 0
    colours = (rgba[..., 0].astype(np.int32) << 16 | rgba[..., 1].astype(np.int32) << 8 | rgba[..., 2]) * opaque
    # Black paint on a clear layer reads as white.
    if not np.any(colours * counts) and np.sum(opaque * counts) < np.sum(~opaque * counts):
        colours[opaque] = 0xFFFFFF
    return colours


def _plain_colour(value: int) -> int:
    return value - COLOUR if value >= COLOUR else min(value, 255) * 0x010101


def _voc_splits(lists: Path) -> dict[str, Split]:
    splits = ((split_named([path.stem]), path) for path in sorted(lists.glob("*.txt")))
    return {folded(Path(line).name): split for split, path in splits if split for line in read_text(path).splitlines()}
