import math

import cv2
import numpy as np
import pytest
from scipy import ndimage
from sklearn import metrics

from edgefish.bench.comparison import resampled_segmentation
from edgefish.core.class_metrics import summarise_classes
from edgefish.core.classes import IGNORE, UNCERTAIN, ClassScheme
from edgefish.core.geometry import Size
from edgefish.core.metrics import band_width, count_pixels, lesion_iou_interval, summarise

CLASSES = ClassScheme(body="fish", diseases=("ulcer", "fungus", "never seen"))


def blobs(random, shape):
    fields = [cv2.GaussianBlur(random.normal(size=shape), (0, 0), 5) for _ in range(4)]
    return np.argmax(fields, 0).astype(np.uint8)


def band(region):
    width = math.ceil(0.02 * math.hypot(*region.shape))
    return region & ~ndimage.binary_erosion(region, np.ones((3, 3)), width, border_value=0)


def boundary_iou(pairs, select):
    bands = [(band(select(ours)), band(select(theirs))) for ours, theirs in pairs]
    return sum((a & b).sum() for a, b in bands) / sum((a | b).sum() for a, b in bands)


def scores_of(pairs, **options):
    return summarise([count_pixels(ours, theirs, CLASSES, **options) for ours, theirs in pairs], CLASSES, 0.005)


@pytest.mark.parametrize("seed", range(6))
def test_scores_equal_independent_implementations(seed):
    random = np.random.default_rng(seed)
    truths = [blobs(random, random.integers(40, 160, 2)) for _ in range(3)]
    pairs = [(np.roll(truth, random.integers(1, 5), 1), truth) for truth in truths]
    ours, theirs = (np.concatenate([mask.ravel() for mask in side]) for side in zip(*pairs, strict=True))
    scores = scores_of(pairs)

    oracles = {"miou": metrics.jaccard_score, "mdice": metrics.f1_score}
    for name, oracle in (oracles | {"precision": metrics.precision_score, "recall": metrics.recall_score}).items():
        assert scores[name] == pytest.approx(oracle(theirs, ours, average="macro"))
    assert scores["lesion_iou"] == pytest.approx(metrics.jaccard_score(theirs >= 2, ours >= 2))
    assert scores["body_iou"] == pytest.approx(metrics.jaccard_score(theirs >= 1, ours >= 1))
    by_class = [boundary_iou(pairs, lambda mask, index=index: mask == index) for index in range(4)]
    assert scores["boundary_iou"] == pytest.approx(np.mean(by_class))
    assert scores["lesion_boundary_iou"] == pytest.approx(boundary_iou(pairs, lambda mask: mask >= 2))
    assert scores["per_class"]["never seen"]["iou"] is None
    counts, groups = [count_pixels(*pair, CLASSES) for pair in pairs], list(range(len(pairs)))
    low, high = lesion_iou_interval(counts, groups, CLASSES)
    assert low < scores["lesion_iou"] < high
    assert lesion_iou_interval(counts * 5, groups * 5, CLASSES) == pytest.approx([low, high])
    assert lesion_iou_interval(counts, [0] * len(counts), CLASSES) is None


def test_a_class_that_is_only_predicted_has_no_recall():
    truth, said = np.array([[0, 1, 2, 2]], np.uint8), np.array([[0, 1, 2, 3]], np.uint8)
    scores = summarise([count_pixels(said, truth, CLASSES)], CLASSES, 0.005)
    row = scores["per_class"][CLASSES.names[3]]
    assert (row["recall"], row["iou"]) == (None, 0) and scores["recall"] == pytest.approx(2.5 / 3)


def test_the_band_is_the_papers_15_pixels_at_512():
    assert band_width(Size(512, 512)) == 15


def square(value, at=0, side=10):
    mask = np.ones((100, 100), np.uint8)
    mask[at : at + side, at : at + side] = value
    return mask


def test_sensitivity_needs_overlap_and_specks_raise_no_alarm():
    healthy = square(1)
    diseased = [
        (square(3), square(2)),
        (square(2, at=50), square(2)),
        (healthy, square(2)),
        (square(2), square(2, side=30)),
    ]
    scores = scores_of([*diseased, (square(2), healthy), (square(2, side=3), healthy), (healthy, healthy)])
    assert (scores["sensitivity"], scores["false_alarm_rate"], scores["disease_accuracy"]) == (2 / 4, 1 / 3, 1 / 2)
    assert scores["by_lesion_size"]["large"] == {"images": 1, "lesion_iou": 100 / 900}


def test_what_cannot_be_measured_is_none():
    scores = scores_of([(square(1), np.zeros((100, 100), np.uint8))], body_known=False)
    assert [scores[key] for key in ("lesion_iou", "lesion_boundary_iou", "body_iou", "sensitivity")] == [None] * 4
    assert (scores["miou"], scores["false_alarm_rate"]) == (1, 0)


def test_ignored_pixels_count_for_nothing():
    scores = scores_of([(square(2), square(IGNORE))])
    assert (scores["miou"], scores["boundary_iou"], scores["false_alarm_rate"]) == (1, 1, 0)


@pytest.mark.parametrize("seed", range(4))
def test_classifier_scores_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, 80)
    probabilities = (random.random((80, 3)) + 0.4 * np.eye(3)[labels]).round(1)  # with ties
    scores, said = summarise_classes(labels, probabilities, "abc"), probabilities.argmax(1)
    assert scores["accuracy"] == metrics.accuracy_score(labels, said)
    assert scores["confusion"] == metrics.confusion_matrix(labels, said).tolist()
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, said, average=None)
    for index, row in enumerate(scores["per_class"].values()):
        auc = metrics.roc_auc_score(labels == index, probabilities[:, index])
        expected = precision[index], recall[index], f1[index], auc
        assert (row["precision"], row["recall"], row["f1"], row["auc"]) == pytest.approx(expected)


def test_compare_and_eval_both_leave_unnamed_lesions_out_of_their_means():
    classes, random = ClassScheme(body="fish", diseases=("ulcer", UNCERTAIN)), np.random.default_rng(0)
    counts = [count_pixels(blobs(random, (60, 80)), blobs(random, (60, 80)), classes) for _ in range(3)]
    scores = summarise(counts, classes, 0.005)
    assert scores["miou"] == pytest.approx(np.mean([scores["per_class"][name]["iou"] for name in classes.names[:3]]))
    for name, values in resampled_segmentation(counts, range(3), classes).items():
        assert values[0] == pytest.approx(scores[name])


@pytest.mark.parametrize("body_known", [True, False])
@pytest.mark.parametrize(
    ("fish", "lesion", "flagged"), [(300, 0.9, 0), (300, 1.1, 1), (50, 0.2, 0), (50, 0.3, 1), (0, 0.09, 0)]
)
def test_a_small_fishs_lesion_is_not_diluted_by_the_water(fish, lesion, flagged, body_known):
    """The areas are in thousandths of the picture."""
    truth, said = np.zeros((2, 100, 1000), np.uint8)
    said.flat[: 100 * fish] = 1
    said.flat[: round(100 * lesion)] = 2
    assert summarise([count_pixels(said, truth, CLASSES, body_known)], CLASSES, 0.005)["false_alarm_rate"] == flagged
