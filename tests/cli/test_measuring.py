import json
import shutil
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torch.utils.flop_counter import FlopCounterMode

from edgefish import load
from edgefish.bench.comparison import count_telling, over_seeds, paired_bootstrap, resampled_classification
from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size
from edgefish.core.overlay import draw_overlay
from edgefish.data.dataset import load_dataset
from edgefish.train.activations import explanation
from edgefish.train.run_folder import RunFolder
from tests.command import edgefish, refusal, succeeds


def test_eval_scores_a_file_as_its_run_on_the_same_held_out_pictures(tank_model, tank_run, tank_photos):
    exported, trained = (succeeds("eval", model, tank_photos) for model in (tank_model, tank_run))
    for key in ("miou", "mdice", "precision", "recall", "boundary_iou", "lesion_iou", "lesion_boundary_iou"):
        assert exported[key] == pytest.approx(trained[key], abs=0.04)
    assert exported["per_class"]["fish"]["pixels"] == trained["per_class"]["fish"]["pixels"] > 0
    assert "training pictures" in edgefish("eval", tank_model, tank_photos, "--split", "all").err


def test_only_a_split_by_file_scores_a_test_photo_that_the_model_has_met(tank_model, tank_photos, tmp_path):
    trained_on = {key for key, split in load(tank_model).splits.items() if split == "train"}
    photo = next(path for path in find_photos(tank_photos) if sha256(path.read_bytes()).hexdigest() in trained_on)
    (folder := tmp_path / "test").mkdir()
    for path in photo, photo.with_suffix(".json"):
        shutil.copy(path, folder)
    assert "no test pictures" in refusal("eval", tank_model, folder)
    result = edgefish("eval", tank_model, folder, "--split-by", "file")
    assert "on 1 pictures" in result.out and "Scored all the same: 1 photo" in result.err


def test_eval_matches_classes_by_name_and_refuses_unknown_ones(tank_model, few_photos, tmp_path):
    photos = shutil.copytree(few_photos, tmp_path / "photos")
    expected = succeeds("eval", tank_model, photos)
    assert expected["images"] == 12
    for path in photos.glob("*.json"):
        path.write_text(path.read_text().replace('"ulcer"', '"ULCER "'))
    assert succeeds("eval", tank_model, photos)["per_class"] == expected["per_class"]
    for path in photos.glob("*.json"):
        path.write_text(path.read_text().replace("ULCER ", "lice"))
    assert "lice" in refusal("eval", tank_model, photos)


def test_bench_adds_up_and_counts_what_pytorch_counts(tank_model, tank_run):
    result = succeeds("bench", tank_model, "--seconds", 0.2)
    network = RunFolder(tank_run).network()[0]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 288, 512))
    assert result["gflops"] == pytest.approx(counter.get_total_flops() / 1e9)
    assert result["params"] == sum(parameter.numel() for parameter in network.parameters())
    latency = result["latency_ms"]
    assert sum(part["ms"] for part in result["components"]) == pytest.approx(latency["p50"])
    assert latency["p50"] <= latency["p95"] <= latency["p99"]
    assert "512x288" in refusal("bench", tank_model, "--size", "640x640")


def test_bench_reproduces_the_papers_cost_of_transunet():
    result = succeeds("bench", "transunet", "--size", 224, "--seconds", 0, "--backend", "cpu")
    assert result["params"] == 105_276_791 and result["gflops"] == pytest.approx(58.43, abs=0.1)


def test_compare_agrees_with_eval_and_tells_a_trained_run_from_an_untrained_one(tank_run, tank_photos, tmp_path):
    poor = tmp_path / "poor"
    succeeds("train", tank_photos, "--size", 64, "--epochs", 1, "--weights", "none", "--seed", 5, "--out", poor)
    result, scores = (
        succeeds("compare", tank_run, tank_run, "--against", poor, poor),
        succeeds("eval", tank_run, tank_photos),
    )
    for key, figure in result["runs"].items():
        assert figure["values"] == pytest.approx([scores[key]] * 2)
    assert result["paired"]["lesion_iou"]["p"] < 0.01 < result["paired"]["lesion_iou"]["interval"][0]
    assert succeeds("compare", poor, "--against", poor)["paired"]["miou"]["p"] == 1


def test_compare_scores_an_old_and_a_new_run_on_what_neither_learnt_from(tank_run, tank_photos, few_photos, tmp_path):
    new, data = tmp_path / "new", ("--data", tank_photos, "--data", few_photos)
    succeeds("train", tank_photos, few_photos, "--init", tank_run, "--size", 64, "--epochs", 1, "--out", new)
    unseen, unseen_by_old = (succeeds("eval", run, tank_photos, few_photos)["images"] for run in (new, tank_run))
    assert succeeds("compare", new, "--against", tank_run)["images"] == unseen < unseen_by_old
    assert succeeds("compare", tank_run, "--against", new, *data)["images"] == unseen


def test_compare_takes_the_same_classes_in_another_order(tank_run, tmp_path):
    swapped = RunFolder(shutil.copytree(tank_run, tmp_path / "swapped"))
    record = swapped.record()
    classes = record.spec.classes.model_copy(update={"diseases": record.spec.classes.diseases[::-1]})
    swapped.write_record(record.model_copy(update={"spec": record.spec.model_copy(update={"classes": classes})}))
    paired = succeeds("compare", tank_run, "--against", swapped.path)["paired"]
    assert paired["lesion_iou"]["difference"] == 0 < paired["miou"]["difference"]


def test_the_intervals_are_students_and_the_bootstraps():
    random, labels = np.random.default_rng(0), np.zeros(300, int)
    right = random.random((5, 300)) < 0.8
    runs = [resampled_classification(labels, np.column_stack([row, ~row]), range(300)) for row in right]
    means = right.mean(1)
    assert over_seeds(runs)["accuracy"]["interval"] == pytest.approx(
        stats.t.interval(0.95, 4, means.mean(), stats.sem(means))
    )
    expected = stats.bootstrap([right[0] * 1.0 - right[1]], np.mean, method="percentile", rng=1).confidence_interval
    assert paired_bootstrap(runs[:1], runs[1:2])["accuracy"]["interval"] == pytest.approx(expected, abs=0.005)


def test_copies_make_a_classifier_no_surer():
    right = np.random.default_rng(0).random(20) < 0.7
    once, copied = (
        resampled_classification(np.zeros(len(groups), int), np.column_stack([right, ~right])[groups], groups)
        for groups in (np.arange(20), np.tile(np.arange(20), 6))
    )
    assert copied["accuracy"] == pytest.approx(once["accuracy"]) and once["accuracy"].std() > 0.05


def test_only_different_diseased_pictures_tell_two_runs_apart(few_photos):
    sample = load_dataset([few_photos]).samples[0]
    diseased = [replace(sample, group=group, diseases=("ulcer",)) for group in (0, 0, 1)]
    healthy = [replace(sample, group=group, diseases=()) for group in (2, 3, 4, 4)]
    assert (count_telling(diseased + healthy), count_telling(healthy)) == (2, 3)


def test_a_few_pictures_that_all_agree_prove_nothing():
    labels = np.zeros(3, int)
    right, wrong = (resampled_classification(labels, np.array([row] * 3), range(3)) for row in ((1, 0), (0, 1)))
    assert paired_bootstrap([right], [wrong], 3)["accuracy"] == {"difference": 1, "interval": None, "p": 0.25}


@pytest.mark.parametrize("run", ["tank_run", "paper_run"])
def test_explain_draws_five_panels(run, request, few_photos, tmp_path):
    result = succeeds("explain", request.getfixturevalue(run), find_photos(few_photos)[0], "--out", tmp_path)
    figure = Image.open(result["written"][0])
    assert figure.width == 5 * 260 and np.array(figure).std() > 20


def test_explain_shows_what_predict_finds_on_a_closer_look(tank_run, few_photos, tmp_path):
    model, network, titles = load(tank_run), RunFolder(tank_run).network()[0], set()
    for path in find_photos(few_photos)[:6]:
        photo = Image.open(path).resize((1024, 576))
        photo.paste(photo.crop((0, 0, 8, 576)).resize((600, 576)))  # water, so that few fish remain
        photo.save(tmp_path / "few.bmp")
        panels = dict(explanation(network, model.spec, tmp_path / "few.bmp"))
        rgb, titles = panels["photo"], titles | panels.keys()
        found = model.predict(np.array(photo)).mask_at(Size.of(rgb))
        assert np.mean(panels["prediction"] != draw_overlay(rgb, found, model.spec.classes)) < 1e-4
    assert "decoder activation, first look" in titles


@pytest.mark.usefixtures("quick_exports")
def test_the_demo_says_that_it_is_synthetic_and_where_to_look(tmp_path, monkeypatch):
    monkeypatch.setattr("edgefish.cli.demo.CLIP_SECONDS", 3)
    result = edgefish("demo", "--out", tmp_path / "demo", "--frames", 10, "--epochs", 1)
    assert result.status == 0 and "SYNTHETIC" in result.out
    named = [line.strip() for line in result.out.split("Look at:")[1].splitlines() if line.startswith("  ")]
    assert any(name.endswith(".mp4") for name in named) and all((tmp_path / name).exists() for name in named)
    taught = "--teacher", tmp_path / "demo/run", "--size", 64, "--epochs", 1, "--out", tmp_path / "student"
    succeeds("train", tmp_path / "demo/photos", *taught)
    for run in "demo/run", "student":
        assert json.loads((tmp_path / run / "run.json").read_text())["spec"]["synthetic"]
    assert "--overwrite" in refusal("demo", "--out", tmp_path / "demo")
    assert "holds no demo" in refusal("demo", "--out", tmp_path, "--overwrite")
