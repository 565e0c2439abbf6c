"""Photos in which the fish are small."""

import numpy as np
import pytest

from edgefish.core.geometry import Size, resize
from tests.loop.scenes import ULCER, ByColour, Painted, paint, stand_in


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize("seed", range(20))
def test_a_small_fish_anywhere_is_outlined_as_finely_as_a_large_one(seed):
    random, model = np.random.default_rng(seed), stand_in()
    model.spec = model.spec.model_copy(update={"photo_size": Size(*random.choice([96, 128, 192], 2).tolist())})
    size = Size(*random.integers(900, 1400, 2).tolist())
    rgb = paint(Painted(*random.uniform(0.1, 0.9, 2), length=0.2, spot=ULCER, spot_at=0.2), size=size)
    rgb = rgb.swapaxes(0, 1).copy() if seed % 2 else rgb
    found, lesion = model.predict(rgb), (rgb == ULCER).all(2)
    assert overlap(found.mask == 2, lesion) > 0.8 and overlap(found.mask > 0, rgb[..., 1] > 100) > 0.9
    assert found.measurement.lesion_area == pytest.approx(lesion.sum(), rel=0.2)
    assert found.flagged and found.measurement.share_of_picture < 0.0015


@pytest.mark.parametrize("length", [0.08, 0.09, 0.1, 0.11])
def test_a_fish_at_the_far_end_of_a_long_photo_stays_in_its_place(length):
    rgb = paint(Painted(0.9, length=length, spot=ULCER), size=Size(3000, 1000))
    assert stand_in().predict(rgb).lesions[0].box[::2] == pytest.approx(2700 + np.array([-250, 250]) * length, abs=4)


def test_more_of_a_photo_is_read_only_for_a_closer_look():
    def sizes_read(length):
        rgb, asked = paint(Painted(0.5, length=length, spot=ULCER), size=Size(1200, 1200)), []
        found = stand_in().predict(resize(rgb, Size(144, 144)), Size.of(rgb), lambda size: asked.append(size) or rgb)
        assert overlap(found.mask == 2, (rgb == ULCER).all(2)) > 0.8
        return len(asked)

    assert [sizes_read(length) for length in (0.9, 0.2)] == [0, 1]


def test_fish_far_apart_in_a_square_still_take_the_frame_shape_and_then_a_crop_each():
    backend = ByColour()
    stand_in(backend).predict(paint(Painted(0.15, 0.1, 0.2), Painted(0.85, 0.9, 0.2), size=Size(600, 600)))
    assert [shape[1:3] for shape in backend.calls] == [(128, 128), (144, 256), (128, 128), (128, 128)]


@pytest.mark.parametrize("seed", range(8))
def test_each_fish_on_a_tray_is_outlined_as_finely_as_one_alone(seed):
    random = np.random.default_rng(seed)
    places = [(x, y) for x in (0.15, 0.5, 0.85) for y in (0.12, 0.5, 0.88)]
    fish = [Painted(x, y, random.uniform(0.17, 0.27), ULCER, random.uniform(-0.2, 0.2)) for x, y in places]
    rgb = paint(*fish, size=Size(1600, 1200))
    rgb = rgb.swapaxes(0, 1).copy() if seed % 2 else rgb
    found, lesion = stand_in().predict(rgb), (rgb == ULCER).all(2)
    assert len(found.lesions) == 9 and overlap(found.mask == 2, lesion) > 0.8
    assert overlap(stand_in().look_at_whole(rgb).mask == 2, lesion) < 0.8
