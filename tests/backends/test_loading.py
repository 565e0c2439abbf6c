import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgefish
from edgefish.core.errors import EdgefishError
from edgefish.core.model_file import MANIFEST, ModelFile, write_model_file
from edgefish.runtime.backends import choice
from edgefish.runtime.backends.choice import obstacle
from tests.command import refusal, succeeds


def with_zeroed(tank_model, path, member):
    """A file with valid checksums whose graph gives wrong results, as a faulty kernel would."""
    file = ModelFile(tank_model)
    members = {name: file.read(name) for name in file.checksums if name != MANIFEST}
    write_model_file(path, file.manifest, members | {name: bytes(len(members[name])) for name in member})
    return edgefish.load(path, "onnxruntime")


def test_a_graph_that_misses_the_references_gives_way_to_a_higher_precision(tank_model, tmp_path, caplog):
    assert edgefish.load(tank_model, "onnxruntime").backend("frame").name == "onnxruntime int8"
    assert (
        with_zeroed(tank_model, tmp_path / "m.edgefish", ["int8.weights"]).backend("frame").name == "onnxruntime fp32"
    )
    assert "next higher precision" in caplog.text


def test_with_no_graph_that_gives_the_references_nothing_runs(tank_model, tmp_path):
    with pytest.raises(EdgefishError, match="reference results"):
        with_zeroed(tank_model, tmp_path / "m.edgefish", ["int8.weights", "fp32.weights"]).backend("photo")


def test_a_missing_backend_is_an_error_and_no_fall_back(tank_model):
    assert "onnxruntime" in refusal("bench", tank_model, "--backend", "cuda")
    if not obstacle("tensorrt"):
        pytest.skip("this computer has a GPU")
    assert "tensorrt backend cannot be used" in refusal("bench", tank_model, "--backend", "tensorrt")
    assert succeeds("doctor")["parts"]["tensorrt"]["usable"] is False


def test_build_proves_both_shapes(tank_model):
    shapes = succeeds("build", tank_model)["shapes"]
    assert [(shape["size"], shape["backend"].split()[1]) for shape in shapes] == [
        ("160x160", "int8"),
        ("512x288", "int8"),
    ]


def test_a_batch_gives_each_picture_its_own_scores(tank_model):
    pictures = np.load(io.BytesIO(ModelFile(tank_model).read("photo.references.npz")))["pictures"][[0, 0]]
    pictures[0] //= 2
    backend = edgefish.load(tank_model, "onnxruntime").backend("photo")
    np.testing.assert_array_equal(backend.infer(pictures).maps[1], backend.infer(pictures[1:]).maps[0])


def test_workers_share_one_session_and_each_gets_its_own_scores(tank_model):
    model = edgefish.load(tank_model, "onnxruntime")
    pictures = np.random.default_rng(0).integers(0, 256, (40, 1, 160, 160, 3), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        (shared,) = set(pool.map(lambda _: model.open_backend("photo", 1), range(4)))
        together = [scores.maps for scores in pool.map(shared.infer, pictures)]
    assert model.open_backend("frame", 1) is not shared is not model.open_backend("photo", 2)
    np.testing.assert_array_equal(together, [shared.infer(picture).maps for picture in pictures])


def test_an_onnx_runtime_that_would_abort_on_a_jetson_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "CORES", tmp_path)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    (tmp_path / "present").write_text("0-11\n")
    for version, online, refused in ("1.23.2", "0-7\n", True), ("1.23.2", "0-11\n", False), ("1.32.0", "0-7\n", False):
        monkeypatch.setattr("importlib.metadata.version", lambda _, version=version: version)
        (tmp_path / "online").write_text(online)
        assert bool(obstacle("onnxruntime")) == refused
