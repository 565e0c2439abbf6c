import json
import statistics
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from edgefish.core.geometry import Size
from edgefish.core.photos import read_photo
from edgefish.core.video_writer import VideoWriter
from edgefish.data.dataset import load_dataset
from tests.command import refusal
from tests.data.files import FISH, ULCER, box, labelme, named_masks, save, texture, write


def test_check_counts_pixels_and_lesion_areas(tmp_path, data_command):
    for number, right in enumerate((14, 19, 39)):
        labelme(tmp_path / f"{number}.jpg", FISH, box("ulcer", right=right))
    labelme(tmp_path / "clean.jpg", FISH)
    before = sorted(tmp_path.iterdir())
    report = data_command("check", tmp_path, "--json")
    assert (report["images"], report["groups"], report["leaks"], report["healthy"]) == (4, 4, 0, 1)
    assert report["classes"] == {"background": 4 * 1680, "fish": 4 * 1200 - 450, "ulcer": 450}
    shares = [pixels / 2880 for pixels in (50, 100, 300)]
    expected = {"mean": 150 / 2880, "std": statistics.stdev(shares), "median": shares[1]}
    assert report["lesion_area"]["ulcer"] == pytest.approx(expected | {"min": shares[0], "max": shares[2]})
    assert Image.open(report["sheet"]).width > 1000 and sorted(tmp_path.iterdir()) == before
    assert "1.7% to 10.4%" in data_command("check", tmp_path)


def test_check_names_each_problem_with_its_files(tmp_path, data_command):
    data, picture = tmp_path / "data", texture(0, Size(160, 120))
    labelme(data / "train" / "a.jpg", ULCER, picture=picture)
    labelme(data / "test" / "flipped.jpg", box("ulser"), picture=picture[::-1])
    labelme(data / "val" / "outside.jpg", box("ulcer", 100, 100, 110, 110))
    labelme(data / "train" / "Healthy" / "sick.jpg", ULCER)
    labelme(tmp_path / "well" / "ill.jpg", ULCER)
    labelme(data / "train" / "vague.jpg", box("lesion, type uncertain"))
    save(data / "train" / "bare.jpg")
    save(tmp_path / "well" / "fine.jpg")
    report = data_command("check", data, "--healthy", tmp_path / "well", "--json")
    assert (report["images"], report["groups"], report["leaks"], report["unlabelled"]) == (6, 5, 1, 1)
    found = {(p["kind"], *sorted(Path(file).stem for file in p["files"])) for p in report["problems"] if p["fix"]}
    assert found == {
        ("similar_names",),
        ("rare_class",),
        ("unnamed_lesions", "vague"),
        ("unlabelled", "bare"),
        ("leak", "flipped"),
        ("two_labels", "a", "flipped"),
        ("empty_outlines", "outside"),
        ("lesions_in_healthy", "ill"),
        ("lesions_in_healthy", "sick"),
    }


def test_check_on_class_folders(tmp_path, data_command):
    for name, seed in {"Train/rot/a": 0, "Train/ulcer/b": 0, "Train/ulcer/c": 1, "Test/ulcer/c": 1}.items():
        save(tmp_path / f"{name}.jpg", texture(seed))
    report = data_command("check", tmp_path, "--json")
    assert (report["images"], report["groups"], report["leaks"]) == (4, 2, 1)
    assert {"leak", "two_labels"} <= {problem["kind"] for problem in report["problems"]}
    assert "--model classifier" in data_command("check", tmp_path)


def test_check_refuses_what_it_cannot_read(tmp_path, data_command):
    assert "gone is not a folder" in data_command("check", tmp_path / "gone", status=2)
    photo = save(tmp_path / "a.jpg")
    assert "1 photo and no outlines" in data_command("check", tmp_path, status=2)
    labelme(photo, ULCER)
    assert "add --overwrite" in data_command("check", tmp_path, "--sheet", photo, status=2)
    photo.write_bytes(photo.read_bytes()[:900])
    assert "a.jpg is damaged" in data_command("check", tmp_path, status=2)


@pytest.fixture
def varied(tmp_path):
    data, exif = tmp_path / "data", Image.Exif()
    exif[0x0112] = 6
    circle = {"label": "rot", "shape_type": "circle", "points": [[30, 20], [36, 20]]}
    hole, unsure = box("_background_", 29, 19, 30, 20), box("__ignore__", 50, 40, 55, 45)
    labelme(data / "train" / "a.jpg", ULCER, FISH, box("fish", 45, 5, 55, 30), circle, hole, unsure)
    labelme(save(data / "val" / "turned.jpg", texture(0, Size(48, 60)), exif=exif), FISH, ULCER)
    labelme(data / "test" / "empty.webp")
    return data


@pytest.mark.parametrize("to", ["labelme", "masks", "coco"])
def test_convert_keeps_pixels_and_splits(tmp_path, varied, data_command, to):
    assert data_command("convert", varied, "--to", to, "--out", tmp_path / "out", "--json")["images"] == 3
    np.testing.assert_equal(named_masks(tmp_path / "out"), named_masks(varied))
    samples = {sample.path.stem: sample for sample in load_dataset([tmp_path / "out"]).samples}
    assert {stem: sample.split for stem, sample in samples.items()} == {"a": "train", "turned": "val", "empty": "test"}
    assert Image.open(samples["turned"].path).size == (60, 48)
    assert samples["a"].read_labels(samples["a"].size).instances.max() == (1 if to == "masks" else 2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_convert_takes_a_photo_whose_orientation_tag_has_no_value(tmp_path, data_command):
    labelme(photo := tmp_path / "photos" / "a.jpg", ULCER)
    (exif := Image.Exif())[0x0112] = 1
    (damaged := bytearray(exif.tobytes()))[19] = 12
    Image.open(photo).copy().save(photo, exif=bytes(damaged))
    assert data_command("convert", photo.parent, "--to", "masks", "--out", tmp_path / "out", "--json")["images"] == 1


def test_converted_coco_is_read_by_pycocotools(tmp_path, varied, data_command):
    data_command("convert", varied, "--to", "coco", "--out", tmp_path / "out")
    coco = COCO(tmp_path / "out" / "val" / "annotations.json")
    found = {coco.cats[item["category_id"]]["name"]: item for item in coco.anns.values()}
    assert coco.annToMask(found["fish"]).sum() == 1200 and found["ulcer"]["bbox"] == [10, 10, 10, 10]


def test_convert_keeps_namesakes_apart_and_overwrites_nothing(tmp_path, data_command):
    labelme(tmp_path / "one" / "a.jpg", ULCER)
    labelme(tmp_path / "two" / "A.png", box("rot"))
    words = "convert", tmp_path / "one", tmp_path / "two", "--to", "labelme", "--out", tmp_path / "out"
    (tmp_path / "out").mkdir()
    data_command(*words)
    assert json.loads((tmp_path / "out" / "A-2.json").read_text())["shapes"][0]["points"] == ULCER["points"]
    assert "is not empty" in data_command(*words, status=2)


def test_frames_are_varied_sharp_and_never_replace_labelled_ones(tmp_path, data_command):
    scenes = [texture(seed, Size(160, 96)) for seed in range(4)]
    writer = VideoWriter(tmp_path / "tank.mp4", 10)
    with writer:
        for number, picture in enumerate([scenes[0]] * 30 + [scenes[0] * 0] + scenes[1:] + [scenes[3]] * 6):
            writer.write(picture, number / 10)

    def sample(count):
        files = data_command("frames", tmp_path / "tank.mp4", "--out", tmp_path / "out", "--count", count, "--json")
        differences = (np.abs(read_photo(file).astype(int) - scenes).mean((1, 2, 3)) for file in files["files"])
        return {
            Path(file): int(d.argmin()) for file, d in zip(files["files"], differences, strict=True) if d.min() < 25
        }

    first = sample(3)
    assert len(set(first.values())) == 3
    edited = write(next(iter(first)), "retouched")
    assert sorted([*first.values(), *sample(9).values()]) == [0, 1, 2, 3]
    assert edited.read_text() == "retouched" and len(list((tmp_path / "out").iterdir())) == 4

    write(tmp_path / "broken.mp4", "cut short")
    assert "1 of 2 videos" in data_command("frames", tmp_path, "--out", tmp_path / "more", status=2)
    assert len(list((tmp_path / "more").iterdir())) == 4


def test_frames_that_were_saved_with_another_count_are_not_saved_again(tmp_path, data_command):
    with av.open(tmp_path / "tank [1].mp4", "w") as container:
        stream = container.add_stream("libx264", 10, {"g": "2", "sc_threshold": "0"}, width=160, height=96)
        for seed in [0, 1] * 30 + [0] * 60:  # the second scene is never a key frame
            container.mux(stream.encode(av.VideoFrame.from_ndarray(texture(seed, Size(160, 96)))))
        container.mux(stream.encode())

    def saved(count):
        return data_command("frames", tmp_path, "--out", tmp_path / "out", "--count", count, "--json")["files"]

    first = Path(saved(1)[0])
    first.rename(first.with_stem(first.stem[:-1] + "1"))  # as if a run on all frames had chosen its neighbour
    assert saved(5) == [] and len(saved(30)) == 1


def test_uncorrected_model_labels_are_trained_on_but_not_scored_in_any_format(tmp_path, data_command):
    for split in ("train", "val", "test"):
        labelme(tmp_path / "data" / split / "model.jpg", ULCER, flags={"model-labelled": True})
        labelme(tmp_path / "data" / split / "person.jpg", ULCER)
    for to in ("coco", "masks"):
        data_command("convert", tmp_path / "data", "--to", to, "--out", tmp_path / to)
    for folder in ("data", "coco", "masks"):
        dataset = load_dataset([tmp_path / folder])
        stems = [sorted(sample.path.stem for sample in dataset.split(name)) for name in ("train", "val", "test")]
        assert stems == [["model", "person"], ["model", "person"], ["person"]]  # val has too few others
        assert "until corrected: 1 model-labelled" in dataset.notes[-2] and "only agreement" in dataset.notes[-1]


def test_folders_whose_empty_files_mean_different_things_are_not_merged(tmp_path):
    labelme(tmp_path / "frames/fish.jpg", FISH)
    labelme(tmp_path / "frames/water.jpg")
    labelme(tmp_path / "photos/sick.jpg", ULCER)
    folders = tmp_path / "frames", tmp_path / "photos"
    assert "on its own" in refusal("data", "convert", *folders, "--to", "labelme", "--out", tmp_path / "out")


def test_converted_prelabels_stay_a_set_apart_or_are_refused(tmp_path, data_command):
    labelme(tmp_path / "data/sick.jpg", ULCER)
    labelme(tmp_path / "data/well.jpg")
    for number in range(10):
        labelme(tmp_path / f"data/{number}.jpg", FISH, flags={"model-labelled": False})
    data_command("convert", tmp_path / "data", "--to", "labelme", "--out", tmp_path / "out")
    assert {s.path.stem for s in load_dataset([tmp_path / "out"]).samples if not s.body_known} == {"sick", "well"}
    assert "--to labelme" in refusal("data", "convert", tmp_path / "data", "--to", "coco", "--out", tmp_path / "coco")


@pytest.mark.parametrize("to", ["labelme", "coco"])
def test_convert_leaves_out_bodies_if_asked(tmp_path, data_command, to):
    labelme(tmp_path / "data/a.jpg", FISH, ULCER)
    data_command("convert", tmp_path / "data", "--to", to, "--body-class", "none", "--out", tmp_path / "out")
    assert load_dataset([tmp_path / "out"]).classes.names == ("background", "ulcer")
