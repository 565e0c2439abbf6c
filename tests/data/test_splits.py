from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from edgefish.data.class_folders import load_class_folders
from edgefish.data.dataset import load_dataset
from edgefish.data.grouping import Grouping
from edgefish.data.source import Photo
from edgefish.data.splits import Candidate, assign_splits
from tests.command import move_cache
from tests.data.files import ULCER, box, labelme, save, texture

RATIOS = (0.8, 0.1, 0.1)


def deal(groups, strata=None, given=None, known=None, seed=0, ratios=RATIOS):
    blanks = [None] * len(groups)
    candidates = [Candidate(Photo(Path()), *pair) for pair in zip(given or blanks, strata or blanks, strict=True)]
    grouping = Grouping([f"key {index}" for index in range(len(groups))], list(groups), {})
    return assign_splits(candidates, grouping, known or {}, ratios, seed)


@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_each_stratum_is_split_in_ratio(seed):
    groups = np.random.default_rng(seed).integers(0, 300, 900).tolist()
    places = deal(groups, [group % 3 for group in groups], seed=seed)
    assert len({(place.group, place.split) for place in places}) == len(set(groups))
    for stratum in range(3):
        counts = Counter(place.split for place in places if place.group % 3 == stratum)
        assert [counts[name] / counts.total() for name in ("train", "val", "test")] == pytest.approx(RATIOS, abs=0.015)


def test_the_seed_alone_decides():
    assert deal(range(50), seed=1) == deal(range(50), seed=1) != deal(range(50), seed=2)


@pytest.mark.parametrize("count", range(2, 12))
@pytest.mark.parametrize("given", [None, "train"])
def test_small_sets_get_train_and_val(count, given):
    for strata in ([0] * count, list(range(count))):
        assert {"train", "val"} <= {place.split for place in deal(range(count), strata, [given] * count)}


def test_val_is_carved_from_train_and_stays_for_scoring():
    given = ["train"] * 40 + ["test"] * 5
    places = deal(range(45), given=given)
    assert Counter(place.split for place in places[:40]) == {"train": 36, "val": 4}
    assert {place.split for place in places[40:]} == {"test"}
    assert deal(range(45), given=given, known={place.key: place.split for place in places}, ratios=(0, 0, 1)) == places


@pytest.mark.parametrize("seed", range(5))
def test_photos_and_their_new_copies_keep_their_split_as_the_data_grows(seed):
    before = deal(range(50), seed=seed)
    after = deal([*range(100), *range(50)], known={place.key: place.split for place in before}, seed=seed + 1)
    assert after[:50] == before and [place.split for place in after[100:]] == [place.split for place in before]


def test_a_copy_of_an_earlier_splits_photo_is_a_leak():
    places = deal([0, 0, 1, 1, 2, 2], given=["train", "test", "val", "test", "test", "test"])
    assert [place.leaked for place in places] == [False, True, False, True, False, False]


def test_a_wholly_leaked_val_is_replaced():
    places = deal([*range(20), 0, 1], given=["train"] * 20 + ["val"] * 2)
    assert [place.leaked for place in places] == [False] * 20 + [True] * 2
    assert [place.split for place in places[2:20]].count("val") == 2


@pytest.fixture
def leaky(tmp_path):
    for name, seed in {"train/a": 0, "train/b": 1, "val/c": 2, "test/d": 3}.items():
        labelme(tmp_path / f"{name}.jpg", ULCER, picture=texture(seed, (160, 120)))
    labelme(tmp_path / "test/copy.png", ULCER, picture=texture(0, (160, 120))[10:, ::-1])
    return tmp_path


def test_leaked_photos_are_named_and_left_out_unless_the_split_is_by_file(leaky):
    dataset = load_dataset([leaky])
    assert [sample.path.stem for sample in dataset.split("test")] == ["d"] and "copy.png" in dataset.notes[0]
    by_file = load_dataset([leaky], split_by="file")
    assert len(by_file.split("test")) == 2 and "inflate" in by_file.notes[0]


def test_a_split_by_file_is_recalled_exactly_even_for_identical_files(tmp_path):
    for number in range(20):
        labelme(tmp_path / f"{number}.jpg", ULCER, picture=texture(number % 5))
    trained = load_dataset([tmp_path], split_by="file")
    scored = load_dataset([tmp_path], split_by="file", known_splits=trained.splits, ratios=(0, 0, 1))
    assert [s.split for s in scored.samples] == [s.split for s in trained.samples] and len(scored.split("test")) == 2
    assert not load_dataset([tmp_path], known_splits=trained.splits, ratios=(0, 0, 1)).split("test")


def test_a_model_is_not_scored_on_copies_of_photos_that_are_elsewhere(leaky, tmp_path_factory, monkeypatch):
    def scored(known):
        dataset = load_dataset([leaky / "test"], known_splits=known, ratios=(0, 0, 1))
        return [sample.path.stem for sample in dataset.split("test")], " ".join(dataset.notes)

    without_the_copy, with_it = load_dataset([leaky / "train", leaky / "val"]).splits, load_dataset([leaky]).splits
    assert scored(without_the_copy)[0] == ["d"]
    move_cache(monkeypatch, tmp_path_factory.mktemp("another machine"))
    assert scored(with_it)[0] == ["d"]
    assert "learnt from 2 photos not found here" in scored(without_the_copy)[1]


@pytest.mark.parametrize("redrawn", [False, True])
def test_the_very_same_file_is_scored_once(tmp_path, redrawn):
    labelme(tmp_path / "first/test/a.jpg", ULCER, picture=texture(0))
    labelme(tmp_path / "second/test/b.jpg", box("ulcer", right=19 + 9 * redrawn), picture=texture(0))
    dataset = load_dataset([tmp_path])
    assert [sample.path.stem for sample in dataset.samples] == ["a"] and "1 repeat" in dataset.notes[-1]
    assert any("outlined differently" in note for note in dataset.notes) == redrawn


def test_a_classifier_scores_the_very_same_file_once_in_each_of_its_classes(tmp_path):
    for name, seed in {
        "test/sick/a": 0,
        "test/sick/b": 0,
        "test/well/a": 0,
        "train/sick/c": 1,
        "train/sick/d": 1,
    }.items():
        save(tmp_path / f"{name}.png", texture(seed))
    dataset = load_class_folders([tmp_path], ratios=(1, 0, 0)).dataset()
    assert [sample.label for sample in dataset.split("test")] == [0, 1] and len(dataset.split("train")) == 2
    assert "1 repeat" in dataset.notes[-1]
