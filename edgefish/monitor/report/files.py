"""Writing the report's page and tables."""

import re
from datetime import date
from pathlib import Path

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.files import write_atomically
from edgefish.monitor.calendar import Span
from edgefish.monitor.history import History
from edgefish.monitor.report.page import render_report
from edgefish.monitor.report.periods import Period
from edgefish.monitor.report.summary import Summary
from edgefish.monitor.tables import COLUMNS, header_of, is_unedited, write_rows, write_table

TANK_COLUMNS = "tank", "unit", "synthetic_model", "starter_model"
PREVALENCE_COLUMNS = [*dict.fromkeys([*TANK_COLUMNS, "period", *Period(date.min, np.zeros(0), None).as_json(True)])]
PAGE_START = re.compile(rb'<meta name="generator" content="edgefish')
JSON_START = re.compile(rb'^\{"format": \d+, "\w+": \[')


def page_path(out: Path | None, first_input: Path, summary: Summary) -> Path:
    if out is None:
        return (first_input if first_input.is_dir() else first_input.parent) / "report.html"
    if out.suffix.lower() in (".html", ".htm"):
        return out
    if out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(f"{out}: the report is a web page. End the name in .html, or give a folder.")
    return out / f"report-{summary.days[-1] if summary.days else date.today()}.html"


def write_page(path: Path, summary: Summary, by: str, overwrite: bool) -> Path:
    try:
        _check_replaceable(path, PAGE_START, overwrite)
        write_atomically(path, render_report(summary, by))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Choose another place with --out.") from None
    return path


def export_tables(
    folder: Path, suffix: str, history: History, summary: Summary, span: Span, overwrite: bool
) -> list[Path]:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --export a folder.")
    prevalence, *tables = (folder / f"{name}.{suffix}" for name in ("prevalence", *COLUMNS))
    for path, columns in ((prevalence, PREVALENCE_COLUMNS), *((path, header_of(path)) for path in tables)):
        if suffix == "json":
            _check_replaceable(path, JSON_START, overwrite)
        elif not (overwrite or is_unedited(path, columns)):
            raise InputError(f"{path} has columns of your own. Choose another place, or add --overwrite.")
    figures = (
        {key: tank[key] for key in TANK_COLUMNS} | {"period": kind} | period
        for tank in (tank.as_json() for tank in summary.tanks)
        for kind in ("week", "day")
        for period in tank[f"{kind}s"]
    )
    return [
        write_rows(prevalence, PREVALENCE_COLUMNS, (row.values() for row in figures)),
        *(write_table(path, history.sources, history.settings.zone, span) for path in tables),
    ]


def _check_replaceable(path: Path, start: re.Pattern[bytes], overwrite: bool) -> None:
    """An earlier report is replaced; any other file only if asked."""
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            if not start.search(file.read(300)):
                raise InputError(f"{path} exists and is not a report. Choose another place, or add --overwrite.")
