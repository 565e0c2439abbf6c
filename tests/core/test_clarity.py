import cv2
import numpy as np
import pytest

from edgefish.core.clarity import brightened, brightness, clarity
from tests.loop.scenes import ULCER, Painted, paint, stand_in

SCENE = paint(Painted(0.5, length=0.8, spot=ULCER))


@pytest.mark.parametrize("noise", [0, 3])
def test_a_sensors_noise_does_not_pass_for_detail(noise):
    grain = np.random.default_rng(0).normal(0, noise, (*SCENE.shape[:2], 1))
    sharp, blurred = (
        (rgb + grain).clip(0, 255).astype(np.uint8) for rgb in (SCENE, cv2.GaussianBlur(SCENE, (0, 0), 4))
    )
    assert [clarity(rgb, knows_grey=False) for rgb in (sharp, blurred)] == ["ok", "blurred"]


def test_a_cameras_clock_does_not_light_the_night():
    night = SCENE // 20
    for line in (20, 280):
        cv2.putText(night, "2027-01-09 Sat 03:00:00 Tank 1", (8, line), 0, 0.6, (255, 255, 255), 2)
    assert brightness(night) > 200 and clarity(night, knows_grey=True) == "dark"


def test_only_a_picture_that_is_dimmer_than_the_models_is_brightened():
    assert brightened(SCENE, 200) is SCENE
    assert brightness(brightened(SCENE // 3, 200)) == 200
    assert not brightened(SCENE * 0, 200).any()


@pytest.mark.parametrize("least", [0, 200])
def test_a_lesion_in_dim_light_is_found_at_the_brightness_that_was_learnt(least):
    model = stand_in()
    model.spec = model.spec.model_copy(update={"least_brightness": least})
    assert model.predict(SCENE // 2).flagged == bool(least)
