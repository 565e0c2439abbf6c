"""The store's frames, passages and coverage as CSV or JSON files."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import Any

from edgefish.core.csv_file import write_csv
from edgefish.core.errors import InputError
from edgefish.core.files import atomic_path
from edgefish.core.records import unit
from edgefish.monitor.calendar import local_time
from edgefish.monitor.history import Source
from edgefish.monitor.rows import FIGURES, PASSAGE_COLUMNS

FORMAT = 1
ALL_TIME = (-math.inf, math.inf)
COLUMNS = {
    "frames": "time frame position state fish " + " ".join(FIGURES),
    "passages": PASSAGE_COLUMNS,
    "coverage": "start stop state frames dropped detail",
}
_ORIGIN = ("device", "tank", "camera", "location", "model", "synthetic_model", "unit")


def write_table(
    path: Path, sources: Sequence[Source], zone: tzinfo | None, span: tuple[float, float] = ALL_TIME
) -> Path:
    """The name of `path` says which table and which format, such as passages.csv."""
    columns = COLUMNS[path.stem].split()
    return write_rows(path, header_of(path), _rows(path.stem, columns, sources, zone, span))


def is_unedited(path: Path, columns: Sequence[str]) -> bool:
    """Whether writing the CSV file anew would lose no column of the user's."""
    if not path.is_file():
        return True
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(4096).strip() == ",".join(columns)


def write_rows(path: Path, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> Path:
    """Row by row, because a year of passages does not fit in memory."""
    try:
        (write_csv if path.suffix == ".csv" else _write_json)(path, names, rows)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. The store has every record. Close the file in other programs or free some"
            " space, then use `edgefish report --export`."
        ) from None
    return path


def iso_time(time: float, zone: tzinfo | None) -> str:
    return local_time(time, zone).isoformat(timespec="milliseconds")


def header_of(path: Path) -> list[str]:
    return [*_ORIGIN, *COLUMNS[path.stem].split()]


def _rows(
    table: str, columns: list[str], sources: Sequence[Source], zone: tzinfo | None, span: tuple[float, float]
) -> Iterator[list[Any]]:
    times = 1 if table == "frames" else 2
    order = "start" if table == "passages" else "number"
    query = f"""SELECT {", ".join(columns)} FROM {table}
        WHERE source = ? AND {columns[0]} >= ? AND {columns[0]} < ? ORDER BY {order}"""
    for source in sources:
        names = source.device, source.tank, source.camera, source.location, source.model
        origin = *names, bool(source.synthetic), unit(source.per_fish)
        for stored in source.store.execute(query, source.within(span)):
            row = [*origin, *(iso_time(time, zone) for time in stored[:times]), *stored[times:]]
            if table == "passages":
                row[-1] = [dict(zip(FIGURES, view, strict=False)) for view in json.loads(stored[-1])]
            yield row


def _write_json(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(f'{{"format": {FORMAT}, "{path.stem}": [')
        for index, row in enumerate(rows):
            file.write(f"{',' * (index > 0)}\n{json.dumps(dict(zip(header, row, strict=True)))}")
        file.write("\n]}\n")
