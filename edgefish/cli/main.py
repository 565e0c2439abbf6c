"""The `edgefish` command."""

import errno
import sys
from typing import Annotated

import typer

from edgefish.cli import compare
from edgefish.cli.bench import bench
from edgefish.cli.compress import compress
from edgefish.cli.data import app as data
from edgefish.cli.demo import demo
from edgefish.cli.device import build, doctor
from edgefish.cli.evaluate import evaluate
from edgefish.cli.explain import explain
from edgefish.cli.export import export
from edgefish.cli.output import show_error
from edgefish.cli.predict import predict
from edgefish.cli.report import report, review, snapshot
from edgefish.cli.run import run
from edgefish.cli.train import train
from edgefish.cli.windows import expanded
from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.version import __version__

BAD_PATH = {errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.EROFS, errno.ENAMETOOLONG}
INVALID_NAME = 123  # on Windows

app = typer.Typer(
    help="Find and measure lesions on fish.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"edgefish {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None: ...


app.command()(demo)
app.add_typer(data, name="data")
app.command()(train)
app.command()(compress)
app.command("eval")(evaluate)
app.command(context_settings=compare.CONTEXT)(compare.compare)
app.command()(explain)
app.command()(export)
app.command()(build)
app.command()(predict)
app.command()(run)
app.command()(report)
app.command()(review)
app.command()(snapshot)
app.command()(bench)
app.command()(doctor)


def main() -> None:
    try:
        app(expanded(sys.argv[1:]) if sys.platform == "win32" else None)
    except EdgefishError as error:
        show_error(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # a full disk, or an --out that cannot be written
        if not error.errno:
            raise
        show_error(f"{f'{error.filename}: ' if error.filename else ''}{error.strerror}.")
        sys.exit(2 if error.errno in BAD_PATH or getattr(error, "winerror", 0) == INVALID_NAME else 1)
