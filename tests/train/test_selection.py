"""Training again, as photos are added and moved."""

import shutil
from types import SimpleNamespace

import pytest
from PIL import Image

from edgefish.core.errors import InputError
from edgefish.core.parallel import no_progress
from edgefish.data.dataset import load_dataset
from edgefish.train.config import make_config
from edgefish.train.run_folder import RunFolder
from edgefish.train.selection import select_photos
from edgefish.train.session import train
from tests.command import edgefish, refusal, succeeds
from tests.data.files import FISH, ULCER, box, labelme, save, texture

QUICK = "--size", "64x64", "--epochs", 1


@pytest.fixture
def data(tmp_path):
    for number, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"]):
        labelme(tmp_path / f"data/{split}/{number}.jpg", FISH | {"label": "smolt"}, ULCER, picture=texture(number))
    return tmp_path / "data"


@pytest.fixture
def first(data, tmp_path):
    succeeds("train", data, *QUICK, "--weights", "none", "--out", tmp_path / "first")
    return tmp_path / "first"


def move_to_test(data):
    for path in list(data.glob("train/0.*")):
        path.rename(data / "test" / path.name)


def test_a_replaced_run_does_not_keep_its_photos_out_of_a_test_folder(data, first):
    move_to_test(data)
    succeeds("train", data, *QUICK, "--weights", "none", "--out", first, "--overwrite")
    assert succeeds("eval", first, data)["images"] == 2


def test_a_test_photo_counts_again_once_its_copy_is_gone(data, first):
    Image.open(data / "test/8.jpg").save(copy := data / "train/copy.png")
    command = "train", data, *QUICK, "--weights", "none", "--out", first, "--overwrite"
    labels = labelme(copy, FISH | {"label": "smolt"}, ULCER)
    succeeds(*command)
    copy.unlink(), labels.unlink()
    succeeds(*command)
    assert succeeds("eval", first, data)["images"] == 1


@pytest.mark.parametrize("unchecked", [False, True])
def test_a_parents_photos_never_become_test_photos(data, first, tmp_path, unchecked):
    move_to_test(data)
    labelme(data / "test/0.jpg", FISH | {"label": "smolt"}, ULCER, flags={"model-labelled": unchecked})
    shutil.rmtree(data / "val")
    succeeds("train", data, *QUICK, "--init", first, "--out", tmp_path / "second")
    labelme(data / "test/0.jpg", FISH | {"label": "smolt"}, ULCER)
    assert succeeds("eval", tmp_path / "second", data)["images"] == 1


def test_the_parents_healthy_photos_go_on_into_qat_and_are_otherwise_named(data, tmp_path):
    save(tmp_path / "well/a.jpg")
    succeeds("train", data, "--healthy", tmp_path / "well", *QUICK, "--weights", "none", "--out", tmp_path / "a")
    again = "train", data, *QUICK, "--init", tmp_path / "a"
    assert "also learnt from" in " ".join(edgefish(*again, "--out", tmp_path / "b").err.split())
    succeeds(*again, "--qat", "--out", tmp_path / "c")
    assert [*RunFolder(tmp_path / "c").record().config.healthy] == [tmp_path / "well"]
    shutil.rmtree(tmp_path / "well")
    assert "which is gone" in refusal(*again, "--qat", "--out", tmp_path / "d")


def test_init_keeps_the_way_in_which_the_parent_split_its_photos(data, tmp_path):
    shutil.copy(data / "train/0.jpg", data / "val/6.jpg")
    succeeds("train", data, *QUICK, "--split-by", "file", "--weights", "none", "--out", tmp_path / "a")
    succeeds("train", data, *QUICK, "--init", tmp_path / "a", "--out", tmp_path / "b")
    parent, child = (RunFolder(tmp_path / name).record() for name in "ab")
    assert child.splits == parent.splits and not child.left_out and child.config.weights == "none"


def test_a_run_among_its_own_data_resumes_from_its_first_epoch_and_is_named_as_unfinished(data, caplog):
    def interrupt(message):
        if message.startswith(stop_at):
            raise KeyboardInterrupt

    settings, run = {"size": "64x64", "epochs": 3, "weights": "none"}, data / "run"
    for stop_at in ("Training", "Epoch 1"):  # noqa: B007
        with pytest.raises(KeyboardInterrupt):
            train([data], run, settings, resume=True, note=interrupt)
        assert len(load_dataset([data]).notes) == 1  # about the body's name, and none about unlabelled photos
    succeeds("eval", run, data)
    assert "only 1 of its 3 epochs" in caplog.text


def test_a_run_resumes_despite_a_photo_left_out_but_not_with_other_fish_outlines(data, first, tmp_path):
    Image.open(data / "test/8.jpg").save(copy := data / "train/copy.png")
    labelme(copy, FISH | {"label": "smolt"}, ULCER)
    command = "train", data, *QUICK, "--init", first, "--out", tmp_path / "second"
    succeeds(*command)
    assert len(RunFolder(tmp_path / "second").record().left_out) == 1
    succeeds(*command, "--resume")
    labelme(data / "train/1.jpg", box("smolt", 5, 5, 30, 30), ULCER)
    assert "differ" in refusal(*command, "--resume")


def test_init_keeps_the_parents_body_class_where_no_lesion_lies_on_it(first, tmp_path):
    for number in range(20, 26):
        shape = ULCER if number % 2 else FISH | {"label": "smolt"}
        labelme(tmp_path / f"apart/{number}.jpg", shape, picture=texture(number))
    succeeds("train", tmp_path / "apart", *QUICK, "--init", first, "--out", tmp_path / "second")
    assert RunFolder(tmp_path / "second").record().spec.classes.names == ("background", "smolt", "ulcer")


def test_data_that_cannot_judge_a_model_is_named_and_keeps_the_last_epoch(data, tmp_path):
    shutil.rmtree(data / "test")
    for photo in data.glob("val/*.jpg"):
        labelme(photo, FISH | {"label": "smolt"})
    result = edgefish("train", data, "--init", "starter", "--size", "64x64", "--epochs", 3, "--out", tmp_path / "run")
    assert "No validation picture has a lesion" in result.err and "Every training picture has lesions" in result.err
    assert "Best of 3 epochs: 3" in result.out and result.out.rstrip().endswith("--split val")


def test_a_run_resumes_after_its_whole_project_has_moved(data, first, tmp_path):
    def interrupt(message):
        if message.startswith("Epoch 1"):
            raise KeyboardInterrupt

    def settings(project):
        return {"epochs": 2, "init": project / "first", "healthy": [project / "well"]}

    save(tmp_path / "well/a.jpg")
    with pytest.raises(KeyboardInterrupt):
        train([data], tmp_path / "run", settings(tmp_path), note=interrupt)
    (moved := tmp_path / "moved").mkdir()
    for name in ("data", "first", "well", "run"):
        (tmp_path / name).rename(moved / name)
    record = train([moved / "data"], moved / "run", settings(moved), resume=True).record()
    assert (record.data, record.config.healthy) == ([moved / "data"], (moved / "well",))
    save(tmp_path / "other/well/b.jpg")
    with pytest.raises(InputError, match="photos or labels differ"):
        train([moved / "data"], moved / "run", {"healthy": [tmp_path / "other/well"]}, resume=True)


def test_a_replaced_run_keeps_an_uncorrected_photo_for_validation(tmp_path):
    for number in range(24):
        labelme(tmp_path / f"data/{number}.jpg", FISH, ULCER, picture=texture(number))
    config = make_config({"split_ratios": (0.6, 0.4, 0)}, "settings")
    dataset = load_dataset([tmp_path / "data"], ratios=(0.6, 0.4, 0))
    unchecked, trained = dataset.split("val")[0], dataset.split("train")[0]
    labelme(unchecked.path, FISH, ULCER, flags={"model-labelled": True})
    earlier = SimpleNamespace(splits=dataset.splits | {trained.key: "val"})  # which leaves no room in val
    chosen = select_photos([tmp_path / "data"], config, None, None, earlier, False, no_progress)
    assert chosen.splits == earlier.splits and chosen.left_out == {unchecked.key}
