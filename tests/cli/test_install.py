"""The device install: a wheel with no extras, on the oldest supported Python, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from edgefish.data.synthetic import write_clip


def oldest_python():
    """Python 3.10, as on JetPack 6, if this machine has it."""
    candidates = [shutil.which("python3.10"), *Path.home().glob(".pyenv/versions/3.10*/bin/python")]
    working = (path for path in candidates if path and not subprocess.run([path, "-V"], capture_output=True).returncode)
    return next(working, sys.executable)


def test_the_base_install_predicts_runs_and_reports(tank_model, few_photos, tmp_path):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run([*map(str, command)], cwd=tmp_path, env=environment, capture_output=True, text=True)

    def succeed(*command):
        done = run(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    scripts = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    uv = sys.executable, "-m", "uv"
    succeed(*uv, "venv", "--python", oldest_python(), "venv")
    succeed(*uv, "build", "--sdist", "--out-dir", "dist", Path(__file__).parents[2])
    with tarfile.open(sdist := next(tmp_path.glob("dist/*.tar.gz"))) as packed:  # none of the clone's other folders
        assert {name.split("/")[1] for name in packed.getnames() if name.count("/") > 1} == {"edgefish"}
    succeed(*uv, "pip", "install", "--python", "venv", sdist)
    installed = succeed(*uv, "pip", "freeze", "--python", "venv")
    assert "onnxruntime" in installed and "torch" not in installed

    def edgefish(*arguments):
        return json.loads(succeed(scripts / "edgefish", *arguments, "--json"))

    predicted = edgefish("predict", tank_model, few_photos, "--out", "masks")
    assert (predicted["photos"], predicted["backend"]) == (12, "onnxruntime int8")
    truth = write_clip(tmp_path / "clip.mp4", 2, seed=1)
    assert edgefish("run", tank_model, "clip.mp4", "--out", "tank", "--overlay")["frames"] == len(truth.frames)
    assert edgefish("predict", "starter", few_photos, "--out", "first")["photos"] == 12
    assert edgefish("run", "starter", "clip.mp4", "--out", "first-tank")["frames"] == len(truth.frames)
    assert edgefish("bench", tank_model, "--seconds", 0)["params"] > 0
    assert edgefish("eval", tank_model, few_photos)["images"] == 12
    assert not edgefish("doctor")["parts"]["training"]["usable"]
    edgefish("report", "tank")
    refused = run(scripts / "edgefish", "train", few_photos, "--out", "run")
    assert refused.returncode == 2 and ".[train]" in refused.stderr
