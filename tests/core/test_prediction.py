import math

import cv2
import numpy as np
import pytest

from edgefish.core.agreement import FIRM_MARGIN, agreement, verdicts
from edgefish.core.backend import Scores
from edgefish.core.classes import UNCERTAIN, ClassScheme
from edgefish.core.geometry import Size
from edgefish.core.prediction import NonFiniteScores, Prediction, irregularity
from edgefish.core.spec import ModelSpec

CLASSES = ClassScheme(body="fish", diseases=("ulcer", "fungus", "spot"))
SPEC = ModelSpec(variant="edge", classes=CLASSES, photo_size=(256, 256), frame_size=(256, 256))


def disc(x, y, radius):
    """Logits on the score grid for a disc that is given in canvas pixels."""
    rows, columns = np.mgrid[2:256:4, 2:256:4]
    return (radius - np.hypot(columns - x, rows - y)).astype(np.float32)


def scene():
    """A fish with an ulcer on its left and a smaller fungus on its right, and a phantom in the padding."""
    lesions = np.max([disc(100, 64, 20), disc(160, 64, 10), disc(128, 200, 30)], 0)
    disease = np.zeros((3, 16, 16), np.float32)
    disease[0, :, :8] = disease[1, :, 8:] = 3
    return np.stack([lesions, disc(128, 64, 60), -np.ones_like(lesions)]), disease


def predicted(maps, disease, spec=SPEC):
    return Prediction(spec, spec.fit(Size(1024, 512)), maps, disease)


def test_lesions_are_measured_in_the_photos_pixels_without_the_padding():
    prediction = predicted(*scene())
    ulcer, fungus = prediction.lesions
    assert (ulcer.disease, fungus.disease) == ("ulcer", "fungus")
    assert (ulcer.area, fungus.area) == pytest.approx((math.pi * 80**2, math.pi * 40**2), rel=0.04)
    assert ulcer.box == pytest.approx((320, 176, 480, 336), abs=4)
    measured = prediction.measurement
    assert (measured.lesion_count, measured.disease) == (2, "ulcer")
    assert measured.share_of_body == pytest.approx((20**2 + 10**2) / 60**2, rel=0.04)
    assert measured.irregularity == pytest.approx(1, abs=0.08)
    assert prediction.mask.shape == prediction.confidence.shape == (512, 1024)
    assert np.bincount(prediction.mask.ravel())[2:] == pytest.approx([ulcer.area, fungus.area], rel=0.03)
    assert prediction.confidence[256, 400] > 0.99 and prediction.confidence[256, 320] < 0.6


def test_a_portrait_photos_results_are_turned_back():
    spec = SPEC.model_copy(update={"photo_size": Size(256, 128)})
    maps, disease = (scores[:, : scores.shape[1] // 2] for scores in scene())
    wide, tall = (Prediction(spec, spec.fit(Size(*size), "photo"), maps, disease) for size in ((900, 400), (400, 900)))
    assert np.mean(tall.mask == wide.mask.T) > 0.9999
    assert [lesion.disease for lesion in tall.lesions] == ["ulcer", "fungus"]
    assert tall.lesions[1].box == pytest.approx(np.take(wide.lesions[1].box, [1, 0, 3, 2]))


def test_a_lesion_of_unclear_disease_is_still_a_lesion():
    maps, disease = scene()
    maps[0] = np.minimum(maps[0], 0.3)  # 57% lesion, shared among three diseases, against 43% sound
    assert predicted(maps, 0 * disease).measurement.lesion_count == 2
    assert predicted(maps, disease, SPEC.model_copy(update={"lesion_threshold": 0.6})).lesions == []


def test_irregularity_of_known_shapes():
    shapes = np.zeros((3, 200, 200), np.uint8)
    cv2.circle(shapes[0], (100, 100), 60, 1, -1)
    shapes[1, 50:150, 50:150] = shapes[2, 95:105, 10:190] = 1
    expected = 1, 4 / math.pi, 380**2 / (4 * math.pi * 1800)
    assert [irregularity(shape > 0) for shape in shapes] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("output", [0, 1])
def test_a_non_finite_score_is_a_fault(value, output):
    outputs = scene()
    outputs[output][0, 0, 0] = value
    with pytest.raises(NonFiniteScores):
        predicted(*outputs)


def test_agreement_forgives_noise_but_not_the_loss_of_one_disease():
    maps, disease = (part[None] for part in scene())
    expected = [verdicts(SPEC, Scores(maps, disease), FIRM_MARGIN)]
    noise = np.random.default_rng(0).uniform(-0.4, 0.4, maps.shape)
    assert agreement(SPEC, expected, [Scores(maps + noise, disease)]) == 1
    assert agreement(SPEC, expected, [Scores(maps, disease * np.array([-1, 1, 1])[:, None, None])]) < 0.2
    assert agreement(SPEC, expected, [Scores(maps - np.array([99, 0, 0])[:, None, None], disease)]) < 0.1
    assert agreement(SPEC, expected, [Scores(maps * np.nan, disease)]) == 0


def test_a_model_that_only_finds_fish_is_not_held_to_its_lesion_scores():
    spec = SPEC.model_copy(update={"classes": ClassScheme(body="fish", diseases=())})
    maps, disease = (part[None] for part in scene())
    expected = [verdicts(spec, Scores(maps, disease), FIRM_MARGIN)]
    no_lesion, no_body = (Scores(maps - np.reshape(drop, (3, 1, 1)), disease) for drop in ([99, 0, 0], [0, 99, 0]))
    assert agreement(spec, expected, [no_lesion]) == 1 and agreement(spec, expected, [no_body]) < 0.1


def test_a_lesion_whose_disease_is_in_doubt_is_kept_but_not_named():
    maps, disease = scene()
    disease[2, :, 8:] = 2.9  # the smaller lesion could as well be a spot
    cautious = SPEC.naming_above(0.8)
    prediction = predicted(maps, disease, cautious)
    assert [lesion.disease for lesion in prediction.lesions] == ["ulcer", "lesion, type uncertain"]
    assert [cautious.classes.names[index] for index in np.unique(prediction.mask)[2:]] == ["ulcer", UNCERTAIN]
    assert np.array_equal(prediction.mask > 1, predicted(maps, disease).mask > 1) and cautious.as_trained() == SPEC


def test_disease_confidence_is_that_of_the_disease_that_is_named():
    maps, _ = scene()
    disease = np.zeros((3, 64, 64), np.float32)
    disease[0], disease[1, :, :24] = 0.1, 9  # most of the ulcer leans to one name, and the rest is sure of another
    lesion = predicted(maps, disease, SPEC.model_copy(update={"disease_per_lesion": False})).lesions[0]
    assert lesion.disease == "ulcer" and 0.2 < lesion.disease_confidence < 0.3
