"""Patterns in which a network sees each of its classes, painted from its weights alone."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edgefish.core.backend import BODY, LESION
from edgefish.core.geometry import Size
from edgefish.core.spec import ModelSpec
from edgefish.train.backend import Deployed
from edgefish.train.networks import Network

MOST_PATTERNS = 8
FEWEST_LESIONS, LESION_WIDTH = 3, 80  # in one pattern, and the pixels that each further one needs
LARGEST_SIDE = 512  # of a segmenter's. Repeated to fill a larger input, they are quicker to paint but less firm
MOST_STEPS, RATE, BETAS = 40, 0.2, (0.5, 0.9)  # Adam's usual memory is too long for so few steps
MARGIN, FIRM_SHARE = 2.0, 0.7  # logits, and of each region. Pushed further, they would hide faults that photos show
GRAINS = 2, 8, 32  # in pixels. With these and the noise, what is painted survives rounding to INT8
NOISE = 8.0


def paint_patterns(network: Network, spec: ModelSpec, size: Size) -> np.ndarray:
    """uint8 (N, H, W, 3)."""
    tile, each = size, 1
    if spec.task == "segment":
        tile = Size(*(min(side, LARGEST_SIDE) for side in size))
        each = max(FEWEST_LESIONS, tile.width // LESION_WIDTH)
    diseases = range(len(spec.as_trained().classes.diseases))
    groups = [diseases[start : start + each] for start in range(0, max(len(diseases), 1), each)]
    tiles = np.stack([_painted(Deployed(network), spec, tile, group) for group in groups[:MOST_PATTERNS]])
    return np.pad(tiles, ((0, 0), (0, size.height - tile.height), (0, size.width - tile.width), (0, 0)), "wrap")


def _painted(network: Deployed, spec: ModelSpec, size: Size, diseases: Sequence[int]) -> np.ndarray:
    """By gradient descent from plain grey."""
    layers = [torch.zeros(1, 3, size.height // grain, size.width // grain, requires_grad=True) for grain in GRAINS]
    optimizer, random = torch.optim.Adam(layers, RATE, BETAS), torch.Generator().manual_seed(0)
    for _ in range(MOST_STEPS):
        levels = torch.stack([F.interpolate(layer, size[::-1], mode="bilinear") for layer in layers]).sum(0)
        picture = 255 * levels.sigmoid().permute(0, 2, 3, 1)
        leads = _leads(network(picture + NOISE * torch.randn(picture.shape, generator=random)), spec, diseases)
        if all((lead > MARGIN).float().mean() >= FIRM_SHARE for lead in leads):
            break
        optimizer.zero_grad()
        torch.stack([F.softplus(MARGIN - lead, 2).mean() for lead in leads]).sum().backward(inputs=layers)
        optimizer.step()
    return picture[0].detach().round().byte().numpy()


def _leads(scores: dict[str, Tensor], spec: ModelSpec, diseases: Sequence[int]) -> list[Tensor]:
    """For each region, how firmly its cells get the verdict that it should have."""
    named, leads = scores["disease"][0], list[Tensor]()
    for disease, spot in zip(diseases, _spots(named, len(diseases)), strict=True):
        if len(named) > 1:
            leads.append((named[disease] - named[torch.arange(len(named)) != disease].logsumexp(0))[spot])
    if spec.task == "segment":
        lesion, body = scores["maps"][0, LESION] - spec.lesion_logit, scores["maps"][0, BODY]
        spots, fish = _spots(lesion, len(diseases)), _middle(body.shape[0], 0.8)[:, None]
        sound, water = fish & ~spots.any(0), ~fish.expand_as(body)
        leads += [*(lesion[spot] for spot in spots), -lesion[sound | water]] if diseases else []
        leads += [body[sound], -body[water]] if spec.classes.body else []
    return leads


def _spots(scores: Tensor, count: int) -> Tensor:
    """(count, h, w) masks of a row of lesions, on the grid of `scores`. Each has a cell at least."""
    height, width = scores.shape[-2:]
    places = torch.arange(count)[:, None, None]
    return _middle(height, 0.3)[:, None] & ((torch.arange(width) + 0.5) * count // width == places)


def _middle(length: int, share: float) -> Tensor:
    return (torch.arange(length) + 0.5 - length / 2).abs() <= max(share * length / 2, 0.5)
