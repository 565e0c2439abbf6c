import json
import sys

import pytest

from edgefish.cli.main import main
from tests.command import move_cache


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    move_cache(monkeypatch, folder)
    return folder


@pytest.fixture
def data_command(monkeypatch, capsys):
    """Run `edgefish data ...`. Gives the JSON object or the text printed, or with `status` the error message."""

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["edgefish", "data", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return err if status else json.loads(out) if "--json" in words else out

    return run
