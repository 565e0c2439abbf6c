import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

from edgefish.core.photos import find_photos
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
    assert {row["photo"]: row["mask"] for row in table(tmp_path / "out")}["'=1+1.jpg"] == "masks/=1+1.png"
    assert {row["photo"]: row["mask"] for row in table(tmp_path / "out")}["a-2.jpg"] == "masks/a-2.png"


def test_a_dark_or_blurred_photo_is_not_called_healthy(photo, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    water = Image.fromarray(np.random.default_rng(0).integers((20, 90, 110), (50, 120, 140), (224, 224, 3), np.uint8))
    water.save(photos / "clear.png")
    water.resize((40, 40)).save(photos / "small.png")
    water.point(lambda level: level // 10).save(photos / "dark.png")
    Image.open(photo).convert("L").filter(ImageFilter.GaussianBlur(12)).save(photos / "fouled.png")
    assert succeeds("predict", "starter", photos, "--out", tmp_path / "out")["unclear"] == 2
    verdicts = [(row["picture"], row["flagged"]) for row in table(tmp_path / "out")]
    assert verdicts == [("ok", "False"), ("dark", ""), ("blurred", ""), ("ok", "False")]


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
    for name in ("drawn.jpg", photo.name):
        assert "no prediction for" in refusal(
            "predict", tank_model, shutil.copy(photo, tmp_path / name), "--out", tmp_path
        )
    succeeds("predict", tank_model, shutil.copy(photo, tmp_path / "new.jpg"), "--out", tmp_path)
    assert [row["mask"] for row in table(tmp_path)] == [f"masks/{photo.stem}.png", "masks/new.png"]


def test_bad_paths_are_refused(tank_model, photo, tmp_path):
    assert "No photos" in refusal("predict", tank_model, tmp_path, "--out", tmp_path / "out")
    assert "holds the photos" in refusal("predict", tank_model, photo.parent, "--out", photo.parent)
    assert "does not exist" in refusal("predict", tank_model, tmp_path / "typo", "--out", tmp_path / "out")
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
    file.write_text(f"{header},note\n{row},treated\n", encoding="utf-8")
    succeeds("predict", tank_model, "tuesday.jpg", "--out", "out")
    succeeds("predict", tank_model, tmp_path / "monday.jpg", "--out", "out")  # the same photo, by another path
    notes = {row["mask"]: row["note"] for row in table(tmp_path / "out")}
    assert notes == {"masks/monday.png": "treated", "masks/tuesday.png": ""}
    file.write_text(file.read_text(encoding="utf-8").replace(",", ";"), encoding="utf-8")
    assert "no column 'photo'" in refusal("predict", tank_model, photo, "--out", "out")
