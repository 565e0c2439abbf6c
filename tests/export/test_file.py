import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgefish
from edgefish.core.errors import InputError
from edgefish.core.files import read_toml
from edgefish.core.folders import find_photos
from edgefish.core.model_file import ModelFile
from edgefish.core.photos import read_photo
from edgefish.data.synthetic import write_clip
from edgefish.export.config import ExportConfig
from edgefish.export.lint import tensorrt_problems
from tests.command import refusal, succeeds


def test_one_file_holds_a_measured_graph_for_each_shape_and_runtime(tank_model, tmp_path):
    manifest = ModelFile(tank_model).manifest
    zipfile.ZipFile(tank_model).extractall(tmp_path)
    for shape in ("photo", "frame"):
        for runtime in ("onnxruntime", "tensorrt"):
            reduced, full = manifest.graphs_for(shape, runtime)
            assert (reduced.precision, full.precision) == ("int8", "fp32")
            assert full.accuracy["lesion_iou"] == pytest.approx(manifest.float_accuracy[shape]["lesion_iou"], abs=1e-3)
            assert reduced.accuracy["lesion_iou"] > full.accuracy["lesion_iou"] - 0.0201
        graph = onnx.load(tmp_path / reduced.file)
        onnx.checker.check_model(graph, full_check=True)
        assert tensorrt_problems(graph) == []
        assert sum(node.op_type == "QuantizeLinear" for node in graph.graph.node) > 80
        assert graph.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8


def test_weights_are_stored_once_and_no_local_path_is(tank_model):
    file = ModelFile(tank_model)
    params = sum(component.params for component in file.manifest.components)
    assert len(file.read("fp32.weights")) < 4.1 * params and len(file.read("int8.weights")) < 1.3 * params
    for name in file.checksums:
        for folder in (tank_model.parent, Path(edgefish.__file__).parent):
            assert str(folder).encode() not in file.read(name)


def test_the_file_predicts_as_its_run_does(tank_model, tank_run, tank_photos):
    rgb = read_photo(find_photos(tank_photos)[0])
    exported, trained = (edgefish.load(model).predict(rgb) for model in (tank_model, tank_run))
    assert exported.mask.shape == exported.confidence.shape == rgb.shape[:2]
    assert trained.lesions and np.mean(exported.mask == trained.mask) > 0.98


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_processes_read_one_open_file_at_once():
    script = """
import hashlib, multiprocessing
from edgefish.core.model_file import ModelFile, model_path
file = ModelFile(model_path("starter"))
def whole(name):
    return hashlib.sha256(file.read(name)).hexdigest() == file.checksums[name]
assert all(multiprocessing.get_context("fork").Pool(4).map(whole, [*file.checksums] * 20, 1))"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_loading_and_measuring_a_file_imports_no_torch(tank_model):
    script = f"""
import sys, numpy, edgefish
from edgefish.cli import bench_targets, main
from edgefish.data import predictions, scoring
edgefish.load({str(tank_model)!r}).predict(numpy.zeros((9, 9, 3), numpy.uint8)).measurement
assert not {{"torch", "onnx", "timm"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "picture", [np.zeros((8, 8), np.uint8), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8), None]
)
def test_predict_refuses_what_is_not_an_rgb_picture(tank_model, picture):
    with pytest.raises(InputError, match="uint8 RGB"):
        edgefish.load(tank_model).predict(picture)


def rezipped(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest | change) if name == "manifest.json" else old.read(name))


@pytest.mark.parametrize("damage", ["cut", "flipped", "edited", "newer", "empty"])
def test_a_damaged_or_newer_file_is_refused(tank_model, tmp_path, damage):
    path, content = tmp_path / "bad.edgefish", bytearray(tank_model.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes({"cut": content[:-100], "flipped": content}.get(damage, b""))
    if damage in ("edited", "newer"):
        rezipped(tank_model, path, {"format": 2} if damage == "newer" else {"fingerprint": "other"})
    message = refusal("bench", path)
    assert "bad.edgefish" in message and ("Upgrade" if damage == "newer" else "export it again") in message


def test_export_refuses_before_it_works(tank_run, tank_model, tmp_path):
    out = tmp_path / "new.edgefish"
    assert "--overwrite" in refusal("export", tank_run, "--out", tank_model)
    assert "not a run folder" in refusal("export", tmp_path, "--out", out)
    assert "640x352" in refusal("export", tank_run, "--size", "640x360", "--out", out)
    assert "FP16 is for GPUs" in refusal("export", tank_run, "--fp16", "--target", "cpu", "--out", out)
    assert "rtx4060" in refusal("export", tank_run, "--target", "gpu", "--out", out)
    assert not out.exists()


def test_the_two_pass_network_goes_through_every_command(paper_model, paper_run, few_photos, tmp_path):
    exported, trained = (succeeds("eval", each, few_photos, "--split", "all") for each in (paper_model, paper_run))
    assert exported["miou"] == pytest.approx(trained["miou"], abs=0.03) and "int8" in exported["backend"]
    assert succeeds("predict", paper_model, few_photos, "--out", tmp_path / "masks")["photos"] == 12
    truth = write_clip(tmp_path / "clip.mp4", 1, seed=1)
    assert succeeds("run", paper_model, tmp_path / "clip.mp4", "--out", tmp_path / "tank")["frames"] == len(
        truth.frames
    )
    parts = succeeds("bench", paper_model, "--seconds", 0)["components"]
    assert [part["name"] for part in parts if part["gflops"] > 0 and part["ms"] > 0] == [
        "main",
        "coarse",
        "cgle",
        "cfdr",
    ]


def test_there_is_a_recipe_for_each_target():
    recipes = Path(__file__).parents[2].glob("export/*.toml")
    assert {ExportConfig(**read_toml(path)).target for path in recipes} == {"any", "cpu", "rtx4060", "jetson"}
