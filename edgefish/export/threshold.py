"""Choosing the lesion threshold on the validation pictures, for a stated rate of false alarms."""

import math
from collections.abc import Sequence

from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.metrics import Counts, count_pixels, summarise
from edgefish.core.model import Model
from edgefish.data.cache import Kept

THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def thresholds_for(model: Model, pictures: Sequence[Kept], false_alarms: float) -> list[float]:
    """Of those that keep to the rate, the one with the best sum of lesion IoU and sensitivity, then all higher ones."""
    classes, counts = model.spec.classes, {threshold: list[Counts]() for threshold in THRESHOLDS}
    for kept in pictures:
        prediction, truth = model.predict(kept.read_photo(kept.size)), kept.read_labels(kept.size).mask
        for threshold, found in counts.items():
            mask = prediction.at_threshold(threshold).mask_at(Size.of(truth))
            found.append(count_pixels(mask, truth, classes, kept.body_known, bands=False))
    scores = {threshold: summarise(found, classes, model.spec.min_lesion_share) for threshold, found in counts.items()}
    healthy, needed = scores[0.5]["healthy_images"], math.ceil(0.5 / false_alarms)
    if healthy < needed or not scores[0.5]["diseased_images"]:
        raise InputError(
            f"Judging {false_alarms:.1%} of false alarms takes {needed} healthy validation pictures and some diseased "
            f"ones, and the run has {healthy} healthy. Train with more --healthy photos, or state a higher rate."
        )
    if quiet := [threshold for threshold in THRESHOLDS if scores[threshold]["false_alarm_rate"] <= false_alarms]:
        best = max(quiet, key=lambda threshold: scores[threshold]["lesion_iou"] + scores[threshold]["sensitivity"])
        return quiet[quiet.index(best) :]
    raise InputError(
        f"Even at a threshold of {THRESHOLDS[-1]}, {scores[THRESHOLDS[-1]]['false_alarm_rate']:.1%} of the healthy "
        "validation pictures are flagged. Train with more --healthy photos, or state a higher rate."
    )
