import json

import pytest

from edgefish.core.classes import UNCERTAIN, ClassScheme
from edgefish.core.errors import InputError
from edgefish.data.dataset import load_dataset
from tests.data.files import FISH, ULCER, areas, box, labelme, save

WRASSE = box("wrasse", 5, 5, 44, 34)


def test_spellings_of_one_name_are_one_class_and_slips_are_flagged(tmp_path):
    for number, name in enumerate(["Ulcer", "ulcer ", "ULCER", "ulser", "l\u00e9sion", "le\u0301sion"]):
        labelme(tmp_path / f"{number}.jpg", box(name))
    dataset = load_dataset([tmp_path])
    assert dataset.classes.diseases == ("l\u00e9sion", "ulcer", "ulser")
    (note,) = dataset.notes
    assert "'ulcer' and 'ulser'" in note


def test_ids_do_not_depend_on_order_or_on_which_split_has_a_class(tmp_path):
    labelme(tmp_path / "one" / "train" / "a.jpg", box("ulcer"), FISH)
    labelme(tmp_path / "two" / "val" / "a.jpg", box("rot"))
    forwards, backwards = (
        load_dataset([tmp_path / name for name in order]) for order in (["one", "two"], ["two", "one"])
    )
    assert forwards.classes == backwards.classes == ClassScheme(body="fish", diseases=("rot", "ulcer"))
    assert forwards.splits == backwards.splits


def test_an_empty_json_is_healthy_and_no_json_is_unlabelled(tmp_path):
    labelme(tmp_path / "a.jpg", ULCER)
    labelme(tmp_path / "empty.jpg")
    save(tmp_path / "bare.jpg")
    dataset = load_dataset([tmp_path])
    assert {sample.path.stem: sample.diseases for sample in dataset.samples} == {"a": ("ulcer",), "empty": ()}
    assert "1 photo without labels" in dataset.notes[0] and "bare.jpg" in dataset.notes[0]


def test_a_corrected_view_with_no_fish_stays_so_among_lesion_only_photos(tmp_path):
    for name, shapes in {"lesion": [ULCER], "clean": [], "view": [FISH], "shadow": []}.items():
        labelme(tmp_path / f"{name}.jpg", *shapes)
    for path in tmp_path / "view.json", tmp_path / "shadow.json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"flags": {"model-labelled": False}}))
    assert {sample.path.stem for sample in load_dataset([tmp_path]).samples if sample.body_known} == {"view", "shadow"}


def test_the_body_is_known_only_where_bodies_are_outlined(tmp_path):
    labelme(tmp_path / "frames" / "fish.jpg", FISH)
    labelme(tmp_path / "frames" / "water.jpg")
    labelme(tmp_path / "photos" / "lesion.jpg", ULCER)
    labelme(tmp_path / "photos" / "clean.jpg")
    save(tmp_path / "photos" / "well" / "well.jpg")
    dataset = load_dataset([tmp_path / "frames", tmp_path / "photos"], healthy=[tmp_path / "photos" / "well"])
    known = {sample.path.stem: sample.body_known for sample in dataset.samples}
    assert known == {"fish": True, "water": True, "lesion": False, "clean": False, "well": False}
    assert [note.split(" without")[0] for note in dataset.notes] == ["Taken to show no fish: 1 photo"]


def test_where_only_diseased_fish_are_outlined_an_empty_file_is_a_healthy_one(tmp_path):
    labelme(tmp_path / "sick.jpg", FISH, ULCER)
    labelme(tmp_path / "well.jpg")
    assert {sample.path.stem: sample.body_known for sample in load_dataset([tmp_path]).samples} == {
        "sick": True,
        "well": False,
    }


def test_healthy_fish_are_not_taken_for_water_because_another_subfolder_outlines_fish(tmp_path):
    for number in range(10):
        labelme(tmp_path / f"frames/{number}.jpg", FISH)
    labelme(tmp_path / "frames/empty/water.jpg")
    labelme(tmp_path / "photos/sick/lesion.jpg", ULCER)
    labelme(tmp_path / "photos/well/clean.jpg")
    assert {s.path.stem for s in load_dataset([tmp_path]).samples if not s.body_known} == {"lesion", "clean"}


def test_a_marked_lesion_is_not_taken_as_healthy(tmp_path):
    labelme(tmp_path / "data/lesion.jpg", ULCER)
    labelme(tmp_path / "well/marked.jpg", {"label": "ulcer", "shape_type": "point", "points": [[9, 9]]})
    labelme(tmp_path / "well/measured.jpg", {"label": "length", "shape_type": "line", "points": [[1, 9], [50, 9]]})
    dataset = load_dataset([tmp_path / "data"], healthy=[tmp_path / "well"])
    assert {sample.path.stem for sample in dataset.samples} == {"lesion", "measured"}
    assert "Not taken as healthy: 1 photo" in dataset.notes[0]


@pytest.mark.parametrize("body", [FISH, WRASSE])
def test_a_body_is_never_a_disease(tmp_path, body):
    labelme(tmp_path / "a.jpg", ULCER, body)
    assert load_dataset([tmp_path]).classes == ClassScheme(body=body["label"], diseases=("ulcer",))
    assert areas(tmp_path, body_class=None) == {"ulcer": 100}
    assert areas(tmp_path, classes=ClassScheme(body=None, diseases=("ulcer",))) == {"ulcer": 100}


@pytest.mark.parametrize(("names", "body"), [(["Trout"], "trout"), (["fish1", "fish-2"], "fish")])
def test_fish_outlined_apart_from_the_lesions_are_known_by_name(tmp_path, names, body):
    labelme(tmp_path / "frame.jpg", *map(box, names))
    labelme(tmp_path / "photo.jpg", box("carp pox"))
    dataset = load_dataset([tmp_path])
    assert dataset.classes == ClassScheme(body=body, diseases=("carp pox",)) and "whole fish" in dataset.notes[0]
    assert areas(tmp_path, "frame") == {body: 100}


def test_diseases_side_by_side_are_no_body(tmp_path):
    labelme(tmp_path / "a.jpg", ULCER, box("rot", 22, 0, 59, 47))
    assert load_dataset([tmp_path]).classes.body is None


def test_outlines_called_healthy_are_no_disease(tmp_path):
    labelme(tmp_path / "a.jpg", box("Healthy fish"))
    labelme(tmp_path / "b.jpg", ULCER)
    assert areas(tmp_path) == {}
    labelme(tmp_path / "c.jpg", FISH)
    assert areas(tmp_path) == {"fish": 100}


def test_a_body_class_that_no_data_has_is_refused(tmp_path):
    labelme(tmp_path / "a.jpg", ULCER, WRASSE)
    assert load_dataset([tmp_path], body_class="Wrasse").classes.body == "wrasse"
    with pytest.raises(InputError, match=r"'salmon'.*ulcer, wrasse"):
        load_dataset([tmp_path], body_class="salmon")


def test_a_models_classes_are_matched_by_name(tmp_path):
    labelme(tmp_path / "a.jpg", ULCER, FISH)
    assert areas(tmp_path, classes=ClassScheme(body="fish", diseases=("rot", "Ulcer"))) == {"fish": 1100, "Ulcer": 100}
    with pytest.raises(InputError, match=r"a\.json: the model has no class 'ulcer'.*'fish', 'rot'"):
        load_dataset([tmp_path], classes=ClassScheme(body="fish", diseases=("rot",)))


def test_the_real_leaves(shared):
    dataset = load_dataset([shared / "leaf-lesions" / "images" / "test"])
    assert dataset.classes == ClassScheme(body="leaf", diseases=("miner", "rust", "phoma", "cercospora"))
    assert len(dataset.split("test")) == 43 and "'leaf' surrounds" in dataset.notes[0]


def test_one_lesion_inside_another_does_not_make_a_common_disease_the_body(tmp_path):
    for number in range(8):
        labelme(tmp_path / f"{number}.jpg", ULCER, *[box("fungus", 13, 13, 15, 15)] * (number == 0))
    assert load_dataset([tmp_path], split_by="file").classes == ClassScheme(body=None, diseases=("fungus", "ulcer"))


def test_a_body_is_known_by_a_lesion_on_its_edge_and_beside_prelabels(tmp_path):
    labelme(tmp_path / "a.jpg", WRASSE, box("rot", 35, 5, 44, 34))
    assert load_dataset([tmp_path]).classes == ClassScheme(body="wrasse", diseases=("rot",))
    labelme(tmp_path / "b.jpg", FISH, flags={"model-labelled": False})
    assert load_dataset([tmp_path]).classes == ClassScheme(body="wrasse", diseases=("rot",))
    labelme(tmp_path / "b.jpg", FISH)
    assert (found := load_dataset([tmp_path])).classes.body == "fish" and "--body-class 'wrasse'" in str(found.notes)


def test_a_disease_that_lies_on_a_fish_is_no_body_where_it_surrounds_another(tmp_path):
    labelme(tmp_path / "a.jpg", box("rot", 5, 5, 44, 34), ULCER)
    labelme(tmp_path / "b.jpg", FISH, box("rot"))
    assert load_dataset([tmp_path]).classes == ClassScheme(body="fish", diseases=("rot", "ulcer"))


def test_a_trained_model_is_scored_on_bodies_of_another_name_and_a_new_disease_is_no_body(tmp_path):
    trained = ClassScheme(body="fish", diseases=("ulcer", UNCERTAIN))
    labelme(tmp_path / "a.jpg", WRASSE, ULCER, box("rot", 22, 10, 31, 19))
    labelme(tmp_path / "b.jpg", WRASSE)
    assert [sample.diseases for sample in load_dataset([tmp_path], classes=trained).samples] == [
        ("ulcer", UNCERTAIN),
        (),
    ]
    assert areas(tmp_path, "b", classes=trained) == {"fish": 1200}
