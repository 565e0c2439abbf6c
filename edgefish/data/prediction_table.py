"""predictions.csv, which each `predict` into its folder adds to. No photo's row is lost, nor a column of the user's."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgefish.core.csv_file import cell, write_cells
from edgefish.core.errors import InputError
from edgefish.core.files import fingerprint
from edgefish.core.outputs import PREDICTIONS_TABLE
from edgefish.data.sealed_masks import intact_seal

Row = dict[str, Any]


def mask_name(name: str) -> str:
    return f"masks/{name}.png"


def place(photo: Path) -> str:
    """The same from any current folder. Two links to one file stay two photos."""
    return str(photo.parent.resolve() / photo.name)


def distinct_names(photos: Sequence[Path], known: Mapping[Path, str], taken: Iterable[str]) -> dict[str, Path]:
    """A photo that has no `known` name gets its stem, or else a number too. Case does not count, as on Windows."""
    stems, used = {photo.stem.casefold() for photo in photos}, {name.casefold() for name in (*taken, *known.values())}
    named, last_number = {}, dict[str, int]()
    for photo in photos:
        name, stem = known.get(photo, photo.stem), photo.stem.casefold()
        while photo not in known and (name.casefold() in used or (name != photo.stem and name.casefold() in stems)):
            last_number[stem] = last_number.get(stem, 1) + 1
            name = f"{photo.stem}-{last_number[stem]}"
        used.add(name.casefold())
        named[name] = photo
    return named


class PredictionTable:
    def __init__(self, out: Path, overwrite: bool) -> None:
        self.out, self._path, self.overwrite = out, out / PREDICTIONS_TABLE, overwrite
        self._load()
        self._earlier: dict[str, Row] = {}  # by the place of each photo that was predicted before

    def name_outputs(self, photos: Sequence[Path], classifying: bool) -> dict[str, Path]:
        """The photos by their outputs' name. A changed file takes over the name of the one that was in its place."""
        self._earlier = _rows_of(_checksums(photos, self._rows), self._rows, classifying)
        own = {id(row): where for where, row in self._earlier.items()}
        names = {row["photo"]: name for name, row in self._holders.items() if id(row) not in own}
        names |= {own[id(row)]: name for name, row in self._holders.items() if id(row) in own}
        known = {photo: name for photo in photos if (name := names.get(place(photo)))}
        named = distinct_names(photos, known, () if self.overwrite else self._holders)
        for name, photo in named.items():
            mask = self.out / mask_name(name)
            if not (self.overwrite or photo in known) and mask.exists() and not intact_seal(mask):
                raise InputError(f"{mask} is no prediction, and may be labels. Choose another --out, or --overwrite.")
        return named

    def displaced(self, name: str, where: str) -> Row | None:
        """The row of another picture, whose outputs the photo at `where` replaces."""
        holder = self._holders.get(name)
        return None if holder is self._earlier.get(where) else holder

    def add(self, rows: Sequence[Row]) -> None:
        self._load()  # again, since someone may have saved it while the photos were predicted
        self._earlier = _rows_of({row["photo"]: row["checksum"] for row in rows}, self._rows, _is_classifiers(rows[0]))
        for row in ({name: cell(value) for name, value in row.items()} for row in rows):  # the user's stay as typed
            if "mask" in row and (other := self.displaced(Path(row["mask"]).stem, row["photo"])):
                other["mask"] = None
            if earlier := self._earlier.get(row["photo"]):
                earlier.update({name: None for name in earlier if name.startswith("p(")} | row)  # another model's
            else:
                self._rows.append(row)
        columns = list(dict.fromkeys(name for row in (rows[0], *self._rows) for name in row))
        write_cells(self._path, [columns, *(map(row.get, columns) for row in self._rows)])

    def _load(self) -> None:
        self._rows = self._read() if self._path.is_file() else []
        self._holders = {Path(row["mask"]).stem: row for row in self._rows if row.get("mask")}

    def _read(self) -> list[Row]:
        try:  # for writing too, or the masks would be left without their rows
            with self._path.open("r+", encoding="utf-8-sig", newline="") as file:
                rows = list(csv.DictReader(file, restkey="", restval=""))
        except PermissionError:
            raise InputError(f"{self._path} is read-only, or open in a program such as Excel. Close it.") from None
        except UnicodeDecodeError:
            raise InputError(f"{self._path} is not UTF-8. Save it as CSV UTF-8, or choose another --out.") from None
        if not rows or "photo" in rows[0]:
            return rows
        if "photo;" in next(iter(rows[0])):
            raise InputError(f"{self._path} was saved with semicolons. Save it with commas, or choose another --out.")
        if not self.overwrite:
            raise InputError(f"{self._path} has no column 'photo'. Choose another --out, or --overwrite.")
        return []


def _checksums(photos: Sequence[Path], rows: Sequence[Row]) -> dict[str, str]:
    """By place, of the photos that a row could be about."""
    file_names, checksums = {Path(row["photo"]).name for row in rows}, {}
    for photo in (photo for photo in photos if photo.name in file_names):
        with suppress(InputError):  # its prediction will say why
            checksums[place(photo)] = fingerprint(photo)
    return checksums


def _rows_of(checksums: Mapping[str, str], table: Sequence[Row], classifying: bool) -> dict[str, Row]:
    """By each photo's place: the row of the same picture there, or else of one that has moved and kept its name."""
    rows = [row for row in table if _is_classifiers(row) == classifying]
    left, found = dict(enumerate(rows)), {}
    for index, row in enumerate(rows):
        if (where := row["photo"]) in checksums and row.get("checksum") in (checksums[where], "", None):
            found[where] = left.pop(index)
    moved = {(Path(row["photo"]).name, row.get("checksum")): row for row in left.values()}
    for where, checksum in checksums.items():
        if where not in found and (key := (Path(where).name, checksum)) in moved:
            found[where] = moved.pop(key)
    return found


def _is_classifiers(row: Row) -> bool:
    return any(value for name, value in row.items() if name.startswith("p("))
