"""COCO, YOLO, CVAT and class folders."""

from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
from pycocotools.mask import encode

from edgefish.core.errors import InputError
from edgefish.data.class_folders import load_class_folders
from edgefish.data.dataset import load_dataset
from tests.data.files import SIZE, areas, named_masks, save, write

RING = np.zeros((48, 60), np.uint8)
RING[10:20, 10:25], RING[13:16, 13:16] = 1, 0
SQUARE = [10, 10, 19, 10, 19, 19, 10, 19]
YOLO_SQUARE = " ".join(f"{value / SIZE[index % 2]:.6f}" for index, value in enumerate(SQUARE))


def coco(path, *segmentations, file_name="a.jpg"):
    categories = [{"id": 0, "name": "my-farm"}, {"id": 1, "name": "Ulcer", "supercategory": "my-farm"}]
    images = [{"id": 4, "file_name": file_name, "width": 60, "height": 48}]
    annotations = [{"image_id": 4, "category_id": 1, "segmentation": item} for item in segmentations]
    write(path, {"images": images, "categories": categories, "annotations": annotations})


def cvat(folder, shapes):
    save(folder / "images" / "a.jpg")
    image = f'<image name="a.jpg" width="60" height="48">{shapes}</image>'
    write(folder / "annotations.xml", f"<annotations>{image}</annotations>")


def test_coco_polygons_without_roboflows_dummy_class(tmp_path):
    coco(save(tmp_path / "a.jpg").with_name("_annotations.coco.json"), [SQUARE, [value + 20 for value in SQUARE]])
    assert load_dataset([tmp_path]).classes.names == ("background", "ulcer")
    assert areas(tmp_path) == {"ulcer": 200}


def test_an_export_that_only_lists_a_photo_does_not_hide_its_mask(tmp_path):
    save(tmp_path / "images/a.jpg"), save(tmp_path / "masks/a.png", 255 * RING)
    coco(tmp_path / "begun.json")
    assert areas(tmp_path) == {"lesion": RING.sum()}
    assert "begun.json" in " ".join(load_dataset([tmp_path]).notes)


@pytest.mark.parametrize("compressed", [True, False])
def test_coco_runs_keep_their_holes(tmp_path, compressed):
    edges = np.flatnonzero(np.diff(RING.T.ravel(), prepend=0, append=1))
    counts = encode(np.asfortranarray(RING))["counts"].decode() if compressed else np.diff(edges, prepend=0).tolist()
    coco(save(tmp_path / "a.jpg").with_name("labels.json"), {"size": [48, 60], "counts": counts})
    assert np.array_equal(named_masks(tmp_path)["a"] == "ulcer", RING)


@pytest.mark.parametrize("seed", range(12))
def test_any_mask_that_pycocotools_compresses_is_read_back(tmp_path, seed):
    random, mask = np.random.default_rng(seed), np.zeros((48, 60), np.uint8)
    for _ in range(seed):
        (top, bottom), (left, right) = np.sort(random.integers(-20, 80, (2, 2))).clip(0)
        mask[top:bottom, left:right] ^= 1
    runs = {"size": [48, 60], "counts": encode(np.asfortranarray(mask))["counts"].decode()}
    coco(save(tmp_path / "a.jpg").with_name("labels.json"), runs)
    assert np.array_equal(named_masks(tmp_path)["a"] == "ulcer", mask)


def test_coco_files_find_the_photos_of_their_own_split(tmp_path):
    for split in ("train2017", "val2017"):
        save(tmp_path / split / "a.jpg")
        coco(tmp_path / "annotations" / f"instances_{split}.json", [SQUARE])
    found = {sample.path.parent.name: sample.split for sample in load_dataset([tmp_path]).samples}
    assert found == {"train2017": "train", "val2017": "val"}


@pytest.mark.parametrize(
    ("segmentation", "file_name", "message"),
    [
        ([], "a.jpg", "boxes without outlines"),
        ([SQUARE], "b.jpg", r"b\.jpg is not in"),
        ({"size": [48, 60], "counts": [5, 5]}, "a.jpg", "do not add up"),
        ([[1, 2, 3]], "a.jpg", "not a valid COCO file"),
    ],
)
def test_bad_coco_is_refused(tmp_path, segmentation, file_name, message):
    coco(save(tmp_path / "a.jpg").with_name("labels.json"), segmentation, file_name=file_name)
    with pytest.raises(InputError, match=rf"labels\.json.*{message}"):
        load_dataset([tmp_path])


def test_coco_equals_the_labelme_files_that_it_came_from(shared):
    examples = shared / "formats" / "labelme" / "instance_segmentation"
    ours, theirs = (named_masks(examples / name, body_class=None) for name in ("data_annotated", "data_dataset_coco"))
    assert len(theirs) == 3
    for stem, mask in ours.items():
        assert (mask == theirs[stem])[mask != "ignore"].mean() > 0.995


@pytest.mark.parametrize("names", ["names: [rot, ulcer]", "\ufeffnames:\r\n  1: Ulcer\r\n  0: no\r\n"])
def test_yolo_polygons_negatives_and_unlabelled_photos(tmp_path, names):
    write(tmp_path / "data.yaml", names)
    for stem in "abc":
        save(tmp_path / "train" / "images" / f"{stem}.jpg")
    write(tmp_path / "train" / "labels" / "a.txt", f"\n1 {YOLO_SQUARE} \r\n")
    write(tmp_path / "train" / "labels" / "b.txt", "")
    assert (areas(tmp_path), areas(tmp_path / "train", "b")) == ({"ulcer": 100}, {})
    assert "1 photo without labels" in load_dataset([tmp_path]).notes[0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 0.5 0.5 0.1 0.1", "is a box"),
        (f"3 {YOLO_SQUARE}", "uses class 3"),
        ("0 10 10 19 10 19 19", "has coordinates far outside"),
        ("0 0,1 0,1 0,2 0,1 0,2 0,2", "is not a class number"),
    ],
)
def test_bad_yolo_rows_are_refused_with_their_line(tmp_path, row, message):
    save(tmp_path / "images" / "a.jpg")
    write(tmp_path / "classes.txt", "ulcer")
    write(tmp_path / "labels" / "a.txt", f"0 {YOLO_SQUARE}\n\n{row}")
    with pytest.raises(InputError, match=rf"a\.txt, line 3 {message}"):
        load_dataset([tmp_path])


def test_cvat_shapes_in_their_z_order(tmp_path):
    cvat(
        tmp_path,
        '<polygon label="top" points="10,10;19,10;19,19;10,19" z_order="2"/><tag label="blurred"/>'
        '<box label="under" xtl="15" ytl="10" xbr="29" ybr="19" z_order="1"/>'
        '<ellipse label="tall" cx="45" cy="25" rx="15" ry="4" rotation="90"/>'
        '<mask label="brush" rle="1, 2, 2, 1" left="2" top="30" width="3" height="2"/>',
    )
    mask = named_masks(tmp_path)["a"]
    assert (mask == "top").sum() == (mask == "under").sum() == 100
    assert mask[12, 45] == "tall" and mask[25, 55] == "background"
    assert (mask[30:32, 2:5] == "brush").tolist() == [[0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ('<box label="a" xtl="1" ytl="1" xbr="9" ybr="9"/>', "boxes only"),
        ('<polygon label="a"/>', "'points' is missing"),
        ("<polygon", "not valid XML"),
    ],
)
def test_bad_cvat_is_refused(tmp_path, shapes, message):
    cvat(tmp_path, shapes)
    with pytest.raises(InputError, match=rf"annotations\.xml.*{message}"):
        load_dataset([tmp_path])


def test_real_cvat_and_roboflow_exports(shared):
    project = load_dataset([shared / "formats/cvat/for_images/export_project"], split_by="file")
    assert [(s.path.parent.name, s.split) for s in project.samples[::2]] == [
        ("Test", "test"),
        ("Train", "train"),
        ("Validation", "val"),
    ]
    roboflow = load_dataset([shared / "formats/yolo-roboflow"], split_by="file")
    assert [len(roboflow.split(name)) for name in ("train", "val", "test")] == [37, 14, 7]
    assert roboflow.classes.diseases == ("class_0", "class_1") and "data.yaml" in roboflow.notes[0]


@pytest.mark.parametrize(
    ("layout", "classes", "refused"),
    [
        ("{name}/{split}/tank {number}", "healthy ulcer", None),
        ("{name}/{split}/images", "gill ulcer", None),
        ("farm {number}/{split}/{name}", "healthy ulcer", None),
        ("{split}_images/{name}", "gill ulcer", None),
        ("{split}/{name}/{number}", "1 2", None),
        ("{odd}.zip/{split}/{name}", "gill ulcer", None),
        ("normal light {number}/{split}/{name}", "FreshFish InfectedFish", None),
        ("{split}/{name}/normal light {number}", "gill ulcer", None),
        ("{name}/{split}/tank {number}", "gill ulcer", "may be gill, ulcer, or else tank 1, tank 2"),
        ("species {number}/{name}", "healthy ulcer", "'species 1' would be a class"),
        ("{odd}/{name}", "gill ulcer", "'eval' would be a class"),
    ],
)
def test_other_folders_are_not_taken_for_the_classes(tmp_path, layout, classes, refused):
    for name, (split, odd), number in product(classes.split(), [("train", "train"), ("test", "eval")], (1, 2)):
        save(tmp_path / layout.format(name=name, split=split, odd=odd, number=number) / f"{number}.jpg")
    with pytest.raises(InputError, match=refused) if refused else nullcontext():
        folders = load_class_folders([tmp_path], split_by="file")
        assert folders.classes.diseases == tuple(classes.split()) and len(folders.dataset().split("test")) == 4


def test_a_wrapping_folder_is_not_the_class_of_unlabelled_test_photos(tmp_path):
    for folder in "train/gill", "train/ulcer", "test/images", "test":
        save(tmp_path / "set" / folder / "a.jpg")
    folders = load_class_folders([tmp_path])
    assert folders.classes.diseases == ("gill", "ulcer") and "Not used: 2 photos" in str(folders.problems[-1])


def test_class_folders(tmp_path):
    for number in range(20):
        save(tmp_path / "set" / "Train" / ("Ulcer", "Healthy Fish")[number % 2] / f"{number}.jpg")
    save(tmp_path / "set" / "Test" / "ulcer" / "tank 3" / "late.jpg")
    folders = load_class_folders([tmp_path]).dataset()
    assert folders.classes.diseases == ("Healthy Fish", "Ulcer")
    assert [[sample.label for sample in folders.split(name)] for name in ("val", "test")] == [[0, 1], [1]]
    assert folders.samples[0].read_photo(SIZE).shape == (48, 60, 3)
    pooled = load_class_folders([tmp_path], resplit=True, split_by="file", ratios=(70, 15, 15)).dataset()
    assert [len(pooled.split(name)) for name in ("train", "val", "test")] == [15, 3, 3]
    assert load_class_folders([tmp_path / "set" / "Test"], names=("ULCER", "other")).samples[0].label == 0
    with pytest.raises(InputError, match="no class Healthy Fish"):
        load_class_folders([tmp_path], names=("Ulcer", "other"))
    with pytest.raises(InputError, match="is class folders"):
        load_dataset([tmp_path])


def test_coco_outlines_reach_their_own_photo_or_are_refused(tmp_path):
    def coco(*ids):
        images = [
            {"id": number, "file_name": save(tmp_path / f"{stem}.jpg").name, "width": 60, "height": 48}
            for number, stem in zip(ids, "ab", strict=True)
        ]
        outline = {"image_id": "7", "category_id": 1, "segmentation": [[0, 0, 9, 0, 9, 9, 0, 9]]}
        categories = [{"id": 1, "name": "ulcer"}]
        write(tmp_path / "all.json", {"images": images, "annotations": [outline], "categories": categories})

    coco(7, 8)
    assert (areas(tmp_path), areas(tmp_path, "b")) == ({"ulcer": 100}, {})
    coco(7, 7)
    with pytest.raises(InputError, match="two photos have the id 7"):
        areas(tmp_path)


def test_a_cvat_tag_of_a_disease_is_no_healthy_photo_and_an_empty_photo_is_named(tmp_path):
    polygon = '<polygon label="ulcer" points="10,10;19,10;19,19"/>'
    drawn = {"a": polygon, "tagged": '<tag label="ulcer"/>', "well": '<tag label="healthy"/>', "empty": ""}
    images = (f'<image name="{name}.jpg" width="60" height="48">{shapes}</image>' for name, shapes in drawn.items())
    write(tmp_path / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")
    for name in drawn:
        save(tmp_path / f"{name}.jpg")
    dataset = load_dataset([tmp_path])
    assert [sample.path.stem for sample in dataset.samples] == ["a", "empty", "well"]
    assert any("count as healthy" in note for note in dataset.notes)


def test_two_exports_may_repeat_but_not_contradict_each_other(tmp_path):
    save(tmp_path / "images/a.jpg")
    for month in ("march", "april"):
        coco(tmp_path / f"annotations/{month}.json", [SQUARE])
    assert areas(tmp_path) == {"ulcer": 100} and not load_dataset([tmp_path]).notes
    for older in ([], [[[value + 20 for value in SQUARE]]]):
        coco(tmp_path / "annotations/march.json", *older)
        with pytest.raises(InputError, match=r"outline a\.jpg differently"):
            load_dataset([tmp_path])


def test_an_export_without_its_photos_does_not_take_their_namesakes(tmp_path):
    coco(tmp_path / "1/annotations/default.json", [[value + 20 for value in SQUARE]])
    coco(tmp_path / "2/annotations/default.json", [SQUARE])
    save(tmp_path / "2/images/a.jpg")
    assert named_masks(tmp_path)["a"][15, 15] == "ulcer" and "second label file" in str(load_dataset([tmp_path]).notes)


def test_label_studios_empty_yolo_files_are_reported(tmp_path):
    for name, line in (("a", f"0 {YOLO_SQUARE}"), ("b", "")):
        save(tmp_path / f"images/{name}.jpg")
        write(tmp_path / f"labels/{name}.txt", line)
    write(tmp_path / "classes.txt", "ulcer")
    assert not load_dataset([tmp_path]).notes
    write(tmp_path / "notes.json", {"categories": [{"id": 0, "name": "ulcer"}]})
    assert "count as healthy" in str(load_dataset([tmp_path]).notes)


def test_a_listed_disease_is_kept_only_if_some_lesion_is_outlined(tmp_path):
    save(tmp_path / "images/a.jpg")
    write(tmp_path / "data.yaml", "names: [fish, ulcer, fungus]")
    write(tmp_path / "labels/a.txt", f"0 {YOLO_SQUARE}")
    assert load_dataset([tmp_path]).classes.diseases == ()
    write(tmp_path / "labels/a.txt", f"2 {YOLO_SQUARE}")
    assert load_dataset([tmp_path]).classes.diseases == ("ulcer", "fungus")
