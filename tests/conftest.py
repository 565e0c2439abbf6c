import hashlib
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from edgefish.core.geometry import Size
from edgefish.data.synthetic import write_training_set
from tests.command import move_cache, succeeds

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
SMALL_PAPER_NETWORK = """
model = "full"
size = "64x64"
weights = "none"
batch_size = 4
micro_batch = 2
lpfa_warmup = 1
lpfa_probability = 1
[dimensions]
stages = [1, 1, 1]
width = 32
depth = 3
heads = 2
hidden = 288  # large enough that the exporter leaves its weights' Transpose in the graph
cgle_blocks = [1, 2]
decoder = [64, 64, 32, 16, 16]
"""


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and so would the processes that tests start and interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """While one process trains `tank_run` for the longest file, the other has files that do not wait for it."""
    waiting = {item.path for item in items if "tank_run" in item.fixturenames}
    items.sort(key=lambda item: (item.path.name != "test_runs.py", item.path in waiting))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """edgefish's caches start empty. Downloaded weights stay where they are."""
    with pytest.MonkeyPatch.context() as patch:
        with suppress(ModuleNotFoundError):  # a device has no training extra
            from huggingface_hub import constants

            patch.setenv("HF_HOME", constants.HF_HOME)
        move_cache(patch, tmp_path_factory.mktemp("cache"))
        yield


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """The first test process to ask for a path makes it, and the others wait for that."""
    from filelock import FileLock

    own = tmp_path_factory.getbasetemp()
    root = own if worker_id == "master" else own.parent

    def path_of(name, make):
        path = root / name
        path.parent.mkdir(exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.with_suffix(".made").exists():
                make(path)
                path.with_suffix(".made").touch()
        return path

    return path_of


@pytest.fixture(scope="session")
def quick_exports(made_once):
    """Exports calibrate on fewer pictures, compare fewer and hardly paint. No network is traced twice at one size.

    It gives a context in which patterns are painted in full.
    """
    import onnx

    from edgefish.export import patterns
    from edgefish.export.graph import trace
    from edgefish.train.run_folder import weights_bytes

    def traced_once(network, size):
        digest = hashlib.sha256(weights_bytes(network.state_dict())).hexdigest()
        return onnx.load(made_once(f"traces/{digest}-{size}.onnx", lambda path: onnx.save(trace(network, size), path)))

    with pytest.MonkeyPatch.context() as patch:
        usual_steps = patterns.MOST_STEPS
        patch.setattr("edgefish.export.shape.trace", traced_once)
        patch.setattr("edgefish.export.patterns.MOST_STEPS", 3)
        patch.setattr("edgefish.export.shape.CALIBRATION_PICTURES", 24)
        patch.setattr("edgefish.export.gate.AGREEMENT_PICTURES", 32)
        yield partial(mock.patch.object, patterns, "MOST_STEPS", usual_steps)


@pytest.fixture(scope="session")
def tank_photos(made_once):
    return made_once("tank/photos", lambda folder: write_training_set(folder, 80, seed=1))


@pytest.fixture(scope="session")
def few_photos(made_once):
    return made_once("few/photos", lambda folder: write_training_set(folder, 12, seed=2, size=Size(320, 180)))


@pytest.fixture(scope="session")
def tank_run(made_once, tank_photos, quick_exports):
    """`edge`, trained just long enough to find the synthetic fish and their lesions."""
    options = "--size", "160x160", "--epochs", 30
    return made_once("tank/run", lambda run: succeeds("train", tank_photos, *options, "--out", run))


@pytest.fixture(scope="session")
def tank_model(made_once, tank_run, quick_exports):
    with quick_exports():
        return made_once("tank/tank.edgefish", lambda file: succeeds("export", tank_run, "--int8", "--out", file))


@pytest.fixture(scope="session")
def paper_recipe(made_once):
    """The two-pass architecture and its recipe, at a size that trains in seconds."""
    return made_once("paper/small.toml", lambda path: path.write_text(SMALL_PAPER_NETWORK))


@pytest.fixture(scope="session")
def paper_run(made_once, few_photos, paper_recipe, quick_exports):
    options = "--config", paper_recipe, "--epochs", 8
    return made_once("paper/run", lambda run: succeeds("train", few_photos, *options, "--out", run))


@pytest.fixture(scope="session")
def paper_model(made_once, paper_run):
    options = "--int8", "--fp16", "--max-drop", 5
    return made_once("paper/full.edgefish", lambda file: succeeds("export", paper_run, *options, "--out", file))
