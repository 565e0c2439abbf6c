"""What every command shares: common options, progress, and the closing summary or JSON object."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefish.cli.windows import quoted
from edgefish.core.errors import InputError

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A .edgefish file, a run folder, or starter.")]
DataArgument = Annotated[list[Path], typer.Argument(metavar="DATA", help="Folders of labelled photos.")]
PhotosArgument = Annotated[list[Path], typer.Argument(metavar="PATH", help="Photos, or folders of them.")]
BACKEND_HELP = "auto, tensorrt or onnxruntime; for a run folder auto, cuda or cpu."
BackendOption = Annotated[str, typer.Option(help=BACKEND_HELP)]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace what --out already holds.")]
ADDRESS_AS_PATH = r"(?i)\b((?:rtsps?|https?):[/\\])(?!/)\S*[^\s:.]"  # a Path drops a slash, and keeps the password


def note(message: str) -> None:
    """A remark along the way. It goes to standard error, which keeps --json clean."""
    print(message, file=sys.stderr, flush=True)


def show_error(message: str) -> None:
    note("Error: " + re.sub(ADDRESS_AS_PATH, r"\1...", message))


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function of (done, total) that moves a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


class Refusals(list[str]):
    """One file that cannot be read stops none of the others."""

    def add(self, message: str) -> None:
        show_error(message)
        self.append(message)

    def fail_if_any(self, total: int, things: str) -> None:
        if self:
            raise InputError(f"{len(self)} of {total} {things} could not be read. They are named above.")


def check_model_is_first(model: str) -> None:
    from edgefish.core.media import is_photo, is_video

    camera = "://" in model or model.startswith("gst:")  # never repeat it: it may hold a password
    path = Path(model)
    if camera or ((is_photo(path) or is_video(path)) and not path.is_dir()):
        raise InputError(f"The first argument is {'a camera' if camera else model}. Put the model first.")


def check_plot_name(plot: Path) -> None:
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{plot} is no name for a plot. End --plot with .png, .svg or .pdf.")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def command(*words: object) -> str:
    """An edgefish command line to copy into this system's shell."""
    import shlex

    arguments = ["edgefish", *map(str, words)]
    return " ".join(map(quoted, arguments)) if sys.platform == "win32" else shlex.join(arguments)


def finish(result: Mapping[str, Any], as_json: bool, summary: Iterable[str], next_command: str | None = None) -> None:
    if as_json:
        print(json.dumps(result, allow_nan=False, default=str))
        return
    print(*summary, sep="\n")
    if next_command:
        print(f"\nNext: {next_command}")
