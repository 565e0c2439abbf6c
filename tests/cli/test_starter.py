import json
import shutil
from pathlib import Path

import numpy as np

import edgefish
from edgefish.core.classes import UNCERTAIN
from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size, resize
from edgefish.core.model_file import ModelFile, model_path
from edgefish.core.photos import read_photo
from edgefish.data.synthetic import write_clip
from tests import command
from tests.command import succeeds

POLYGONS = Path(__file__).parents[2] / "train/starter-polygons.json"


def test_it_is_small_runs_everywhere_and_never_learnt_from_a_held_out_photo():
    file = ModelFile(model_path("starter"))
    assert file.path.stat().st_size < 15_000_000 and file.manifest.spec.classes.diseases[-1] == UNCERTAIN
    assert {file.manifest.graphs_for("frame", runtime)[0].precision for runtime in ("onnxruntime", "tensorrt")} == {
        "int8"
    }
    photos = [each for each in json.loads(POLYGONS.read_text())["pictures"] if "frame" not in each]
    assert {each["sha256"]: each["split"] for each in photos}.items() < file.manifest.splits.items()


def test_a_folder_called_starter_hides_it_only_if_it_is_a_run(tank_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "starter").mkdir()
    assert edgefish.load("starter").caution.startswith("The starter")
    shutil.copytree(tank_run, tmp_path / "starter", dirs_exist_ok=True)
    assert edgefish.load("starter").fingerprint == edgefish.load(tank_run).fingerprint


def test_its_reports_say_that_it_is_not_validated(tank_model, tmp_path):
    write_clip(tmp_path / "clip.mp4", 2, seed=1)
    for model, name in (("starter", "general"), (tank_model, "own")):
        site = f"model = '{model}'\nout = '{name}'\n[[cameras]]\nname = 'a'\ntank = 'A'\nsource = 'clip.mp4'"
        (tmp_path / "site.toml").write_text(site)
        said = command.edgefish("run", "--config", tmp_path / "site.toml").err
        page = Path(succeeds("report", tmp_path / name)["report"]).read_text(encoding="utf-8")
        shown = command.edgefish("report", tmp_path / name).out
        assert {"not validated for this farm" in text for text in (said, page, shown)} == {model == "starter"}


def test_its_model_card_holds_on_the_test_photos(shared):
    scores = succeeds("eval", "starter", shared / "fish-lesions")
    assert scores["images"] == 33 and scores["lesion_iou"] > 0.35 and scores["body_iou"] > 0.85


def test_fifty_photos_with_only_lesions_outlined_keep_it_finding_and_tracking_fish(shared, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for path in sorted((shared / "fish-lesions/train").glob("*.json"))[:50]:
        document = json.loads(path.read_text())
        lesions = [shape | {"label": "sore"} for shape in document["shapes"] if shape["label"] != "fish"]
        (photos / path.name).write_text(json.dumps(document | {"shapes": lesions}))
        shutil.copy(path.with_name(document["imagePath"]), photos)
    succeeds("train", photos, "--init", "starter", "--epochs", 8, "--out", tmp_path / "run")
    tuned, frames = edgefish.load(tmp_path / "run"), shared / "tank-frames"
    assert tuned.spec.classes.names == ("background", "fish", "sore")
    before, after = (succeeds("eval", model, frames, "--split", "all") for model in ("starter", tmp_path / "run"))
    assert after["body_iou"] > 0.75 * before["body_iou"] > 0.35
    camera = f"name = 'a'\ntank = 'A'\nsource = '{shared / 'videos/aquarium.mp4'}'\nfps = 10"
    (tmp_path / "site.toml").write_text(f"model = 'run'\nout = 'tank'\n[[cameras]]\n{camera}")
    assert succeeds("run", "--config", tmp_path / "site.toml")["passages"] >= 20


def test_a_wide_close_up_takes_the_photo_shape_and_a_tank_frame_does_not(shared):
    model, canvases = edgefish.load("starter"), {}
    for folder in ("fish-lesions/val", "tank-frames"):
        photos = (resize(read_photo(path), Size(640, 360)) for path in find_photos(shared / folder))
        canvases[folder] = [model.look_at_whole(rgb).fit.canvas for rgb in photos]
    assert set(canvases["tank-frames"]) == {model.spec.frame_size}
    assert canvases["fish-lesions/val"].count(model.spec.photo_size) >= 30


def test_no_close_up_ends_on_the_frame_shape(shared):
    model = edgefish.load("starter")
    for path in find_photos(shared / "fish-lesions/val") + find_photos(shared / "fish-lesions/train"):
        prediction = model.look_at_whole(resize(read_photo(path), Size(640, 480)))
        assert prediction.fit.canvas == model.spec.photo_size or not prediction.is_close_up


def test_wide_margins_do_not_hide_lesions(shared):
    model, photos = edgefish.load("starter"), list(map(read_photo, find_photos(shared / "fish-lesions/val")))
    framed = (np.pad(rgb, [(224, 224), (224, 224), (0, 0)], constant_values=200) for rgb in photos)
    same = [model.predict(rgb).flagged == model.predict(wide).flagged for rgb, wide in zip(photos, framed, strict=True)]
    assert sum(same) >= 29


def test_it_can_be_scored_on_a_farms_own_names(few_photos, tmp_path):
    result = command.edgefish("eval", "starter", few_photos, "--json")
    assert "count as 'lesion, type uncertain'" in result.err
    assert json.loads(result.out)["per_class"]["lesion, type uncertain"]["pixels"] > 0
