import json
from dataclasses import replace

from PIL import Image

from tests.monitor.records import HOUR, MONDAY, closed, evidence, opened, passage, store


def doubts(seeds, gap=1, camera="cam"):
    return [
        passage(MONDAY + seed * gap, "lesion", camera, picture=evidence(seed=seed), doubtful=True) for seed in seeds
    ]


def test_only_doubtful_views_are_saved_as_labelme_files_inside_the_folder(tmp_path):
    name = "../<b>"
    monitor = store(tmp_path, opened(name), *doubts([0], camera=name), passage(camera=name, picture=evidence()))
    [labels] = (tmp_path / "doubtful").glob("*.json")
    document = json.loads(labels.read_text("utf-8"))
    assert [shape["label"] for shape in document["shapes"]] == ["fish", "ulcer"]
    with Image.open(labels.with_name(document["imagePath"])) as photo:
        assert photo.size == (document["imageWidth"], document["imageHeight"])
    assert labels.parent in monitor.written


def test_the_cap_holds_and_an_edited_view_is_never_touched(tmp_path):
    def run(seeds):
        store(tmp_path, opened(recording="a"), *doubts(seeds), closed(), retention={"doubtful_views": 3})
        return sorted((tmp_path / "doubtful").glob("*.json"))

    edited, moved = run(range(2))
    edited.write_text("corrected")
    assert len(run(range(9))) == 3
    moved.unlink()
    moved.with_suffix(".jpg").unlink()
    assert moved not in run(range(2))
    assert len(run(range(20, 29))) == 3
    assert edited.read_text() == "corrected"


def test_a_fish_that_a_later_model_crops_differently_is_not_offered_again(tmp_path):
    def offered(recording, seed, position, left, region=(0, 0, 1, 0.5)):
        fish = replace(*doubts([seed]), seen_at=((position, (left, 0.4, left + 0.2, 0.6)),))
        source = replace(opened(recording=recording), region=region)
        return tmp_path / "doubtful" in store(tmp_path, source, fish, closed()).written

    assert offered("a-short", 0, 3.0, 0.1) and not offered("a-grown", 1, 3.04, 0.12)
    assert offered("a-grown", 2, 3.0, 0.6) and offered("a-grown", 3, 9.0, 0.1) and offered("b", 4, 3.0, 0.1)
    assert offered("b", 5, 3.0, 0.1, region=(0, 0.5, 1, 1))


def test_a_live_camera_does_not_fill_the_cap_with_one_moment(tmp_path):
    store(tmp_path, opened(), *doubts(range(8)), *doubts([1, 2], gap=HOUR))
    assert len(list((tmp_path / "doubtful").glob("*.json"))) == 3
