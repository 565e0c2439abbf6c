import pytest

from edgefish.core.geometry import Size
from edgefish.data.dataset import load_dataset
from edgefish.train.config import make_config
from edgefish.train.experience import with_experience
from edgefish.train.networks import make_spec
from tests.data.files import box, labelme, texture

FISH = box("fish", 100, 100, 499, 349)  # 100,000 pixels


def learnt(folder, *shapes, gain=1):
    labelme(folder / "a.png", *shapes, picture=(texture(0, Size(600, 450)) * gain).astype("uint8"))
    data = load_dataset([folder], split_by="file")
    return with_experience(make_spec(make_config({}), data.classes), data.samples)


@pytest.mark.parametrize(("side", "least"), [(10, 0.0005), (50, 0.005)])
def test_a_model_flags_lesions_as_small_as_those_that_it_learnt(tmp_path, side, least):
    assert learnt(tmp_path, FISH, box("louse", 200, 200, 199 + side, 199 + side)).min_lesion_share == least


def test_without_outlined_fish_the_photo_stands_in(tmp_path):
    assert learnt(tmp_path, box("louse", 200, 200, 209, 209)).min_lesion_share == 0.0009


def test_a_model_of_a_dim_tank_leaves_its_pictures_dim(tmp_path):
    bright, dim = (learnt(tmp_path / str(gain), FISH, gain=gain).least_brightness for gain in (1, 0.4))
    assert bright > 180 and 60 < dim < 100
