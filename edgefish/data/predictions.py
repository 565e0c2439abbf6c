"""`edgefish predict`: a model over photo files, with a mask and a row of measurements for each."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgefish.core.clarity import clarity
from edgefish.core.errors import InputError
from edgefish.core.files import fingerprint
from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size, resize
from edgefish.core.media import is_video
from edgefish.core.model import Model
from edgefish.core.outputs import PREDICTIONS_FOLDERS
from edgefish.core.overlay import draw_overlay
from edgefish.core.parallel import Progress, in_order
from edgefish.core.photos import photo_size, read_photo, write_photo
from edgefish.core.prediction import Prediction
from edgefish.core.spec import ModelSpec
from edgefish.data.prediction_table import PredictionTable, Row, mask_name, place
from edgefish.data.prelabels import mend_links, remove_if_uncorrected, write_prelabel
from edgefish.data.sealed_masks import intact_seal, write_sealed

OVERLAY_SIDE = 1600
NO_FISH = "no fish"


@dataclass(frozen=True)
class Extras:
    labelme: bool = False
    overlays: bool = False
    confidence: bool = False


@dataclass(frozen=True)
class Outcome:
    rows: list[Row]
    refused: list[str]  # why each unreadable file was left out
    kept_labels: int  # Labelme files that someone has corrected, which were left as they were
    outdated_labels: list[Path]  # someone's corrections, made for a photo that has since been changed or replaced
    edited_masks: list[Path]  # left as they were, under another name if their photo was replaced

    def totals(self, judged: bool) -> dict[str, Any]:
        """`judged` is whether the model flags lesions at all."""
        return {
            "photos": len(self.rows),
            "flagged": sum(bool(row["flagged"]) for row in self.rows) if judged else None,
            "unclear": sum(row["picture"] not in ("ok", NO_FISH) and not row.get("flagged") for row in self.rows),
            "no_fish": sum(row["picture"] == NO_FISH for row in self.rows),
        }


def given_photos(paths: Sequence[Path], out: Path) -> list[Path]:
    """An earlier prediction's pictures are not photos."""
    own = [(out / folder).resolve() for folder in PREDICTIONS_FOLDERS]  # a killed one leaves no table
    photos: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_file() and is_video(path):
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
    return list(photos.values())


def predict_photos(
    model: Model, photos: dict[str, Path], table: PredictionTable, extras: Extras, progress: Progress
) -> Outcome:
    segmenter, results = _Segmenter(model, table, extras), dict[str, Row | str]()
    mend_links(table.out / "labelme", photos.values())

    def attempt(name: str) -> None:
        photo = photos[name]
        try:
            figures = _classify(model, photo) if model.spec.task == "classify" else segmenter.predict(name, photo)
            results[name] = {"photo": place(photo), **figures, "checksum": fingerprint(photo)}
        except InputError as error:
            results[name] = str(error)

    try:
        with closing(in_order(attempt, photos)) as attempts:
            for done, _ in enumerate(attempts, 1):
                progress(done, len(photos))
    finally:  # also after Ctrl-C, so that every mask has its row
        if rows := [row for row in map(results.get, photos) if isinstance(row, dict)]:
            table.add(rows)
    refused = [error for error in map(results.get, photos) if isinstance(error, str)]
    kept = len(segmenter.kept_labels), sorted(segmenter.outdated_labels), sorted(segmenter.edited_masks)
    return Outcome(rows, refused, *kept)


class _Segmenter:
    """Writes each photo's outputs over those of earlier predictions. Several threads share it."""

    def __init__(self, model: Model, table: PredictionTable, extras: Extras) -> None:
        self._model, self._table, self._extras = model, table, extras
        self.kept_labels: list[Path] = []
        self.outdated_labels: list[Path] = []
        self.edited_masks: list[Path] = []

    def predict(self, name: str, photo: Path) -> Row:
        size, spec = photo_size(photo), self._model.spec
        rgb = read_photo(photo, spec.detail(size))
        prediction = self._model.predict(rgb, size, partial(read_photo, photo))
        self._write_pictures(name, photo, prediction)
        self._write_labels(name, photo, prediction)
        figures, picture = asdict(prediction.measurement), _clarity(rgb, size, spec)
        picture = NO_FISH if picture == "ok" and figures["body_area"] == 0 else picture
        flagged = prediction.flagged
        figures = {"flagged": flagged if flagged or picture == "ok" else None, **figures}
        if not spec.classes.diseases:  # a model that only finds fish has not seen that they are healthy
            figures = dict.fromkeys(figures) | {"body_area": figures["body_area"]}
        return {"mask": mask_name(name), "picture": picture, **figures}

    def _write_mask(self, name: str, photo: Path, prediction: Prediction) -> bool:
        """Whether the name now stands for another picture, or another model's result."""
        mask, displaces = self._table.out / mask_name(name), bool(self._table.displaced(name, place(photo)))
        earlier = intact_seal(mask)
        if not (earlier or self._table.overwrite) and mask.exists():
            if not displaces:
                self.edited_masks.append(mask)
                return False
            self.edited_masks.append(mask.replace(mask.with_stem(f"{name}-edited-{fingerprint(mask)[:8]}")))
        return write_sealed(mask, prediction.mask, prediction.spec.classes) != earlier or displaces

    def _write_pictures(self, name: str, photo: Path, prediction: Prediction) -> None:
        out, size, classes = self._table.out, prediction.fit.source, prediction.spec.classes
        overlay, confidence = out / f"overlays/{name}.jpg", out / f"confidence/{name}.png"
        if self._write_mask(name, photo, prediction):
            for stale in (overlay, confidence):
                stale.unlink(missing_ok=True)
        if self._extras.overlays:
            shown = size.reduced(OVERLAY_SIDE / max(size))
            rgb = resize(read_photo(photo, shown), shown)
            write_photo(overlay, draw_overlay(rgb, prediction.mask_at(shown), classes, with_key=True), quality=90)
        if self._extras.confidence:
            write_photo(confidence, (255 * prediction.confidence + 0.5).astype(np.uint8))

    def _write_labels(self, name: str, photo: Path, prediction: Prediction) -> None:
        labels = self._table.out / "labelme" / f"{name}.json"
        other = self._table.displaced(name, where := place(photo))
        if other and other["photo"] == where:  # its outlines would now be laid on this picture
            remove_if_uncorrected(labels)
            if labels.exists():
                self.outdated_labels.append(labels)
        if self._extras.labelme and not write_prelabel(photo, prediction.mask, prediction.spec.classes, labels):
            self.kept_labels.append(labels)


def _classify(model: Model, photo: Path) -> Row:
    rgb = read_photo(photo, model.spec.photo_size)
    probabilities, picture = model.classify(rgb), _clarity(rgb, Size.of(rgb), model.spec)
    best = max(probabilities, key=probabilities.__getitem__) if picture == "ok" else None
    verdict = {"picture": picture, "class": best, "confidence": best and probabilities[best]}
    return verdict | {f"p({name})": probability for name, probability in probabilities.items()}


def _clarity(rgb: np.ndarray, size: Size, spec: ModelSpec) -> str:
    """A small photo is judged as it is, since enlarging blurs it."""
    return clarity(resize(rgb, spec.fit(size).detail), spec.knows_grey)
