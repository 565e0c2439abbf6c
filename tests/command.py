"""Runs the command line in this process, which saves importing torch each time."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from edgefish.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


def edgefish(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with mock.patch("sys.argv", ["edgefish", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.getvalue(), err.getvalue())


def succeeds(*arguments):
    result = edgefish(*arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def refusal(*arguments):
    result = edgefish(*arguments)
    assert result.status == 2, result
    return result.err


def move_cache(patch, folder):
    for variable in "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA":
        patch.setenv(variable, str(folder))
