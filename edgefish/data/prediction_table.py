"""predictions.csv, which each `predict` into its folder adds to. No photo's row is lost, nor a column of the user's."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from edgefish.core.csv_file import write_csv
from edgefish.core.errors import InputError
from edgefish.core.files import fingerprint
from edgefish.core.outputs import PREDICTIONS_TABLE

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
        self.out, self._path, self._overwrite = out, out / PREDICTIONS_TABLE, overwrite
        self._rows = self._read() if self._path.is_file() else []
        self._by_key = {_key(row): row for row in self._rows}

    def name_outputs(self, photos: Sequence[Path]) -> dict[str, Path]:
        """The photos by their outputs' name. One that was predicted before keeps its name, even if it has moved."""
        free = {Path(row["mask"]).stem: row for row in self._rows if row.get("mask")}
        at_place = {row["photo"]: name for name, row in free.items()}
        known = {photo: name for photo in photos if (name := at_place.get(place(photo)))}
        for name in known.values():
            free.pop(name, None)
        moved = {(Path(row["photo"]).name, row.get("checksum")): name for name, row in free.items()}
        file_names = {file_name for file_name, _ in moved}
        for photo in (photo for photo in photos if photo not in known and photo.name in file_names):
            if name := moved.pop((photo.name, fingerprint(photo)), None):
                known[photo] = name
        named = distinct_names(photos, known, () if self._overwrite else free)
        for name, photo in named.items():
            if not (self._overwrite or photo in known) and (mask := self.out / mask_name(name)).exists():
                raise InputError(f"{mask} is no prediction, and may be labels. Choose another --out, or --overwrite.")
        return named

    def displaces(self, row: Row) -> bool:
        """Whether its outputs take the place of another picture's."""
        return self._by_key.get(_key(row), row).get("checksum") != row["checksum"]

    def add(self, rows: Sequence[Row]) -> None:
        for row in rows:
            earlier = self._by_key.get(_key(row))
            if earlier is None or self.displaces(row):
                self._rows.append(row)
                if earlier and "mask" in earlier:
                    earlier["mask"] = None
                continue
            notes = {name: value for name, value in earlier.items() if not name.startswith("p(")}  # another model's
            earlier.clear()
            earlier.update(notes | row)
        columns = list(dict.fromkeys(name for row in (rows[0], *self._rows) for name in row))
        write_csv(self._path, columns, ([row.get(name) for name in columns] for row in self._rows))

    def _read(self) -> list[Row]:
        try:  # for writing too, or the masks would be left without their rows
            with self._path.open("r+", encoding="utf-8-sig", errors="replace", newline="") as file:
                rows = list(csv.DictReader(file, restkey="", restval=""))
        except PermissionError:
            raise InputError(f"{self._path} is read-only, or open in a program such as Excel. Close it.") from None
        if not rows or "photo" in rows[0]:
            return rows
        if "photo;" in next(iter(rows[0])):
            raise InputError(f"{self._path} was saved with semicolons. Save it with commas, or choose another --out.")
        if not self._overwrite:
            raise InputError(f"{self._path} has no column 'photo'. Choose another --out, or --overwrite.")
        return []


def _key(row: Row) -> str:
    """A classifier's row has no mask."""
    return row.get("mask") or row["photo"]
