import base64
import io
import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.labelme import labelme_document
from edgefish.core.photos import read_photo
from edgefish.data.dataset import load_dataset
from edgefish.data.prelabels import mend_links, write_prelabel
from edgefish.data.sealed_masks import write_sealed
from tests.data.files import FISH, SIZE, ULCER, areas, box, labelme, named_masks, save, texture, write

CLASSES = ClassScheme(body="fish", diseases=("rot", "ulcer"))


def encoded(picture):
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_every_shape_with_an_area_is_drawn(tmp_path):
    ring = np.pad(np.zeros((2, 2), np.uint8), 1, constant_values=1)
    labelme(
        tmp_path / "a.jpg",
        box("backwards", 9, 4, 0, 0),
        {"label": "polygon", "points": [[20, 0], [29, 0], [29, 9], [20, 9]]},
        {"label": "circle", "shape_type": "circle", "points": [[30, 30], [36, 38]]},
        {"label": "ai", "shape_type": "mask", "points": [[50.3, 2.8], [53, 5]], "mask": encoded(ring)},
        {"label": "line", "shape_type": "line", "points": [[0, 40], [9, 40]]},
        {"label": "point", "shape_type": "point", "points": [[0, 44]]},
    )
    assert areas(tmp_path) == {"backwards": 50, "polygon": 100, "circle": pytest.approx(346, abs=10), "ai": 12}
    assert np.array_equal(named_masks(tmp_path)["a"][2:6, 50:54] == "ai", ring)
    assert any("Lines and points" in note and "a.json" in note for note in load_dataset([tmp_path]).notes)


def test_a_photo_marked_only_with_a_point_is_not_healthy(tmp_path):
    labelme(tmp_path / "a.jpg", ULCER)
    labelme(tmp_path / "b.jpg", {"label": "ulcer", "shape_type": "point", "points": [[5, 5]]})
    labelme(tmp_path / "c.jpg", FISH, {"label": "Ulcer", "shape_type": "linestrip", "points": [[9, 9], [12, 12]]})
    labelme(tmp_path / "d.jpg", FISH, {"label": "eye", "shape_type": "point", "points": [[5, 5]]})
    assert list(named_masks(tmp_path)) == ["a", "d"]


def test_a_fish_drawn_last_keeps_its_lesions(tmp_path):
    labelme(tmp_path / "a.jpg", ULCER, FISH)
    assert areas(tmp_path) == {"fish": 1100, "ulcer": 100}


def test_instances_follow_groups_and_hold_their_lesions(tmp_path):
    halves = box("fish", 0, 0, 9, 9, group_id=7), box("fish", 20, 0, 29, 9, group_id=7)
    labelme(tmp_path / "a.jpg", *halves, box("fish", 0, 10, 29, 19), box("ulcer", 25, 15, 34, 24))
    instances = load_dataset([tmp_path]).samples[0].read_labels(SIZE).instances
    assert instances[0, 0] == instances[0, 20] != instances[10, 0] == instances[24, 34]
    assert np.unique(instances).tolist() == [0, 1, 2]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_line_up_with_a_turned_photo(tmp_path, orientation):
    exif, stored = Image.Exif(), np.zeros((48, 60, 3), np.uint8)
    exif[0x0112], stored[8:16, 8:32] = orientation, 255
    upright = cv2.imread(str(save(tmp_path / "a.jpg", stored, exif=exif)))
    rows, columns = np.nonzero(upright[..., 0] > 128)
    outline = box("ulcer", *map(int, (columns.min(), rows.min(), columns.max(), rows.max())))
    labelme(tmp_path / "a.jpg", outline, picture=upright)
    (sample,) = load_dataset([tmp_path]).samples
    assert np.array_equal(sample.read_photo(sample.size)[..., 0] > 128, sample.read_labels(sample.size).mask)


@pytest.mark.parametrize("size", [Size(600, 400), Size(252, 168), Size(48, 32), Size(900, 600)])
def test_labels_at_any_size_keep_their_area_and_centre(tmp_path, size):
    rng = np.random.default_rng(0)
    for number in range(12):
        turns = np.sort(rng.uniform(0, 2 * np.pi, 12))
        points = rng.uniform(180, 220, 2) + 150 * np.stack([np.cos(turns), np.sin(turns)], 1)
        shape = {"label": "ulcer", "points": points.tolist()}
        labelme(tmp_path / f"{number}.png", shape, picture=np.full((400, 600), number, np.uint8))
    errors = []
    for sample in load_dataset([tmp_path], split_by="file").samples:
        full = sample.read_labels(sample.size).mask.astype(np.float32)
        pair = cv2.resize(full, size, interpolation=cv2.INTER_AREA), sample.read_labels(size).mask.astype(np.float32)
        true, drawn = (np.array([m["m10"], m["m01"], m["m00"] ** 2]) / m["m00"] for m in map(cv2.moments, pair))
        errors.append([*(drawn - true)[:2], drawn[2] / true[2] - 1])
    assert (np.abs(np.mean(errors, 0)) < [0.2, 0.2, 0.02]).all()


@pytest.mark.parametrize(
    ("photo", "image_path"),
    [
        ("labels/a.jpg", r"C:\Users\kim\Desktop\old name.jpg"),
        ("photos/a.jpg", r"..\photos\a.jpg"),
        ("photos/a.jpg", r"D:\gone\a.jpg"),
        ("labels/b.JPG", "b.jpg"),
    ],
)
def test_the_photo_is_found_despite_its_path(tmp_path, photo, image_path):
    write(tmp_path / "labels" / "a.json", {"shapes": [ULCER], "imagePath": image_path})
    save(tmp_path / photo)
    assert [sample.path for sample in load_dataset([tmp_path]).samples] == [tmp_path / photo]


def test_a_photo_inside_the_json_is_read_after_pickling(tmp_path):
    write(tmp_path / "a.json", {"shapes": [ULCER], "imagePath": "gone.png", "imageData": encoded(texture(0))})
    packed = pickle.dumps(load_dataset([tmp_path]).samples[0])
    assert len(packed) < 2000
    assert np.array_equal(pickle.loads(packed).read_photo(SIZE), texture(0))
    assert pickle.loads(packed).read_labels(SIZE).mask.sum() == 100


def test_a_byte_order_mark_is_read_and_other_encodings_are_refused(tmp_path):
    path = labelme(tmp_path / "넙치 é.jpg", box("궤양"))
    text = path.read_text(encoding="utf-8")
    path.write_text(text, encoding="utf-8-sig")
    assert areas(tmp_path, "넙치 é") == {"궤양": 100}
    for encoding in ("cp949", "utf-16"):
        path.write_text(text, encoding=encoding, errors="replace")
        with pytest.raises(InputError, match=r"\.json is not UTF-8"):
            load_dataset([tmp_path])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"imageWidth": 48, "imageHeight": 60}, "48x60 pixels, but a.jpg is 60x48"),
        ({"shapes": [{"points": []}]}, "'label' is missing"),
        ({"shapes": None}, "not a valid Labelme file"),
        ({"shapes": [box("ulcer", 1e30)]}, "far outside"),
        ({"shapes": [box("ulcer", float("nan"))]}, "far outside"),
    ],
)
def test_bad_files_are_refused_together(tmp_path, fields, message):
    labelme(tmp_path / "a.jpg", ULCER, **fields)
    write(tmp_path / "b.json", '{"shapes": [')
    write(tmp_path / "c.json", {"shapes": [], "imagePath": "c.jpg"})
    with pytest.raises(InputError, match=rf"a\.json.*{message}.*\n.*b\.json is not valid JSON.*\n.*c\.jpg is not in"):
        load_dataset([tmp_path])


@pytest.mark.parametrize("seed", range(8))
def test_traced_outlines_draw_back_to_the_same_pixels(tmp_path, seed):
    noise = texture(seed)
    mask = np.select([noise[..., 0] > 165, noise[..., 1] > 165, noise[..., 2] > 90], [3, 2, 1]).astype(np.uint8)
    write(tmp_path / "a.json", labelme_document(mask, CLASSES, save(tmp_path / "a.jpg").name, from_model=False))
    (sample,) = load_dataset([tmp_path], classes=CLASSES).samples
    assert np.array_equal(sample.read_labels(SIZE).mask, mask)


def test_a_prelabel_is_editable_flagged_and_never_replaces_a_corrected_one(tmp_path):
    mask = cv2.ellipse(np.zeros((600, 800), np.uint8), (400, 300), (300, 120), 20, 0, 360, 1, -1)
    cv2.circle(mask, (400, 300), 40, 3, -1)
    photo, out = save(tmp_path / "photos" / "a.jpg", texture(0, Size(800, 600))), tmp_path / "out" / "a.json"
    assert write_prelabel(photo, mask, CLASSES, out)
    shapes = json.loads(out.read_text())["shapes"]
    assert [shape["label"] for shape in shapes] == ["fish", "ulcer"] and len(shapes[0]["points"]) < 100
    dataset = load_dataset([out.parent], classes=CLASSES)
    assert (dataset.samples[0].read_labels(Size(800, 600)).mask != mask).sum() < 0.01 * (mask > 0).sum()
    assert "model-labelled" in dataset.notes[0]
    out.write_text(corrected := out.read_text().replace("ulcer", "wound"))
    assert not write_prelabel(photo, mask * 0, CLASSES, out) and out.read_text() == corrected


def test_masks_equal_labelmes_own_conversions(shared):
    examples = shared / "formats" / "labelme" / "semantic_segmentation"
    names = np.array([*(examples / "data_dataset_voc" / "class_names.txt").read_text().splitlines(), *["ignore"] * 255])
    drawn = named_masks(examples / "data_annotated", body_class=None)
    assert len(drawn) == 3
    for stem, ours in drawn.items():
        theirs = names[np.asarray(Image.open(examples / "data_dataset_voc" / "SegmentationClass" / f"{stem}.png"))]
        assert (ours == np.char.strip(theirs, "_")).mean() > 0.999


@pytest.mark.parametrize("folder", ["out", "prelabels"])
@pytest.mark.parametrize("together", [False, True])
def test_a_persons_labels_come_before_a_prelabel(tmp_path, folder, together):
    labelme(photo := tmp_path / "photos" / "a.jpg", ULCER)
    write_prelabel(photo, np.full(SIZE[::-1], 2, np.uint8), CLASSES, guess := tmp_path / folder / "a.json")
    dataset = load_dataset([tmp_path] if together else [photo.parent, guess.parent])
    assert [sample.diseases for sample in dataset.samples] == [("ulcer",)]
    assert any("second label file" in note and str(guess) in note for note in dataset.notes)


def test_the_labels_of_a_deleted_photo_do_not_replace_those_of_its_namesake(tmp_path):
    labelme(tmp_path / "tank 1" / "a.jpg", box("rot")).with_suffix(".jpg").unlink()
    labelme(tmp_path / "tank 2" / "a.jpg", ULCER)
    assert areas(tmp_path) == {"ulcer": 100}


def test_a_heic_photos_prelabel_holds_a_copy_and_a_namesake_gets_its_own(tmp_path):
    heic, labels = Path(__file__).with_name("portrait.heic"), tmp_path / "labelme" / "portrait.json"
    rgb, namesake = read_photo(heic), tmp_path / "portrait.heic"
    namesake.write_bytes(heic.read_bytes() + bytes(8))
    mask = np.full(rgb.shape[:2], 2, np.uint8)
    for photo in (heic, namesake) * 2:
        write_prelabel(photo, mask, CLASSES, labels)
    assert len(list(labels.parent.iterdir())) == 2
    with Image.open(io.BytesIO(base64.b64decode(json.loads(labels.read_text())["imageData"]))) as copy:
        assert copy.format == "JPEG" and np.abs(np.asarray(copy, int) - rgb).mean() < 5
    assert {sample.path for sample in load_dataset([labels.parent]).samples} == {heic, namesake}


def test_a_persons_yolo_labels_come_before_a_prelabel_and_its_own_mask_does_not(tmp_path):
    mask = np.full(SIZE[::-1], 2, np.uint8)
    write_prelabel(save(tmp_path / "images/a.jpg"), mask, CLASSES, tmp_path / "labelme/a.json")
    write_sealed(tmp_path / "masks/a.png", mask, CLASSES)
    assert load_dataset([tmp_path]).samples[0].model_labelled
    write(tmp_path / "labels/a.txt", "0 0.1 0.1 0.5 0.1 0.5 0.5")
    assert load_dataset([tmp_path]).samples[0].diseases == ("class_0",)


def test_a_lesion_marked_by_a_point_is_known_from_another_folders_outlines(tmp_path):
    labelme(tmp_path / "march/a.jpg", ULCER)
    labelme(tmp_path / "april/b.jpg", box("smolt"), {"label": "ulcer", "shape_type": "point", "points": [[12, 12]]})
    assert [sample.path.stem for sample in load_dataset([tmp_path / "march", tmp_path / "april"]).samples] == ["a"]


@pytest.mark.parametrize("line", ["", "0 0.5 0.5 0.2 0.2"])
def test_a_prelabel_stands_in_for_a_yolo_file_that_outlines_nothing(tmp_path, line):
    write_prelabel(save(tmp_path / "images/a.jpg"), np.full(SIZE[::-1], 2, np.uint8), CLASSES, tmp_path / "pre/a.json")
    write(tmp_path / "labels/a.txt", line)
    write(tmp_path / "notes.json", {})
    assert load_dataset([tmp_path]).samples[0].model_labelled


def test_only_the_predicted_masks_that_someone_has_edited_are_labels(tmp_path):
    mask = np.zeros(SIZE[::-1], np.uint8)
    for name in "ab":
        write_sealed(tmp_path / f"masks/{save(tmp_path / f'photos/{name}.jpg').stem}.png", mask, CLASSES)
    mask[:9, :9] = 1
    save(tmp_path / "masks/a.png", mask)
    dataset = load_dataset([tmp_path / "photos"])
    assert [sample.path.stem for sample in dataset.samples] == ["a"]
    assert ["1 photo without labels" in note for note in dataset.notes] == [True]


def test_prelabels_keep_the_splits_of_their_photos_folders(tmp_path):
    farm, mask = tmp_path / "testing/farm", np.full(SIZE[::-1], 2, np.uint8)  # a folder above them says nothing
    for name in ("train/a", "b", "test/tank 3/c", "test/d"):
        photo = save(farm / f"photos/{name}.jpg")
        write_prelabel(photo, mask, CLASSES, tmp_path / f"prelabels/labelme/{photo.stem}.json")
    samples = load_dataset([tmp_path / "prelabels/labelme"], ratios=(1, 0, 0)).samples
    assert {sample.path.stem for sample in samples if sample.split == "test"} == {"c", "d"}


def test_a_prelabel_fits_its_photo_saved_again_and_no_other_under_that_name(tmp_path):
    photo, labels = save(tmp_path / "inbox/a.jpg"), tmp_path / "labelme/a.json"
    write_prelabel(photo, np.full(SIZE[::-1], 2, np.uint8), CLASSES, labels)
    save(photo, read_photo(photo), quality=60)
    assert len(load_dataset([labels.parent]).samples) == 1
    moved = photo.parent.rename(tmp_path / "archive") / photo.name
    mend_links(labels.parent, [save(tmp_path / "other/a.jpg"), moved])
    assert [sample.path for sample in load_dataset([labels.parent]).samples] == [moved]
    save(moved, texture(1))
    with pytest.raises(InputError, match="drawn on another picture"):
        load_dataset([labels.parent])


def test_a_prelabel_of_16_bit_colour_holds_a_copy(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), texture(0)[..., ::-1].astype(np.uint16) * 16)
    write_prelabel(tmp_path / "a.png", np.full(SIZE[::-1], 2, np.uint8), CLASSES, labels := tmp_path / "out/a.json")
    with Image.open(io.BytesIO(base64.b64decode(json.loads(labels.read_text())["imageData"]))) as copy:
        assert np.abs(np.asarray(copy, int) - texture(0)).mean() < 12


def test_a_prelabel_fits_the_same_pixels_in_another_format(tmp_path):
    squares = np.random.default_rng(0).choice(np.uint8([0, 255]), (25, 25))
    photo = save(tmp_path / "a.jpg", squares.repeat(7, 0).repeat(7, 1))
    write_prelabel(photo, np.full((175, 175), 2, np.uint8), CLASSES, tmp_path / "a.json")
    save(tmp_path / "a.png", read_photo(photo))
    photo.unlink()
    assert [sample.path.name for sample in load_dataset([tmp_path]).samples] == ["a.png"]
