import gc
import subprocess
import sys

import pytest

from edgefish.core.errors import InputError
from edgefish.core.imports import importing_torch
from tests.command import refusal

WITH_TORCH_LOADED = """
import atexit, sys
from edgefish.__main__ import launch
from edgefish.cli import main

class Lasting:
    def __del__(self):
        print("torn down")

def command():
    sys.modules["torch"] = Lasting()
    atexit.register(print, "cleaned up")
    print("buffered", end=" ")
    sys.exit(2)

main.main = command
launch()
"""


def test_the_quick_exit_keeps_the_status_the_output_and_the_libraries_clean_up(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run([sys.executable, "-c", WITH_TORCH_LOADED], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "buffered cleaned up\n")


def test_garbage_is_collected_again_even_if_the_import_fails(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    with pytest.raises(InputError, match=r"\[train\]"), importing_torch("Training"):
        assert not gc.isenabled()
        raise ModuleNotFoundError(name="torch")
    assert gc.isenabled() and not gc.get_freeze_count()


def test_a_name_that_the_outputs_code_page_lacks_is_no_failure(few_photos, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    arguments = "predict", "starter", next(few_photos.glob("*.jpg")), "--out", tmp_path / "수조"
    done = subprocess.run([sys.executable, "-m", "edgefish", *arguments], capture_output=True)
    assert done.returncode == 0 and b"predictions.csv" in done.stdout


def test_a_run_loads_no_photo_decoder_until_it_needs_one():
    script = "import sys, edgefish.cli.site, edgefish.runtime.loading; assert 'PIL' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("words", [("predict", "starter"), ("data", "frames"), ("run", "--config")])
def test_an_address_in_place_of_a_path_is_not_repeated(words, tmp_path):
    message = refusal(*words, "rtsp://admin:Zebra1@127.0.0.1:1/live?key=Zebra2", "--out", tmp_path)
    assert "rtsp:" in message and "Zebra" not in message
