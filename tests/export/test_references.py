import io

import numpy as np
import pytest

import edgefish
from edgefish.core.agreement import LEAST_AGREEMENT, SOME_DISEASE, agreement
from edgefish.core.backend import Scores
from edgefish.core.classes import IGNORE
from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size, resize
from edgefish.core.model_file import ModelFile, model_path, references_name
from edgefish.core.photos import read_photo
from edgefish.export.patterns import paint_patterns
from edgefish.export.references import References
from edgefish.train.warm_start import open_trained

SHAPES = pytest.mark.parametrize("shape", ["photo", "frame"])


def stored(model, shape):
    return np.load(io.BytesIO(ModelFile(model_path(model)).read(references_name(shape))))


def roughness(pictures):
    """The median difference between pixels that lie two apart, which is small in a photo."""
    return np.median(np.abs(np.diff(pictures[..., ::2, :].astype(int), axis=-2)))


@SHAPES
def test_neither_an_export_nor_the_starter_holds_a_photo(tank_model, tank_photos, shape):
    assert roughness(resize(read_photo(find_photos(tank_photos)[0]), Size(160, 160))) < 10
    for model in (tank_model, "starter"):
        assert min(map(roughness, stored(model, shape)["pictures"])) > 10


@SHAPES
@pytest.mark.parametrize("is_starter", [False, True])
def test_they_notice_the_loss_of_the_bodies_the_lesions_or_any_disease(tank_model, is_starter, shape):
    path = "starter" if is_starter else tank_model
    model, references = edgefish.load(path), stored(path, shape)
    maps, disease = sound = model.backend(shape).infer(references["pictures"])
    assert agreement(model.spec, [references["expected"]], [sound]) > 0.95
    faults = [Scores(maps - 50 * lost[:, None, None], disease) for lost in np.eye(3)[:2]]
    faults += [Scores(maps, disease - 50 * lost[:, None, None]) for lost in np.eye(disease.shape[1])]
    for scores in faults:
        assert agreement(model.spec, [references["expected"]], [scores]) < 0.8 < LEAST_AGREEMENT


def test_a_large_input_repeats_a_smaller_pattern(tank_run, monkeypatch):
    monkeypatch.setattr("edgefish.export.patterns.LARGEST_SIDE", 64)
    trained = open_trained(tank_run)
    patterns = paint_patterns(trained.network, trained.spec, Size(160, 96))
    assert patterns.shape == (1, 96, 160, 3) and patterns.std() > 10
    np.testing.assert_array_equal(patterns[:, 64:, 64:128], patterns[:, :32, :64])


class Answering:
    """Four cells in a row, each with its logits of lesion and of the first disease."""

    def __init__(self, lesion, first_disease):
        maps, disease = np.full((1, 3, 1, 4), 5, np.float32), np.zeros((1, 3, 1, 4), np.float32)
        maps[0, 0], disease[0, 0], disease[0, 2] = lesion, first_disease, -9
        self.infer = lambda pictures: Scores(maps, disease)


def test_only_what_a_proven_graph_gets_wrong_is_left_out(tank_model):
    spec = ModelFile(tank_model).manifest.spec
    references = References(np.zeros((1, 4, 16, 3), np.uint8), spec, Answering(5, [5, 5, 0.1, 0.1]))
    assert references.expected.ravel().tolist() == [2, 2, SOME_DISEASE, SOME_DISEASE]
    references.allow_for(Answering([5, 5, 5, -1], [0.1, -1, -1, -1]))
    assert references.expected.ravel().tolist() == [2, IGNORE, SOME_DISEASE, IGNORE]
