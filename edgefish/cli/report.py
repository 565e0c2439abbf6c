"""`edgefish report`, `review` and `snapshot`: what is done with a run's folder."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from edgefish.cli.output import JsonFlag, OverwriteFlag, command, finish, note, percent, table
from edgefish.core.errors import InputError, needs_extra

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of `edgefish run`.")]


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR", help="Folders of `edgefish run`, or snapshots.")],
    out: Annotated[
        Path | None, typer.Option(help="A .html file, or a folder for a dated one. Default: DIR/report.html.")
    ] = None,
    by: Annotated[Literal["auto", "day", "week"], typer.Option(help="The charts' step.")] = "auto",
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The last day.")] = None,
    weeks: Annotated[int | None, typer.Option(min=1, max=1000, help="This many weeks, up to last Sunday.")] = None,
    stock: Annotated[
        list[str] | None, typer.Option(metavar="[TANK=]N", help="Fish in a tank, or in each. It narrows the intervals.")
    ] = None,
    export: Annotated[Path | None, typer.Option(help="Also write the tables into this folder.")] = None,
    table_format: Annotated[Literal["csv", "json"], typer.Option("--format", help="Of --export.")] = "csv",
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML page on the lesions in each tank."""
    from edgefish.core.model_file import STARTER_CAUTION
    from edgefish.monitor.calendar import monday_of
    from edgefish.monitor.history import open_history
    from edgefish.monitor.report.files import export_tables, page_path, write_page
    from edgefish.monitor.report.summary import days_span, summarise

    first, last = (moment.date() if moment else None for moment in (since, until))
    if weeks and (first or last):
        raise InputError("--weeks chooses the days itself. Leave out --since and --until, or --weeks.")
    if first and last and first > last:
        raise InputError(f"--since {first} is after --until {last}. Swap them.")
    if any(day and not 1970 < day.year < 3000 for day in (first, last)):
        raise InputError("--since and --until take years from 1971 to 2999. Check the date.")
    with open_history(folders, dict(map(_stock, stock or ()))) as history:
        if weeks:
            monday = monday_of(datetime.now(history.settings.zone).date())
            first, last = monday - timedelta(weeks=weeks), monday - timedelta(1)
        summary = summarise(history, first, last)
        page = write_page(page_path(out, folders[0], summary), summary, by, overwrite)
        span = days_span(first, last, history.settings)
        tables = export_tables(export, table_format, history, summary, span, overwrite) if export else []

    tanks = [tank.as_json() for tank in summary.tanks]
    rows = [
        (
            tank["tank"] + " (synthetic model)" * tank["synthetic_model"],
            week["start"],
            percent(week["prevalence"]) if week["assessed"] else "not seen",
            None if week["low"] is None else f"{percent(week['low'])} to {percent(week['high'])}",
            f"{week['with_lesions']:,} of {week['assessed']:,} {'passages' if tank['unit'] == 'fish' else 'pictures'}",
            percent(week["corrected"]),
        )
        for tank in tanks
        for week in [tank["latest"]]
    ]
    header = "Tank", "Latest week", "With lesions", "95% interval", "Count", "After review"
    lines = [table(header, rows) if rows else "Nothing was recorded in these days.", ""]
    lines += [STARTER_CAUTION] * any(tank.starter for tank in summary.tanks)
    reviewable = folders[0].is_dir() and any(tank.per_fish and tank.sources for tank in summary.tanks)
    finish(
        {"report": page, "tables": tables, "tanks": tanks, "models": summary.models},
        as_json,
        lines + [f"Wrote {path}" for path in (page, *tables)],
        command("review", folders[0]) if reviewable else None,
    )


def _stock(option: str) -> tuple[str, int]:
    tank, _, count = (part.strip() for part in option.rpartition("="))
    if not (count.isdecimal() and len(count) < 10 and int(count)):
        raise InputError(f'--stock {option} is not a number of fish. Write it as 5000, or as "Tank 1=5000".')
    return tank, int(count)


def review(
    folder: Folder,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in EDGEFISH_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 8766,
    as_json: JsonFlag = False,
) -> None:
    """Judge a random sample of passages in a browser. The report then corrects for the model's mistakes."""
    import signal
    import time
    from contextlib import closing, suppress

    from edgefish.core.files import validated
    from edgefish.monitor.history import open_history
    from edgefish.monitor.review import read_reviews
    from edgefish.monitor.settings import Serve

    with needs_extra("serve", "The review"):
        from edgefish.monitor.web.server import Server

    def reviewed() -> int:
        with open_history([folder]) as history:
            return len(read_reviews(history))

    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder that holds it under the name edgefish.db.")
    before, settings = reviewed(), validated(Serve, {"host": host, "port": port}, "edgefish review")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(Server(folder, settings, None)) as server, suppress(KeyboardInterrupt):
        note(f"Open {server.url}review and press Ctrl+C here when you are done. Each answer is saved at once.")
        while True:
            time.sleep(3600)
    total = reviewed()
    summary = [f"{total - before} passages reviewed, {total} in all."]
    finish({"reviewed": total}, as_json, summary, command("report", folder))


def snapshot(
    folder: Folder,
    out: Annotated[Path, typer.Option(help="The file to write, such as jetson-1.db.")],
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Copy a store into one file that `report` reads. The store may be in use."""
    from edgefish.monitor.store import copy_store

    copy_store(folder, out, overwrite)
    summary = [f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)"]
    finish({"snapshot": out}, as_json, summary, command("report", out))
