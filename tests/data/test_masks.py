import numpy as np
import pytest
from PIL import Image

from edgefish.core.errors import InputError
from edgefish.data.dataset import load_dataset
from tests.data.files import SIZE, areas, save, write

IDS = np.zeros((48, 60), np.uint8)
IDS[5:35, 5:45], IDS[10:20, 10:20], IDS[40:, :5] = 1, 2, 255
AREAS = {"fish": 1100, "ulcer": 100, "ignore": 40}
NAMES = "background\nfish\nulcer\n"
SPOT = (IDS == 2).astype(np.uint8)


def coloured(fish, ulcer, ignore=(224, 224, 192)):
    return np.array([(0, 0, 0), fish, ulcer, *[ignore] * 253], np.uint8)[IDS]


def paletted(ids):
    image = Image.fromarray(ids)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    return image


def pair(folder, mask, classes=None, name="classes.txt"):
    save(folder / "images" / "a.jpg")
    save(folder / "masks" / "a.png", mask)
    if classes:
        write(folder / name, classes)


@pytest.mark.parametrize(
    ("mask", "classes", "name"),
    [
        (IDS, NAMES, "classes.txt"),
        (IDS, "\ufeff_Background_\r\nFish \r\n\r\nULCER", "Classes.txt"),
        (IDS, "fish\nulcer", "classes.txt"),
        (IDS, "__ignore__\n_background_\nfish\nulcer", "labels.txt"),
        (IDS, 'Pixel Value,Class,Note\n"0","background",\n1,fish,whole\n2,ulcer,\n,,', "_classes.csv"),
        (IDS, "Pixel Value, Class\n0, background\n1, fish\n2, ulcer", "_classes.csv"),
        (IDS.astype(np.uint16), NAMES, "classes.txt"),
        (np.choose(IDS.clip(max=3), [0, 100, 1000, 255]).astype(np.uint16), "100 fish\n1000 ulcer", "classes.txt"),
        (paletted(IDS), NAMES, "class_names.txt"),
        (np.dstack([IDS] * 3), NAMES, "classes.txt"),
        (coloured((128, 0, 0), (0, 128, 0)), NAMES, "classes.txt"),
        (coloured((9, 9, 99), (255, 255, 255)), "# c\nulcer:255,255,255::\nfish:9,9,99::", "labelmap.txt"),
    ],
)
def test_each_kind_of_mask_gives_the_right_classes(tmp_path, mask, classes, name):
    pair(tmp_path, mask, classes, name)
    assert areas(tmp_path) == AREAS


@pytest.mark.parametrize("classes", [None, "background\nulcer", "ulcer"])
@pytest.mark.parametrize(
    "mask",
    [SPOT, SPOT * 255, SPOT > 0]
    + [SPOT[..., None] * np.uint8(paint) for paint in ([255, 255, 255], [255, 0, 0], [0, 0, 0, 255], [0, 255])],
)
def test_two_valued_masks_hold_one_class(tmp_path, mask, classes):
    pair(tmp_path, mask, classes)
    assert areas(tmp_path) == {"ulcer" if classes else "lesion": 100}


@pytest.mark.parametrize(
    ("values", "palette", "clear"),
    [(1 - SPOT, [0] * 6, 1), (1 - SPOT, [255, 0, 0, 255, 255, 255], 1), (SPOT, [0] * 6, 0), (1 - SPOT, None, 1)],
)
def test_a_transparent_mask_reads_the_same_once_an_optimiser_has_shrunk_it(tmp_path, values, palette, clear):
    image = Image.fromarray(values)
    if palette:
        image.putpalette(palette)
    image.info["transparency"] = clear
    pair(tmp_path, image)
    assert areas(tmp_path) == {"lesion": 100}


def test_unnamed_classes_are_numbered_and_the_body_is_recognised(tmp_path):
    pair(tmp_path, IDS)
    dataset = load_dataset([tmp_path])
    assert (dataset.classes.body, dataset.classes.diseases) == ("class_1", ("class_2",))
    assert any("classes.txt" in note for note in dataset.notes)
    assert np.array_equal(dataset.samples[0].read_labels(SIZE).instances, (IDS == 1) | (IDS == 2))


@pytest.mark.parametrize(
    ("mask", "classes", "message"),
    [
        (np.where(IDS == 2, 7, IDS), NAMES, r"a\.png has the value 7"),
        (coloured((128, 0, 0), (1, 2, 3)), NAMES, r"a\.png has the colour \(1, 2, 3\)"),
        (np.array(Image.fromarray(SPOT * 255).resize((30, 24)).resize(SIZE)), None, r"a\.png has values that are not"),
        (SPOT * 255, NAMES, "only 0 and 255"),
        (SPOT, "water\nulcer", "whether 'water' is value 0 or 1"),
        (IDS[:24], NAMES, "60x24 pixels, but a.jpg is 60x48"),
    ],
)
def test_unknown_values_are_refused(tmp_path, mask, classes, message):
    pair(tmp_path, mask, classes)
    with pytest.raises(InputError, match=message):
        load_dataset([tmp_path])


def test_two_photos_for_one_mask_are_refused(tmp_path):
    pair(tmp_path, IDS, NAMES)
    save(tmp_path / "images" / "a.png")
    with pytest.raises(InputError, match=r"ambiguous.*a\.jpg.*a\.png"):
        load_dataset([tmp_path])


@pytest.mark.parametrize(
    ("photo", "mask", "given"),
    [
        ("images/Valid/a.JPG", "masks/Valid/a.png", ""),
        ("images/val/a.jpg", "masks/val/a.png", "images/val"),
        ("val/Images/a.jpg", "val/Masks/a_mask.png", "val"),
        ("val/images/a.jpg", "val/labels/a.jpg.png", "val/images"),
        ("validation/a.jpg", "validation/a_mask.png", ""),
        ("val/a.jpg", "val/masks/A.PNG", ""),
        ("val_images/a.jpg", "val_masks/a.png", ""),
        ("Valid/tank 1/a.jpg", "Val Labels/tank 1/a_mask.png", "Valid"),
    ],
)
def test_layouts(tmp_path, photo, mask, given):
    save(tmp_path / photo)
    save(tmp_path / mask, IDS)
    write(tmp_path / "classes.txt", NAMES)
    dataset = load_dataset([tmp_path / given])
    assert [sample.split for sample in dataset.samples] == ["val"] and not dataset.notes
    assert areas(tmp_path / given) == AREAS


def test_a_lone_folder_named_like_a_splits_labels_holds_its_own_photos(tmp_path):
    pair(tmp_path / "train_annotations", IDS, NAMES)
    assert areas(tmp_path) == AREAS


def test_voc_with_its_split_lists(tmp_path):
    for stem, split in zip("abc", ("train", "val", "test"), strict=True):
        save(tmp_path / "JPEGImages" / f"{stem}.jpg")
        write(tmp_path / "Annotations" / f"{stem}.xml", "<annotation/>")
        write(tmp_path / "ImageSets" / "Segmentation" / f"{split}.txt", f"{stem} \r\n")
        for kind in ("Class", "Object", "ClassVisualization"):
            save(tmp_path / f"Segmentation{kind}" / f"{stem}.png", paletted(IDS))
    write(tmp_path / "ImageSets" / "Segmentation" / "trainval.txt", "a\nb\n")
    save(tmp_path / "SegmentationClass" / "lost.png", IDS)
    write(tmp_path / "class_names.txt", NAMES)
    dataset = load_dataset([tmp_path])
    assert [sample.split for sample in dataset.samples] == ["train", "val", "test"]
    (note,) = dataset.notes
    assert "1 label file matched no photo" in note and "lost.png" in note


def test_unnamed_colours_survive_conversion_to_masks(tmp_path, data_command):
    save(tmp_path / "in" / "images" / "a.jpg")
    save(tmp_path / "in" / "masks" / "a.png", coloured((0, 0, 255), (255, 0, 0)))
    data_command("convert", tmp_path / "in", "--to", "masks", "--out", tmp_path / "out")
    assert areas(tmp_path / "out", body_class="rgb_0000ff") == {"rgb_0000ff": 1100, "rgb_ff0000": 100, "ignore": 40}


def indexed(ids, *colours):
    image = Image.fromarray(ids)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


BLACK, WHITE, VOC_RED, VOC_GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)


@pytest.mark.parametrize(
    ("second", "first", "classes", "name"),
    [
        (indexed(1 - SPOT, WHITE, BLACK), indexed(0 * SPOT, BLACK), None, "lesion"),
        (indexed(SPOT, BLACK, VOC_GREEN), indexed(IDS % 255, BLACK, VOC_RED, VOC_GREEN), NAMES, "ulcer"),
        (indexed(SPOT, BLACK, BLACK), indexed(0 * SPOT + 1, BLACK, BLACK), None, "lesion"),
        (indexed(1 - SPOT, WHITE, BLACK), indexed(1 - SPOT, WHITE, BLACK), None, "lesion"),
        (indexed(SPOT, WHITE, BLACK), indexed(SPOT, WHITE, BLACK), "background\nulcer", "ulcer"),
        (indexed(2 * SPOT, BLACK, WHITE, VOC_RED), indexed(SPOT, BLACK, VOC_RED), NAMES, "ulcer"),
        (255 * SPOT, SPOT, "background\nulcer", "ignore"),
    ],
    ids=["white first", "unused colour dropped", "no colours", "all white first", "black on white", "one red", "void"],
)
def test_a_mask_that_was_saved_another_way_keeps_its_lesion(tmp_path, second, first, classes, name):
    pair(tmp_path, first, classes)
    save(tmp_path / "images" / "b.jpg")
    save(tmp_path / "masks" / "b.png", second)
    assert areas(tmp_path, "b") == {name: 100}


@pytest.mark.parametrize(
    ("classes", "name"), [(None, "lesion"), ("background\nulcer", "ulcer"), ("1 ulcer\n255 ignore", "ignore")]
)
def test_one_mask_of_ones_does_not_turn_white_lesions_into_void(tmp_path, classes, name):
    pair(tmp_path, SPOT, classes)
    for stem in "bc":
        save(tmp_path / "images" / f"{stem}.jpg")
        save(tmp_path / "masks" / f"{stem}.png", 255 * SPOT)
    assert areas(tmp_path, "b") == {name: 100}


def test_a_class_table_with_its_columns_swapped_is_refused(tmp_path):
    pair(tmp_path, IDS, "Class,Pixel Value\nbackground,0\nfish,1\nulcer,2", "_classes.csv")
    with pytest.raises(InputError, match="the row 'background, 0'"):
        load_dataset([tmp_path])


def test_an_inverted_mask_is_named(tmp_path, data_command):
    pair(tmp_path, 255 - 255 * SPOT)
    assert "mostly_lesion" in {problem["kind"] for problem in data_command("check", tmp_path, "--json")["problems"]}
