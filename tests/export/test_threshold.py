from types import SimpleNamespace

import numpy as np
import pytest

from edgefish.core.backend import Scores
from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.model import Model
from edgefish.core.spec import ModelSpec
from edgefish.data.sample import Labels
from edgefish.export.threshold import thresholds_for

SIZE = Size(64, 64)
SPEC = ModelSpec(variant="edge", classes=ClassScheme(body=None, diseases=("ulcer",)), photo_size=SIZE, frame_size=SIZE)


def brightness_as_chance(pictures):
    chance = pictures[:, None, ::4, ::4, 0].astype(np.float32) / 100
    return Scores(np.log(chance / (1 - chance)).repeat(3, 1), chance)


def picture(percent, diseased):
    labels = Labels.of(np.full(SIZE, diseased, np.uint8))
    photo = np.full((*SIZE, 3), percent, np.uint8)
    return SimpleNamespace(size=SIZE, body_known=False, read_photo=lambda _: photo, read_labels=lambda _: labels)


def test_the_threshold_rises_only_as_far_as_the_stated_rate_needs():
    model = Model(SPEC, lambda shape, threads: SimpleNamespace(infer=brightness_as_chance))
    healthy = [picture(percent, False) for percent in (*[5] * 8, 35, 75)]
    pictures = healthy + [picture(percent, True) for percent in (45, 45, 65, 85)]
    assert [thresholds_for(model, pictures, rate)[0] for rate in (0.1, 0.05)] == [0.4, 0.8]
    with pytest.raises(InputError, match="takes 50 healthy"):
        thresholds_for(model, pictures, 0.01)
    with pytest.raises(InputError, match="Even at"):
        thresholds_for(model, [*pictures, picture(99, False)], 0.05)
