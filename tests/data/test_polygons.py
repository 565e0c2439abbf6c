import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

from edgefish.core.folders import find_photos
from edgefish.data.dataset import load_dataset
from edgefish.data.polygons import Polygons
from tests.command import refusal, succeeds

POLYGONS = Path(__file__).parents[2] / "train/starter-polygons.json"


def test_photos_are_found_by_their_bytes_under_any_name(few_photos, tmp_path):
    (own := tmp_path / "own").mkdir()
    photo = shutil.copy(find_photos(few_photos)[0], own / "Renamed (1).JPG")
    square = [[10, 10], [60, 10], [60, 40], [10, 40]]
    known = {"split": "val", "size": [320, 180], "polygons": [["fish", 1, square]]}
    pictures = [{"sha256": digest, **known} for digest in (hashlib.sha256(photo.read_bytes()).hexdigest(), "0" * 64)]
    (file := tmp_path / "polygons.json").write_text(json.dumps({"format": 1, "pictures": pictures}))
    result = succeeds("data", "join", file, own, "--out", tmp_path / "joined")
    (written,) = (json.loads(path.read_text()) for path in tmp_path.glob("joined/val/*.json"))
    assert (result["images"], result["missing"]) == (1, 1)
    assert written["shapes"][0]["points"] == square and written["flags"]["model-labelled"]
    assert "not empty" in refusal("data", "join", file, own, "--out", tmp_path / "joined")
    assert "known by their bytes" in refusal("data", "join", POLYGONS, own, "--out", tmp_path / "none")
    file.write_text(json.dumps({"format": 2}))
    assert "Upgrade" in refusal("data", "join", file, own, "--out", tmp_path / "none")


def test_the_published_outlines_hold_each_photo_once():
    photos = [each for each in Polygons.model_validate_json(POLYGONS.read_bytes()).pictures if each.frame is None]
    assert len(photos) == len({each.sha256 for each in photos}) == 237


def test_joining_gives_the_labelled_set_back(shared, tmp_path):
    result = succeeds("data", "join", POLYGONS, shared / "fish-classes", shared / "videos", "--out", tmp_path / "fish")
    assert (result["images"], result["missing"]) == (259, 0)
    joined = {sample.key: sample for sample in load_dataset([tmp_path / "fish"], split_by="file").samples}
    for sample in load_dataset([shared / "fish-lesions"], split_by="file").samples:
        assert joined[sample.key].split == sample.split
        np.testing.assert_array_equal(joined[sample.key].read_labels(sample.size), sample.read_labels(sample.size))
