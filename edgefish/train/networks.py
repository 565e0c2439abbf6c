"""From settings to a network, and to the sizes that it will work at."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.parallel import in_order
from edgefish.core.spec import ModelSpec
from edgefish.core.subsets import evenly_spaced
from edgefish.data.cache import AnySample
from edgefish.models.classifier import PaperCNN, PretrainedClassifier
from edgefish.models.edge import Edge
from edgefish.models.edge_dino import EdgeDino
from edgefish.models.pretrained import RANDOM
from edgefish.models.slimming import slim
from edgefish.models.transunet import Dimensions, TransUNet
from edgefish.models.transunet_weights import PARTS, load_encoder
from edgefish.train.config import TrainConfig

SIZE_STEP = {"edge": 32, "transunet": 16, "cnn": 64, "classifier": 32}
SMALLEST_SIDE, LARGEST_SIDE = 64, 2048
AUTO_AREA = (224 * 224, 512 * 256)
EXAMPLES, EXAMPLE_SIZE = 32, Size(192, 192)

# A torch module that also has `as_scores(output)`, which gives the named outputs of core.backend.Scores.
Network = Any


def build_network(
    config: TrainConfig, spec: ModelSpec, weights: str = RANDOM, samples: Sequence[AnySample] = ()
) -> Network:
    """Pretrained weights are fitted to the `samples`."""
    diseases = len(spec.classes.diseases)
    network: Network
    if config.network == "edge" and config.backbone == "dinov2":
        network = EdgeDino(diseases, weights, spec.photo_size, config.cfdr)
    elif config.network == "edge":
        examples = None if weights == RANDOM else _examples(samples)
        network = Edge(diseases, weights, config.cgle, config.cfdr, config.backbone == "mobilenet-short", examples)
    elif config.network == "cnn":
        network = PaperCNN(diseases, spec.photo_size)
    elif config.network == "classifier":
        network = PretrainedClassifier(diseases, weights)
    else:
        if weights != RANDOM and config.dimensions != Dimensions(batch_norm=weights == PARTS):
            raise InputError("Pretrained weights exist only for the paper's dimensions. Add --weights none.")
        network = TransUNet(spec.classes, spec.photo_size, config.cgle, config.cfdr, config.dimensions, config.dropout)
        network.checkpointing = config.checkpointing
        load_encoder(network, weights)
        slim(network, config.slimming)
    return network.to(memory_format=torch.channels_last)


def _examples(samples: Sequence[AnySample]) -> torch.Tensor:
    chosen = evenly_spaced(samples, EXAMPLES)
    photos = in_order(lambda sample: sample.read_photo(EXAMPLE_SIZE), chosen)
    return torch.from_numpy(np.stack(list(photos))).permute(0, 3, 1, 2).float()


def check_size(size: Size, config: TrainConfig, trained: ModelSpec | None = None) -> Size:
    if trained and config.network == "cnn" and size != trained.photo_size:
        raise InputError(f"The dense layers of 'cnn' take only the size that it was trained at, {trained.photo_size}.")
    step = SIZE_STEP[config.network]
    nearest = Size(*(min(max(side, SMALLEST_SIDE), LARGEST_SIDE) for side in size)).rounded(step)
    if size != nearest:
        raise InputError(
            f"'{config.model}' cannot take {size}: each side must be a multiple of {step} from {SMALLEST_SIDE} "
            f"to {LARGEST_SIDE}. The nearest size that works is {nearest}."
        )
    return size


def make_spec(config: TrainConfig, classes: ClassScheme, photo_sizes: Sequence[Size] = ()) -> ModelSpec:
    size = check_size(config.size or typical_size(photo_sizes), config)
    return ModelSpec(
        variant=config.model,
        task=config.task,
        classes=classes,
        photo_size=size,
        frame_size=check_size(config.frame_size or size, config),
        disease_per_lesion=config.network == "edge",
    )


def typical_size(sizes: Sequence[Size]) -> Size:
    """The photos' usual proportions, at their own resolution or as much of it as trains quickly."""
    if not sizes:
        return Size(224, 224)
    aspect = float(np.clip(np.median([size.width / size.height for size in sizes]), 1 / 3, 3))
    area = float(np.clip(np.median([size.area for size in sizes]), *AUTO_AREA))
    return Size(round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))).rounded(32)
