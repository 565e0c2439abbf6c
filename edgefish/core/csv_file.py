"""CSV files that spreadsheets open as they were meant."""

import csv
import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from edgefish.core.files import atomic_path


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    write_cells(path, (map(cell, row) for row in chain([header], rows)))


def write_cells(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """As they are, and with a byte-order mark, which Excel needs to read anything but English."""
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(rows)


def cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, float):
        return round(value, 6)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
