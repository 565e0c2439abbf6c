import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from edgefish import load
from edgefish.core.folders import find_photos
from edgefish.data.prediction_table import PredictionTable
from edgefish.data.predictions import Extras, predict_photos
from edgefish.data.readers.folder import Folder
from tests.command import edgefish, refusal, succeeds


@pytest.fixture
def photo(tank_photos):
    return find_photos(tank_photos)[0]


def table(out):
    return list(csv.DictReader((out / "predictions.csv").read_text(encoding="utf-8-sig").splitlines()))


def test_masks_are_upright_palette_pictures_that_match_their_row(tank_model, photo, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(photo).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.png", exif=exif)
    out = tmp_path / "out"
    succeeds("predict", tank_model, photo, tmp_path / "phone.png", "--out", out, "--overlays", "--confidence")
    upright, turned = (Image.open(out / "masks" / f"{stem}.png") for stem in (photo.stem, "phone"))
    assert (upright.mode, upright.size) == ("P", Image.open(photo).size) and np.array_equal(upright, turned)
    assert float(table(out)[0]["lesion_area"]) == pytest.approx(np.count_nonzero(np.array(upright) > 1), rel=0.05)
    assert Image.open(out / "overlays/phone.jpg").size == Image.open(out / "confidence/phone.png").size == upright.size


def test_equal_stems_get_distinct_masks_and_names_stay_text(tank_model, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.jpg", "A.jpeg", "a-2.jpg", "물고기/a.jpg", "=1+1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(photo, name)
    for _ in range(2):  # the first run's masks now lie inside the input folder
        assert succeeds("predict", tank_model, ".", "--out", "out")["photos"] == 5
    assert len({path.name.casefold() for path in (tmp_path / "out/masks").iterdir()}) == 5
    masks = {row["photo"]: row["mask"] for row in table(tmp_path / "out")}
    assert len(table(tmp_path / "out")) == 5
    assert [masks[str(tmp_path / f"{stem}.jpg")] for stem in ("=1+1", "a-2")] == ["masks/=1+1.png", "masks/a-2.png"]


def test_photos_that_share_a_name_keep_their_own_results_over_several_commands(tank_photos, tmp_path, monkeypatch):
    def predict(folder, source=None):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        if source:
            shutil.copy(source, "IMG_1.jpg")
        succeeds("predict", "starter", "IMG_1.jpg", "--out", tmp_path / "out", *["--overlays"] * (folder == "monday"))
        return [(Path(row["photo"]).parent.name, row["mask"]) for row in table(tmp_path / "out")]

    first, second, third = find_photos(tank_photos)[:3]
    predict("monday", first)
    assert predict("tuesday", second) == [("monday", "masks/IMG_1.png"), ("tuesday", "masks/IMG_1-2.png")]
    (tmp_path / "monday").rename(tmp_path / "moved")
    assert predict("moved") == [("moved", "masks/IMG_1.png"), ("tuesday", "masks/IMG_1-2.png")]
    assert (tmp_path / "out/overlays/IMG_1.jpg").exists()
    assert predict("moved", third) == [("moved", ""), ("tuesday", "masks/IMG_1-2.png"), ("moved", "masks/IMG_1.png")]
    assert not (tmp_path / "out/overlays/IMG_1.jpg").exists()
    assert predict("found", first)[0] == ("found", "masks/IMG_1-3.png") and len(table(tmp_path / "out")) == 3


def test_another_models_mask_does_not_keep_the_first_ones_overlay(tank_model, photo, tmp_path):
    succeeds("predict", "starter", photo, "--out", tmp_path, "--overlays", "--confidence")
    for model, left in (("starter", 2), (tank_model, 0)):
        succeeds("predict", model, photo, "--out", tmp_path)
        assert len([*tmp_path.glob("overlays/*"), *tmp_path.glob("confidence/*")]) == left


def test_an_interrupted_prediction_can_be_run_again(few_photos, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    earlier = PredictionTable(tmp_path, overwrite=False)
    photos = earlier.name_outputs(find_photos(few_photos), classifying=False)
    with pytest.raises(KeyboardInterrupt):
        predict_photos(load("starter"), photos, earlier, Extras(), interrupt)
    assert len(table(tmp_path)) == len(list((tmp_path / "masks").iterdir())) > 0
    assert succeeds("predict", "starter", few_photos, "--out", tmp_path)["photos"] == len(table(tmp_path)) == 12


def test_rows_that_are_saved_during_a_prediction_are_kept(few_photos, tmp_path):
    first, second = find_photos(few_photos)[:2]
    opened = PredictionTable(tmp_path, overwrite=False)
    photos = opened.name_outputs([first], classifying=False)
    succeeds("predict", "starter", second, "--out", tmp_path)
    predict_photos(load("starter"), photos, opened, Extras(), lambda done, total: None)
    assert [Path(row["photo"]).name for row in table(tmp_path)] == [second.name, first.name]


def test_a_dark_blurred_or_empty_photo_is_not_called_healthy(photo, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    water = Image.fromarray(np.random.default_rng(0).integers((20, 90, 110), (50, 120, 140), (224, 224, 3), np.uint8))
    water.save(photos / "clear.png")
    water.resize((40, 40)).save(photos / "small.png")
    water.point(lambda level: level // 10).save(photos / "dark.png")
    Image.open(photo).convert("L").filter(ImageFilter.GaussianBlur(12)).save(photos / "fouled.png")
    assert succeeds("predict", "starter", photos, "--out", tmp_path / "out")["unclear"] == 2
    verdicts = [(row["picture"], row["flagged"]) for row in table(tmp_path / "out")]
    assert verdicts[:3] == [("no fish", ""), ("dark", ""), ("blurred", "")] and verdicts[3][0] in ("ok", "no fish")


def test_a_bad_photo_is_named_and_the_others_are_finished(tank_model, photo, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(photo.read_bytes()[:2000])
    result = edgefish("predict", tank_model, tmp_path / "cut.jpg", photo, "--out", tmp_path / "out", "--json")
    assert result.status == 2 and "cut.jpg" in result.err and json.loads(result.out)["photos"] == 1
    assert [path.stem for path in (tmp_path / "out/masks").iterdir()] == [photo.stem]


def test_a_persons_masks_and_corrections_are_not_overwritten(tank_model, photo, tmp_path):
    succeeds("predict", tank_model, photo, "--out", tmp_path, "--labelme")
    labels = tmp_path / "labelme" / f"{photo.stem}.json"
    assert "fish" in {shape["label"] for shape in json.loads(labels.read_text())["shapes"]}
    labels.write_text("corrected")
    succeeds("predict", tank_model, photo, "--out", tmp_path, "--labelme")
    assert labels.read_text() == "corrected"
    (tmp_path / "masks/drawn.png").write_text("someone's labels")
    drawn = shutil.copy(photo, tmp_path / "drawn.jpg")
    assert "is no prediction" in refusal("predict", tank_model, drawn, "--out", tmp_path)
    succeeds("predict", tank_model, shutil.copy(photo, tmp_path / "new.jpg"), "--out", tmp_path)
    assert [row["mask"] for row in table(tmp_path)] == [f"masks/{photo.stem}.png", "masks/new.png"]


def test_an_edited_mask_stays_until_it_is_overwritten_and_untouched_prelabels_do_not(tank_model, photo, tmp_path):
    succeeds("predict", tank_model, photo, "--out", tmp_path, "--labelme")
    mask, labels = tmp_path / "masks" / f"{photo.stem}.png", tmp_path / "labelme" / f"{photo.stem}.json"
    predicted, outlined, mended = mask.read_bytes(), labels.read_text(), Image.open(mask)
    mended.paste(2, (0, 0, 30, 30))
    mended.save(mask)
    for _ in range(2):
        assert "kept 1 edited mask" in edgefish("predict", "starter", photo, "--out", tmp_path, "--labelme").err
    assert np.array_equal(Image.open(mask), mended) and labels.read_text() != outlined
    succeeds("predict", tank_model, photo, "--out", tmp_path, "--overwrite")
    assert mask.read_bytes() == predicted


def test_an_edited_mask_makes_way_for_another_photo_and_a_killed_runs_mask_is_no_edit(tank_photos, tmp_path):
    first, second = find_photos(tank_photos)[:2]
    predict, mask = ("predict", "starter", tmp_path / "a.jpg", "--out", tmp_path / "out"), tmp_path / "out/masks/a.png"
    shutil.copy(first, tmp_path / "a.jpg")
    succeeds(*predict)
    (tmp_path / "out/predictions.csv").unlink()
    assert "edited" not in edgefish(*predict).err and len(table(tmp_path / "out")) == 1
    Image.new("P", (9, 9)).save(mask)
    shutil.copy(second, tmp_path / "a.jpg")
    assert "a-edited-" in edgefish(*predict).err
    assert [Image.open(path).size for path in sorted(mask.parent.iterdir())] == [(9, 9), Image.open(second).size]


def test_prelabels_follow_a_photo_that_is_replaced_or_moved(tank_model, tank_photos, tmp_path):
    (folder := tmp_path / "card").mkdir()
    labels, others = tmp_path / "out/labelme/a.json", iter(find_photos(tank_photos))

    def predict(replaced):
        if replaced:
            shutil.copy(next(others), folder / "a.jpg")
        result = edgefish("predict", tank_model, folder, "--out", tmp_path / "out", "--labelme")
        return json.loads(labels.read_text()), "still fit" in " ".join(result.err.split())

    (first, _), (second, warned) = predict(replaced=True), predict(replaced=True)
    assert first["shapes"] != second["shapes"] and not warned
    labels.write_text(json.dumps(approved := second | {"flags": {"model-labelled": False}}))
    folder = folder.rename(tmp_path / "archive")
    (tmp_path / "card").mkdir()
    shutil.copy(next(others), tmp_path / "card/a.jpg")
    assert predict(replaced=False) == (moved := approved | {"imagePath": "../../archive/a.jpg"}, False)
    assert predict(replaced=True) == (moved, True)


def test_corrections_return_to_their_photo_after_another_has_taken_its_place(tank_model, tank_photos, tmp_path):
    inbox, out, (first, second) = tmp_path / "inbox", tmp_path / "out", find_photos(tank_photos)[:2]
    labels = out / "labelme/a.json"
    for photo, archive in ((first, "week1"), (second, "week2")):
        inbox.mkdir()
        shutil.copy(photo, inbox / "a.jpg")
        succeeds("predict", tank_model, inbox, "--out", out, "--labelme")
        labels.write_text(json.dumps(json.loads(labels.read_text()) | {"flags": {}}))
        inbox.rename(tmp_path / archive)
    succeeds("predict", tank_model, tmp_path / "week2", tmp_path / "week1", "--out", out)
    assert json.loads(labels.read_text())["imagePath"] == "../../week1/a.jpg"


def test_prelabels_find_their_photos_again_after_their_own_folder_has_moved(tank_model, photo, tmp_path):
    succeeds("predict", tank_model, photo, "--out", tmp_path / "out", "--labelme")
    moved = shutil.move(tmp_path / "out", tmp_path / "2027" / "january")
    assert photo.name in refusal("data", "check", moved / "labelme")
    succeeds("predict", tank_model, photo, "--out", moved)
    assert succeeds("data", "check", moved / "labelme")["images"] == 1


def test_bad_paths_are_refused(tank_model, photo, tmp_path):
    assert "No photos" in refusal("predict", tank_model, tmp_path, "--out", tmp_path / "out")
    assert "holds the photos" in refusal("predict", tank_model, photo.parent, "--out", photo.parent)
    assert "does not exist" in refusal("predict", tank_model, tmp_path / "typo", "--out", tmp_path / "out")
    assert "Put the model first" in refusal("predict", photo, tank_model, "--out", tmp_path / "out")
    assert photo.name in refusal("predict", tank_model, photo, "--out", photo)


def test_earlier_results_in_a_folder_are_not_taken_for_photos(tank_model, photo, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    shutil.copy(photo, photos)
    succeeds("predict", tank_model, photos, "--out", photos / "first", "--overlays", "--confidence")
    succeeds("run", tank_model, photos, "--out", photos / "tank")
    (photos / "tank/doubtful").mkdir(exist_ok=True)
    shutil.copy(photos / "first/overlays" / photo.name, photos / "tank/doubtful")
    assert succeeds("predict", tank_model, photos, "--out", tmp_path / "second")["photos"] == 1
    assert succeeds("run", tank_model, photos, "--out", tmp_path / "third")["frames"] == 1
    assert succeeds("predict", tank_model, photos / "tank/doubtful", "--out", tmp_path / "asked")["photos"] >= 1
    assert {path.parent.name for path in Folder(photos).photos} == {"photos", "masks", "doubtful"}


def test_a_persons_column_and_the_other_rows_outlast_a_new_prediction(tank_model, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("monday.jpg", "tuesday.jpg"):
        shutil.copy(photo, name)
    succeeds("predict", tank_model, "monday.jpg", "--out", "out")
    header, row = (file := tmp_path / "out/predictions.csv").read_text(encoding="utf-8").splitlines()
    file.write_text(f"{header},note,+/- g\n{row},treated,-1.5\n", encoding="utf-8")
    succeeds("predict", tank_model, "tuesday.jpg", "--out", "out")
    succeeds("predict", tank_model, tmp_path / "monday.jpg", "--out", "out")  # the same photo, by another path
    notes = {row["mask"]: row["note"] for row in table(tmp_path / "out")}
    assert notes == {"masks/monday.png": "treated", "masks/tuesday.png": ""}
    assert table(tmp_path / "out")[0]["+/- g"] == "-1.5"
    text = file.read_text(encoding="utf-8-sig")
    file.write_text(text.replace("treated", "sår"), encoding="cp1252")
    assert "CSV UTF-8" in refusal("predict", tank_model, photo, "--out", "out")
    file.write_text(text.replace("photo", "name", 1), encoding="utf-8")
    assert "no column 'photo'" in refusal("predict", tank_model, photo, "--out", "out")
    file.write_text(text.replace(",", ";"), encoding="utf-8")
    assert "semicolons" in refusal("predict", tank_model, photo, "--out", "out", "--overwrite")
