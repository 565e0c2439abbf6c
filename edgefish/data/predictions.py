"""`edgefish predict`: a model over photo files, with a mask and a row of measurements for each."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgefish.core.clarity import clarity
from edgefish.core.csv_file import cell, write_csv
from edgefish.core.errors import InputError
from edgefish.core.files import atomic_path
from edgefish.core.geometry import Size, resize
from edgefish.core.media import VIDEO_SUFFIXES
from edgefish.core.model import Model
from edgefish.core.outputs import PREDICTIONS_FOLDERS, PREDICTIONS_TABLE
from edgefish.core.overlay import draw_overlay
from edgefish.core.parallel import Progress, in_order
from edgefish.core.photos import find_photos, photo_size, read_photo, write_mask
from edgefish.data.prelabels import write_prelabel

OVERLAY_SIDE = 1600


@dataclass(frozen=True)
class Extras:
    labelme: bool = False
    overlays: bool = False
    confidence: bool = False


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]
    refused: list[str]  # why each unreadable file was left out
    kept_labels: int  # Labelme files that existed, and were left as they were


def named_photos(paths: Sequence[Path], out: Path) -> dict[str, Path]:
    """The photos by the name of their outputs. An earlier prediction's pictures are not photos."""
    own = [(out / folder).resolve() for folder in PREDICTIONS_FOLDERS]  # an interrupted one leaves no table
    photos: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
            raise InputError(f"{path} is a video. Use `edgefish run` for it.")
        if path.resolve() == out.resolve():
            raise InputError(
                f"{out} holds the photos, and masks in it would be read as their labels. Choose another --out."
            )
        for photo in find_photos(path) if path.is_dir() else [path]:
            if not (path.is_dir() and any(map(photo.resolve().is_relative_to, own))):
                photos.setdefault(photo.absolute(), photo)
    if not photos:
        raise InputError(f"No photos in {', '.join(map(str, paths))}. For a video, use `edgefish run`.")
    return distinct_names(photos.values())


def distinct_names(photos: Iterable[Path]) -> dict[str, Path]:
    """Each keeps its stem if it is the first with it. Case does not count, as on Windows."""
    photos = list(photos)
    stems, last_number = {photo.stem.casefold() for photo in photos}, dict[str, int]()
    named = {}
    for photo in photos:
        stem, name = photo.stem.casefold(), photo.stem
        number = last_number.get(stem, 0) + 1
        while number > 1 and (name := f"{photo.stem}-{number}").casefold() in stems:
            number += 1
        last_number[stem], named[name] = number, photo
    return named


def mask_name(name: str) -> str:
    return f"masks/{name}.png"


def earlier_rows(out: Path) -> list[dict[str, Any]]:
    if not (out / PREDICTIONS_TABLE).is_file():
        return []
    with (out / PREDICTIONS_TABLE).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file, restkey="", restval=""))


def check_nothing_is_lost(photos: dict[str, Path], out: Path) -> None:
    """A mask may be replaced only by a new prediction for the same photo. Any other may be someone's labels."""
    rows = earlier_rows(out)
    if rows and "photo" not in rows[0]:
        raise InputError(f"{out / PREDICTIONS_TABLE} has no column 'photo'. Choose another --out, or --overwrite.")
    predicted = {(row.get("mask"), _place(row["photo"])) for row in rows}
    for name, photo in photos.items():
        if (out / mask_name(name)).exists() and (mask_name(name), _place(str(photo))) not in predicted:
            raise InputError(
                f"{out / mask_name(name)} is no prediction for {photo}. Choose another --out, or --overwrite."
            )


def predict_photos(model: Model, photos: dict[str, Path], out: Path, extras: Extras, progress: Progress) -> Outcome:
    if (table := out / PREDICTIONS_TABLE).is_file():
        try:
            table.open("r+b").close()  # now, or the masks would be left without their rows
        except PermissionError:
            raise InputError(f"{table} is read-only, or open in another program such as Excel. Close it.") from None
    kept_labels = []

    def segment(name: str, photo: Path) -> dict[str, Any]:
        size, classes = photo_size(photo), model.spec.classes
        shown = size.reduced(OVERLAY_SIDE / max(size))
        rgb = read_photo(photo, model.spec.fit(size).content)
        prediction = model.predict(rgb, size)
        write_mask(out / mask_name(name), prediction.mask, classes)
        if extras.overlays:
            overlay = draw_overlay(resize(read_photo(photo, shown), shown), prediction.mask_at(shown), classes)
            _save(overlay, out / "overlays" / f"{name}.jpg")
        if extras.confidence:
            _save((255 * prediction.confidence + 0.5).astype(np.uint8), out / "confidence" / f"{name}.png")
        if extras.labelme and not write_prelabel(photo, prediction.mask, classes, out / "labelme" / f"{name}.json"):
            kept_labels.append(name)
        figures, picture = asdict(prediction.measurement), _clarity(rgb, prediction.fit.content)
        flagged = figures["share_of_picture"] > model.spec.flag_share
        figures = {"flagged": flagged if flagged or picture == "ok" else None, **figures}
        if not classes.diseases:  # a model that only finds fish has not seen that they are healthy
            figures = dict.fromkeys(figures) | {"body_area": figures["body_area"]}
        return {"mask": mask_name(name), "picture": picture, **figures}

    def classify(name: str, photo: Path) -> dict[str, Any]:
        rgb = read_photo(photo, model.spec.photo_size)
        probabilities, picture = model.classify(rgb), _clarity(rgb, model.spec.fit(Size.of(rgb)).content)
        best = max(probabilities, key=probabilities.__getitem__) if picture == "ok" else None
        verdict = {"picture": picture, "class": best, "confidence": best and probabilities[best]}
        return verdict | {f"p({name})": probability for name, probability in probabilities.items()}

    def attempt(item: tuple[str, Path]) -> dict[str, Any] | str:
        try:
            return {"photo": str(item[1]), **(classify if model.spec.task == "classify" else segment)(*item)}
        except InputError as error:
            return str(error)

    results = []
    for result in in_order(attempt, photos.items()):
        results.append(result)
        progress(len(results), len(photos))
    rows = [result for result in results if isinstance(result, dict)]
    if rows:
        _add_to_table(rows, out)
    return Outcome(rows, [result for result in results if isinstance(result, str)], len(kept_labels))


def _clarity(rgb: np.ndarray, seen_at: Size) -> str:
    """A small photo is judged as it is, since enlarging blurs it."""
    return clarity(resize(rgb, seen_at) if seen_at.area < Size.of(rgb).area else rgb)


def _add_to_table(rows: list[dict[str, Any]], out: Path) -> None:
    """Other photos' rows stay, and so do the columns that someone has added."""
    table = [row for row in earlier_rows(out) if "photo" in row]
    by_mask = {row.get("mask") or _place(row["photo"]): row for row in table}
    for row in rows:
        earlier = by_mask.get(row.get("mask") or _place(row["photo"]))
        if earlier is None:
            table.append(row)
            continue
        # An old row keeps no figure of another model's, and after --overwrite no note on another photo.
        same = _place(earlier["photo"]) == _place(row["photo"])
        notes = {name: value for name, value in earlier.items() if same and not str(name).startswith("p(")}
        earlier.clear()
        earlier.update(notes | row)
    columns = list(dict.fromkeys(name for row in (rows[0], *table) for name in row))
    write_csv(out / PREDICTIONS_TABLE, columns, ([row.get(name) for name in columns] for row in table))


def _place(photo: str) -> Path:
    """The same for every way to write a photo's path, the table's included."""
    return Path(photo[1:] if cell(photo[1:]) == photo else photo).resolve()


def _save(pixels: np.ndarray, path: Path) -> None:
    with atomic_path(path, durable=False) as scratch:
        Image.fromarray(pixels).save(scratch, quality=90, compress_level=1)
