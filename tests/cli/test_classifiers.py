import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import edgefish
from edgefish.core.model_file import ModelFile
from tests import command
from tests.command import refusal, succeeds

COLOURS = {"Healthy $fish$": (40, 160, 60), "Red disease": (200, 40, 40), "White tail": (230, 230, 230)}


def discs(root, seed):
    random = np.random.default_rng(seed)
    for name, colour in COLOURS.items():
        (root / name).mkdir(parents=True)
        for index in range(20):
            rgb = random.integers(0, 120, (64, 64, 3), np.uint8)
            cv2.circle(rgb, random.integers(20, 44, 2).tolist(), int(random.integers(16, 24)), colour, -1)
            Image.fromarray(rgb).save(root / name / f"{index}.png")
    return root


@pytest.mark.usefixtures("quick_exports")
@pytest.mark.parametrize(
    ("variant", "rate", "target", "runtimes"),
    [("cnn", 1e-3, "cpu", ["onnxruntime"]), ("classifier", 4e-3, "any", ["onnxruntime", "tensorrt"])],
    ids=["cnn", "classifier"],
)
def test_a_classifier_trains_scores_exports_and_predicts(variant, rate, target, runtimes, tmp_path):
    folders, unseen = discs(tmp_path / "photos", 0), discs(tmp_path / "unseen", 1)
    run, model = tmp_path / "run", tmp_path / "classes.edgefish"
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f'model = "{variant}"\nsize = "64x64"\nbatch_size = 12\nlearning_rate = {rate}')
    succeeds("train", folders, "--config", recipe, "--epochs", 14, "--out", run)
    assert succeeds("eval", run, folders)["images"] == 6
    scores = succeeds("eval", run, unseen, "--split", "all", "--plot", tmp_path / "roc.png")
    assert scores["accuracy"] > 0.8 and scores["images"] == 60 and list(scores["per_class"]) == list(COLOURS)
    assert all(path.exists() for path in (tmp_path / "roc.png", run / "curves.png", run / "samples.jpg"))

    shutil.rmtree(unseen / "White tail")
    assert "None of these pictures shows White tail" in command.edgefish("eval", run, unseen).err

    assert "outlines no lesions" in refusal("export", run, "--false-alarms", 0.1, "--out", model)
    succeeds("export", run, "--int8", "--target", target, "--out", model)
    reduced = [graph.runtimes for graph in ModelFile(model).manifest.graphs if graph.precision == "int8"]
    assert reduced == [[runtime] for runtime in runtimes]
    rows = succeeds("predict", model, folders / "Red disease", "--out", tmp_path / "out")["predictions"]
    assert np.mean([row["class"] == "Red disease" for row in rows]) > 0.8
    assert sum(edgefish.load(model).classify(np.zeros((30, 50, 3), np.uint8)).values()) == pytest.approx(1)
    assert "classifier" in refusal("run", model, folders, "--out", tmp_path / "tank")
