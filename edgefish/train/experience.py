"""What the training pictures show of light and of lesion size, by which the model's pictures are later judged."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from edgefish.core.clarity import WELL_LIT, brightness, is_grey
from edgefish.core.geometry import Size, crop_window, resize
from edgefish.core.metrics import FILLED
from edgefish.core.parallel import in_order
from edgefish.core.spec import ModelSpec
from edgefish.core.subsets import at_random
from edgefish.data.cache import AnySample
from edgefish.data.sample import Sample

PICTURES = 48
SIDE = 1024  # at which a sea louse still has tens of pixels
GREY_SHARE = 0.1


class _Seen(NamedTuple):
    grey: bool
    levels: list[int]  # the brightness of the picture, and of each fish's crop
    lesion_shares: list[float]  # of each diseased fish


def with_experience(spec: ModelSpec, samples: Sequence[AnySample]) -> ModelSpec:
    """Only pictures with lesions count: night frames of healthy fish do not teach what one looks like at night."""
    diseased: Sequence[AnySample] = [each for each in samples if isinstance(each, Sample) and each.diseases]
    seen = list(in_order(lambda each: _look_at(each, spec), at_random(diseased or samples, PICTURES)))
    learnt: dict[str, Any] = {
        "knows_grey": fmean(each.grey for each in seen) >= GREY_SHARE,
        "least_brightness": min(WELL_LIT, int(np.percentile([level for each in seen for level in each.levels], 5))),
    }
    if shares := [share for each in seen for share in each.lesion_shares]:
        # Half, since a model finds only a part of a small lesion.
        learnt["min_lesion_share"] = min(spec.min_lesion_share, float(f"{np.percentile(shares, 25) / 2:.1g}"))
    return spec.model_copy(update=learnt)


def _look_at(sample: AnySample, spec: ModelSpec) -> _Seen:
    size = sample.size.reduced(SIDE / max(sample.size))
    rgb = sample.read_photo(size)
    seen = _Seen(is_grey(resize(rgb, Size(64, 64))), [brightness(rgb)], [])
    if not isinstance(sample, Sample):
        return seen
    mask, instances = sample.read_labels(size)
    lesion = spec.classes.is_lesion(mask)
    if not (sample.body_known and instances.any()):
        return seen._replace(lesion_shares=[lesion.mean() / FILLED] * bool(lesion.any()))
    for number in np.unique(instances[instances > 0]):
        fish = instances == number
        seen.levels.append(brightness(rgb[crop_window(fish)]))
        if share := lesion[fish].mean():
            seen.lesion_shares.append(share)
    return seen
