from pathlib import Path

import pytest

from edgefish.core.geometry import Size
from edgefish.data.synthetic import write_training_set
from tests.command import succeeds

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
"""


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """edgefish's caches start empty. Downloaded weights stay where they are."""
    from huggingface_hub import constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def tank_photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tank") / "photos"
    write_training_set(folder, 80, seed=1)
    return folder


@pytest.fixture(scope="session")
def few_photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few") / "photos"
    write_training_set(folder, 12, seed=2, size=Size(320, 180))
    return folder


@pytest.fixture(scope="session")
def tank_run(tank_photos):
    """`edge`, trained just long enough to find the synthetic fish and their lesions."""
    run = tank_photos.with_name("run")
    succeeds("train", tank_photos, "--size", "160x160", "--epochs", 30, "--out", run)
    return run


@pytest.fixture(scope="session")
def tank_model(tank_run):
    succeeds("export", tank_run, "--int8", "--out", tank_run.with_name("tank.edgefish"))
    return tank_run.with_name("tank.edgefish")


@pytest.fixture(scope="session")
def paper_recipe(tmp_path_factory):
    """The two-pass architecture and its recipe, at a size that trains in seconds."""
    path = tmp_path_factory.mktemp("paper") / "small.toml"
    path.write_text(SMALL_PAPER_NETWORK)
    return path


@pytest.fixture(scope="session")
def paper_run(few_photos, paper_recipe):
    run = paper_recipe.with_name("run")
    succeeds("train", few_photos, "--config", paper_recipe, "--epochs", 8, "--out", run)
    return run
