import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from edgefish.core.errors import InputError
from edgefish.core.files import read_toml
from edgefish.core.geometry import Size
from edgefish.core.locks import exclusive
from edgefish.data.cache import kept_in
from edgefish.data.synthetic import write_training_set
from edgefish.train.config import make_config
from edgefish.train.optimizer import learning_rate
from edgefish.train.run_folder import RunFolder
from edgefish.train.session import train
from tests.command import refusal, succeeds

QUICK = "--size", "64x64", "--weights", "none"
WITH_A_SECOND_PROCESS = (
    sys.executable,
    "-c",
    "import edgefish.__main__ as program, edgefish.train.two_lanes as lanes\n"
    "lanes.LEAST_FOR_A_PROCESS = 1; program.launch()",
)


def weights(run, which="last"):
    return safetensors.torch.load_file(run / f"{which}.safetensors")


def relabelled(photos, folder, keep):
    photos = shutil.copytree(photos, folder / "photos")
    for path in photos.glob("*.json"):
        document = json.loads(path.read_text())
        path.write_text(json.dumps(document | {"shapes": [s for s in document["shapes"] if keep(s["label"])]}))
    return photos


def test_a_run_learns_and_leaves_its_records(tank_run, tank_photos):
    scores = succeeds("eval", tank_run, tank_photos)
    assert scores["lesion_iou"] > 0.3 and scores["body_iou"] > 0.55 and scores["images"] == 8
    kept = {"run.json", "history.json", "best.safetensors", "last.safetensors", "curves.png", "samples.jpg"}
    assert {path.name for path in tank_run.iterdir()} == kept | {"pictures", "tensorboard", ".lock"}
    logged = EventAccumulator(str(tank_run / "tensorboard")).Reload().Scalars("validation/lesion_iou")
    history = RunFolder(tank_run).history()
    assert [event.value for event in logged] == pytest.approx([row["validation"]["lesion_iou"] for row in history])


@pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU repeats itself exactly")
@pytest.mark.parametrize(("batch_size", "threads", "flags"), [(8, 1, ["--lpfa"]), (2, 2, [])], ids=["lpfa", "lanes"])
@pytest.mark.usefixtures("eager_second_process")
def test_a_killed_run_resumes_to_the_very_same_weights(few_photos, tmp_path, monkeypatch, batch_size, threads, flags):
    (config := tmp_path / "recipe.toml").write_text(
        f'batch_size = {batch_size}\nframe_size = "128x96"\nlpfa_warmup = 1'
    )
    photos, whole, killed = shutil.copytree(few_photos, tmp_path / "photos"), tmp_path / "whole", tmp_path / "killed"
    epochs = 5
    options = "train", photos, *QUICK, "--epochs", epochs, *flags, "--config", config, "--out"
    torch.set_num_threads(1)  # the lanes take turns
    succeeds(*options, whole)
    torch.set_num_threads(threads)
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    with subprocess.Popen([*WITH_A_SECOND_PROCESS, *map(str, options), killed], stdout=subprocess.PIPE) as process:
        while not (killed / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.02)
        children = [child.cmdline() for child in psutil.Process(process.pid).children(recursive=True)]
        process.kill()
        process.communicate(timeout=60)  # a second process that lived on would hold the pipe open
    assert 0 < len(RunFolder(killed).history()) < epochs
    assert any("--multiprocessing-fork" in child for child in children) == (not flags)

    assert f"epochs = {epochs}" in refusal("train", photos, "--epochs", 99, "--out", killed, "--resume")
    moved = {path: path.read_bytes() for path in sorted(photos.glob("*.json"))[:6]}
    for path, content in moved.items():
        path.write_text(json.dumps(json.loads(content) | {"shapes": json.loads(content)["shapes"][1:]}))
    assert "differ" in refusal("train", photos, "--out", killed, "--resume")
    for path, content in moved.items():
        path.write_bytes(content)

    succeeds("train", photos, "--out", killed, "--resume")
    for which in ("best", "last"):
        torch.testing.assert_close(weights(killed, which), weights(whole, which), atol=0, rtol=0)


def test_two_processes_train_one_run(few_photos, paper_recipe, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    options = "train", few_photos, "--config", paper_recipe, "--epochs", 3, "--out", tmp_path / "run", "--json"
    done = subprocess.run(
        [*launch, "--master-addr=127.0.0.1", "-m", "edgefish", *map(str, options)], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["epochs"] == 3
    losses = [row["training"]["loss"] for row in RunFolder(tmp_path / "run").history()]
    assert losses[-1] < losses[0]


def test_lpfa_is_logged_and_stays_out_of_the_weights(paper_run):
    assert all(0.2 < row["training"]["lpfa_weight"] < 0.8 for row in RunFolder(paper_run).history()[1:])
    assert not [name for name in weights(paper_run) if "lpfa" in name or "frequency" in name]


def test_retraining_with_more_photos_keeps_the_splits_and_other_files(few_photos, tmp_path):
    run, more = tmp_path / "run", tmp_path / "more"
    write_training_set(more, 12, seed=3, size=Size(320, 180))
    succeeds("train", few_photos, *QUICK, "--epochs", 1, "--out", run)
    before = RunFolder(run).record().splits
    (run / "notes.txt").write_text("mine")
    assert "--overwrite" in refusal("train", few_photos, "--out", run)
    assert "also the --init" in refusal("train", few_photos, "--init", run, "--out", run, "--overwrite")
    succeeds("train", few_photos, more, *QUICK, "--epochs", 1, "--out", run, "--overwrite")
    after = RunFolder(run).record().splits
    assert before.items() < after.items() and (run / "notes.txt").read_text() == "mine"


def test_a_finished_run_is_safe_from_resume_and_from_a_second_process(few_photos, tank_run, tmp_path):
    run, teacher = tmp_path / "run", shutil.copytree(tank_run, tmp_path / "teacher")
    options = *QUICK, "--epochs", 1, "--teacher", teacher, "--out", run
    succeeds("train", few_photos, *options)
    written = (run / "best.safetensors").stat().st_mtime_ns
    (run / "pictures/cache").mkdir()  # as an interrupted --overwrite leaves it
    succeeds("train", few_photos, *options, "--resume")
    with exclusive(run / ".lock", ""):
        assert "another process" in refusal("train", few_photos, *options, "--overwrite")
    assert "differ" in refusal(
        "train", relabelled(few_photos, tmp_path, lambda label: label != "fish"), *options, "--resume"
    )
    safetensors.torch.save_file(
        {name: 2 * each for name, each in weights(teacher).items()}, teacher / "best.safetensors"
    )
    assert "teacher differ" in refusal("train", few_photos, *options, "--resume")
    assert (run / "best.safetensors").stat().st_mtime_ns == written


def test_a_run_that_another_process_finished_meanwhile_is_not_replaced(few_photos, paper_run, tmp_path):
    def finish_elsewhere(*_):
        shutil.copytree(paper_run, tmp_path / "run", dirs_exist_ok=True)

    with pytest.raises(InputError, match="another process"):
        train([few_photos], tmp_path / "run", {"size": "64", "weights": "none"}, progress=finish_elsewhere)
    assert RunFolder(tmp_path / "run").history() == RunFolder(paper_run).history()


def test_init_keeps_the_networks_form_and_names_what_it_will_forget(few_photos, tmp_path):
    bare, notes = tmp_path / "bare", []
    succeeds("train", few_photos, *QUICK, "--epochs", 1, "--no-cgle", "--body-class", "none", "--out", bare)
    *others, kept = RunFolder(bare).record().spec.classes.diseases
    photos = relabelled(few_photos, tmp_path, lambda label: label not in others)
    run = train([photos], tmp_path / "run", {"init": bare, "epochs": 1, "lpfa": True}, note=notes.append)
    assert weights(run.path).keys() == weights(bare).keys()
    assert run.record().spec.classes.names == ("background", kept)
    assert f"shows {', '.join(others)}, which" in str(notes) and "LPFA will not be used" in str(notes)


def test_only_a_model_that_learnt_from_grey_photos_judges_them(few_photos, paper_run, tmp_path):
    grey = shutil.copytree(few_photos, tmp_path / "grey")
    for photo in grey.glob("*.jpg"):
        Image.open(photo).convert("L").save(photo)
    succeeds("train", grey, *QUICK, "--epochs", 1, "--out", tmp_path / "run")
    for run, unseen in ((paper_run, {"grey": 1}), (tmp_path / "run", {})):
        assert succeeds("run", run, photo, "--out", tmp_path / "results")["not_seen"] == unseen


def test_a_rate_below_the_schedules_floor_is_kept():
    assert learning_rate(make_config({"model": "full", "learning_rate": 1e-5}), 0, 10) == 1e-5


def test_init_keeps_the_fish_finder_when_only_lesions_are_outlined(tank_model, tank_photos, tmp_path):
    photos = relabelled(tank_photos, tmp_path, lambda label: label != "fish")
    for path in sorted(photos.glob("*.json"))[24:]:
        path.unlink()
        path.with_suffix(".jpg").unlink()
    succeeds("train", photos, "--init", tank_model, "--epochs", 8, "--out", tmp_path / "run")
    assert RunFolder(tmp_path / "run").record().spec.photo_size == (160, 160)
    before, after = (succeeds("eval", model, tank_photos) for model in (tank_model, tmp_path / "run"))
    assert after["body_iou"] > 0.85 * before["body_iou"] > 0.46
    trained_on = kept_in(RunFolder(tmp_path / "run").pictures("calibration"))
    outlined = [each.body_known and (each.read_labels(each.size).mask == 1).any() for each in trained_on]
    assert sum(outlined) > 0.7 * len(outlined)


def test_a_model_that_knows_only_fish_calls_none_of_them_healthy(few_photos, tmp_path):
    photos = relabelled(few_photos, tmp_path, lambda label: label == "fish")
    assert "outlines no lesions" in refusal("train", photos, "--body-class", "none", "--out", tmp_path / "run")
    succeeds("train", photos, *QUICK, "--epochs", 1, "--out", tmp_path / "run")
    row = succeeds("predict", tmp_path / "run", photos, "--out", tmp_path / "out")["predictions"][0]
    assert (
        row["flagged"] is row["lesion_area"] is succeeds("eval", tmp_path / "run", photos)["false_alarm_rate"] is None
    )


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--size", "500x300"], "512x288"),
        (["--size", "huge"], "WIDTHxHEIGHT"),
        (["--model", "yolo"], "edge, edge-fast"),
        (["--epochs", 0], "epochs"),
        (["--weights", "missing.safetensors"], "no such weights file"),
        (["--body-class", "eel"], "fish"),
        (["--init", "missing.edgefish"], "no such model"),
        (["--model", "cnn", "--lpfa"], "lpfa"),
        (["--model", "cnn", "--weights", "cnn.safetensors"], "random weights"),
        (["--model", "edge-dino", "--cgle"], "no cgle"),
        (["--init", "starter", "--weights", "edge.safetensors"], "Leave out --weights"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(few_photos, tmp_path, options, advice):
    assert advice in refusal("train", few_photos, *options, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_things_is_not_trained_into(few_photos):
    assert "not a run" in refusal("train", few_photos, "--out", few_photos, "--overwrite")


def test_a_misspelt_recipe_key_is_named(few_photos, tmp_path):
    (tmp_path / "recipe.toml").write_text("\ufeffepoch = 3\r\n", encoding="utf-8")
    assert "epoch: unknown key" in refusal(
        "train", few_photos, "--config", tmp_path / "recipe.toml", "--out", tmp_path / "r"
    )


def test_a_run_from_a_newer_release_is_refused(paper_run, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(json.loads((paper_run / "run.json").read_text()) | {"format": 2}))
    assert "Upgrade edgefish" in refusal("export", tmp_path, "--out", tmp_path / "m.edgefish")


def test_the_papers_recipe_is_what_its_variant_defaults_to():
    recipes = {path.stem: make_config(read_toml(path)) for path in Path(__file__).parents[2].glob("train/*.toml")}
    assert recipes["paper-segmentation"] == make_config({"model": "full", "body_class": "none", "seed": 2021})
