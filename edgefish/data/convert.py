"""Writing a data set out as Labelme, masks or COCO."""

import json
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from PIL.PngImagePlugin import PngInfo

from edgefish.core.classes import IGNORE, ClassScheme
from edgefish.core.errors import InputError, needs_extra
from edgefish.core.labelme import MODEL_LABELLED, SYNTHETIC, labelme_document, labelme_file
from edgefish.core.parallel import Progress, no_progress
from edgefish.core.photos import exif_orientation, open_image, write_mask, write_photo
from edgefish.data.dataset import Survey
from edgefish.data.empty_files import Habits, Outlined
from edgefish.data.sample import Labels, Sample
from edgefish.data.shapes import Outlines
from edgefish.data.source import IGNORE_NAME, Entry, Photo, absolute, folded, for_each

Format = Literal["labelme", "masks", "coco"]


def convert(found: Survey, to: Format, out: Path, progress: Progress = no_progress) -> None:
    """The data's own splits become folders."""
    _check_meanings(found, to)
    with new_folder(out) as scratch:
        _write(found, to, scratch, progress)


def _check_meanings(found: Survey, to: Format) -> None:
    """What an empty label file means depends on the others around it. Only Labelme keeps pre-labels apart."""
    places = [(Path(entry.split or ""), entry.prelabelled and to == "labelme") for entry in found.entries]
    photos = list(zip(found.entries, found.samples, places, strict=True))
    habits = Habits(Outlined(*place, s.body_known, bool(s.diseases)) for e, s, place in photos if e.annotation.names)
    for entry, sample, place in photos:
        if not entry.annotation.names and sample.body_known != (no_fish := habits.means_no_fish(*place)):
            meanings = ("a healthy fish", "no fish")
            raise InputError(
                f"{entry.photo.path} has no outlines, which means {meanings[sample.body_known]} where it is "
                f"and would mean {meanings[no_fish]} among all. "
                + (
                    "Use --to labelme, or move the pre-labels to a folder of their own."
                    if to != "labelme" and any(other.prelabelled for other in found.entries)
                    else f"Convert {entry.photo.path.parent} on its own."
                )
            )


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A scratch folder to fill. `out` appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and may hold someone's labels. Give a new folder as --out.")
    scratch = absolute(out).with_name(f".{uuid.uuid4().hex[:12]}")
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if out.exists():  # it may be a shell's working folder, so it is filled, not replaced
            for part in list(scratch.iterdir()):
                shutil.move(part, out)
        else:
            scratch.rename(out)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Give another folder as --out.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write(found: Survey, to: Format, out: Path, progress: Progress) -> None:
    classes = found.classes

    def write(job: tuple[Entry, Sample, str]) -> tuple[Path, Sample, list[dict[str, Any]]]:
        entry, sample, stem = job
        photo = _copy_photo(entry.photo, out / ("images" if to == "masks" else "") / (entry.split or ""), stem)
        if to == "labelme":
            _write_json(photo.with_suffix(".json"), _labelme(entry, sample, classes, photo.name))
        elif to == "masks":
            mask, notes = sample.read_labels(sample.size).mask, PngInfo()
            if sample.model_labelled:
                notes.add_text(MODEL_LABELLED, "true")
            write_mask(out / "masks" / (entry.split or "") / f"{stem}.png", mask, classes, notes)
        return photo, sample, list(_coco_annotations(sample.read_labels(sample.size), classes)) if to == "coco" else []

    written = for_each(write, list(zip(found.entries, found.samples, _stems(found.entries), strict=True)), progress)
    if to == "masks":
        (out / "classes.txt").write_text("\n".join(classes.names) + "\n", encoding="utf-8")
    elif to == "coco":
        _write_coco(written, classes)


def _stems(entries: list[Entry]) -> Iterator[str]:
    """Each photo's own name, with a number where two would share a label file."""
    taken: set[tuple[str | None, str]] = set()
    numbers: dict[str, int] = defaultdict(lambda: 1)
    for entry in entries:
        stem = original = entry.photo.path.stem
        while (entry.split, folded(stem)) in taken:
            numbers[original] += 1
            stem = f"{original}-{numbers[original]}"
        taken.add((entry.split, folded(stem)))
        yield stem


def _copy_photo(photo: Photo, folder: Path, stem: str) -> Path:
    """Byte for byte, unless other tools could not open it or would show it on its side."""
    content = photo.content()
    with open_image(photo.path, content) as image:
        upright, kind = exif_orientation(image) == 1, image.format
    path = folder / f"{stem}.{'png' if kind in ('PNG', 'BMP', 'TIFF') else 'jpg'}"
    folder.mkdir(parents=True, exist_ok=True)
    if upright and kind in ("JPEG", "MPO", "PNG"):
        path.write_bytes(content)
    else:
        write_photo(path, photo.decode())
    return path


def _labelme(entry: Entry, sample: Sample, classes: ClassScheme, photo_name: str) -> dict[str, Any]:
    """The outlines as they were drawn, where Labelme can hold them all; else traced from their pixels."""
    drawn = entry.annotation
    if isinstance(drawn, Outlines) and all(shape.kind in ("polygon", "rectangle") for shape in drawn.shapes):
        numbers: dict[object, int | None] = defaultdict(lambda: len(numbers), {None: None})
        dropped = set() if classes.body else drawn.names.difference(classes.diseases)
        kept = (shape for shape in drawn.shapes if shape.name not in dropped)
        shapes = [(shape.name, shape.kind, numbers[shape.group], shape.points.tolist()) for shape in kept]
        document = labelme_file(shapes, photo_name, sample.size, from_model=False)
    else:
        mask, instances = sample.read_labels(sample.size)
        document = labelme_document(mask, classes, photo_name, instances=instances, from_model=False)
    flags = {MODEL_LABELLED: sample.model_labelled} if entry.prelabelled or sample.model_labelled else {}
    return document | {"flags": flags | ({SYNTHETIC: True} if sample.synthetic else {})}


def _coco_annotations(labels: Labels, classes: ClassScheme) -> Iterator[dict[str, Any]]:
    """Run-length masks, which keep holes and every pixel: one for each fish, and one for each lesion."""
    with needs_extra("train", "Writing COCO"):
        from pycocotools.mask import area, frPyObjects, toBbox

    for index in (*range(1, len(classes.names)), IGNORE):
        if index < classes.first_disease:
            pieces = labels.instances
        elif (region := labels.mask == index).any():
            pieces = cv2.connectedComponents(region.view(np.uint8))[1]
        else:
            continue
        for counts in _runs_of_each(pieces):
            runs = frPyObjects({"size": pieces.shape, "counts": counts}, *pieces.shape)
            yield {
                "category_id": index,
                "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                "area": int(area(runs)),
                "bbox": toBbox(runs).tolist(),
                "iscrowd": int(index == IGNORE),
            }


def _runs_of_each(pieces: np.ndarray) -> Iterator[list[int]]:
    """Each numbered piece's runs down the columns, from one pass over the picture."""
    flat = pieces.ravel("F")
    edges = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1, flat.size]
    owners = flat[edges[:-1]]
    for number in np.unique(owners[owners > 0]):
        own = np.flatnonzero(owners == number)
        yield np.diff(np.unique(np.r_[edges[own], edges[own + 1], flat.size]), prepend=0).tolist()


def _write_coco(written: list[tuple[Path, Sample, list[dict[str, Any]]]], classes: ClassScheme) -> None:
    names = dict(enumerate(classes.names[1:], 1))
    if any(annotation["category_id"] == IGNORE for *_, annotations in written for annotation in annotations):
        names[IGNORE] = IGNORE_NAME
    files: dict[Path, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: {"images": [], "annotations": []})
    for number, (photo, sample, annotations) in enumerate(written, 1):
        file = files[photo.parent]
        flag = {MODEL_LABELLED: True} if sample.model_labelled else {}
        file["images"].append({"id": number, "file_name": photo.name, **sample.size._asdict(), **flag})
        for annotation in annotations:
            file["annotations"].append({"id": len(file["annotations"]) + 1, "image_id": number, **annotation})
    categories = [{"id": index, "name": name} for index, name in names.items()]
    for folder, file in files.items():
        _write_json(folder / "annotations.json", {"info": {}, "licenses": [], "categories": categories, **file})


def _write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document), encoding="utf-8")
