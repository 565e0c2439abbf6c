"""The driver's side of the peers: their environment, and data in the layout that they read."""

import json
import os
import subprocess
import venv
from functools import cache
from pathlib import Path

from PIL import Image

HERE = Path(__file__).parent
# No downloads, installs or telemetry of their own. OpenVINO's telemetry is off where CI is set.
QUIET = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0", "CI": "true", "ORT_DISABLE_TELEMETRY": "1"}


def add_options(parser):
    parser.add_argument("--out", type=Path, required=True, help="for data, weights and results; finished work is kept")
    parser.add_argument("--environment", type=Path, default=HERE.parents[1] / ".venv-peers")


@cache
def prepared_python(environment):
    """An environment that exists keeps its PyTorch, so that one with a CPU build can be given."""
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(environment, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / "requirements.txt"], check=True)
    return python


def peer_command(options, script, *arguments):
    """A command line for one of the scripts here."""
    python = prepared_python(options.environment)
    (settings := options.out.resolve() / "ultralytics").mkdir(parents=True, exist_ok=True)
    os.environ.update(QUIET, YOLO_CONFIG_DIR=str(settings))
    return [str(part) for part in (python, HERE / script, *arguments)]


def run_peer(options, script, *arguments):
    """The JSON on its last line of output."""
    done = subprocess.run(peer_command(options, script, *arguments), check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def run_peer_once(record, options, script, *arguments):
    """The same, kept in the file `record` for as long as the arguments and the peers' versions stay as they are."""
    asked = [script, *map(str, arguments), (HERE / "requirements.txt").read_text()]
    if not record.exists() or json.loads(record.read_text()).get("asked") != asked:
        record.write_text(json.dumps({"asked": asked, "result": run_peer(options, script, *arguments)}))
    return json.loads(record.read_text())["result"]


def write_data(samples, spec, folder):
    """images/SPLIT and masks/SPLIT, each picture as large as edgefish's network sees it."""
    for sample in samples:
        size = spec.fit(sample.size).content
        for kind, pixels in (("images", sample.read_photo(size)), ("masks", sample.read_labels(size).mask)):
            (folder / kind / sample.split).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / kind / sample.split / f"{sample.key}.png", compress_level=1)
    splits = {split: f"images/{split}" for split in ("train", "val")}
    about = {"path": str(folder.resolve()), **splits, "masks_dir": "masks", "names": spec.classes.names}
    about["first_disease"] = spec.classes.first_disease
    (folder / "data.yaml").write_text(json.dumps(about))  # JSON is YAML
