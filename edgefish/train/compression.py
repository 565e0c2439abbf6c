"""Structured pruning and low-rank factorisation of the paper's network, to a budget of FLOPs.

Every layer offers a range of sizes, each with its FLOPs and its estimated harm to the prediction. One price for a
FLOP, the lowest that meets the budget, then settles them all.
"""

import copy
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from timm.layers import Attention
from torch import Tensor, nn

from edgefish.core.errors import InputError
from edgefish.models.layers import fold_standardisation
from edgefish.models.slimming import slim
from edgefish.train.networks import Network
from edgefish.train.sensitivity import Channels, channel_statistics, layer_flops, shrinkable

STEP = 8  # ranks and widths come in multiples that INT8 kernels suit


class Pruning:
    """Of an attention's heads, or an MLP's hidden units. What is dropped leaves its mean behind, in the bias."""

    def __init__(self, layer: Any, channels: Channels, flops: int) -> None:
        self.attends = attends = isinstance(layer, Attention)
        self.first, self.last = (layer.qkv, layer.proj) if attends else (layer.fc1, layer.fc2)
        self.unit, self.mean = layer.head_dim if attends else 1, channels.mean.float()
        harm, self.order = (channels.spread * channels.fisher).view(-1, self.unit).sum(1).sort(descending=True)
        self.sizes = np.array([*range(0, len(harm), 1 if attends else STEP), len(harm)])
        self.flops, self.harm = flops * self.sizes / len(harm), _rest(harm, self.sizes)

    def fill(self, smaller: Any, size: int) -> None:
        kept = (self.order[:size, None] * self.unit + torch.arange(self.unit, device=self.order.device)).flatten()
        bias = self.last.bias + self.last.weight @ self.mean.index_fill(0, kept, 0)
        if size == 0:
            smaller.bias.copy_(bias)
            return
        first, last = (smaller.qkv, smaller.proj) if self.attends else (smaller.fc1, smaller.fc2)
        rows = torch.cat([kept + part * len(self.mean) for part in range(3 if self.attends else 1)])
        first.load_state_dict({"weight": self.first.weight[rows], "bias": self.first.bias[rows]})
        last.load_state_dict({"weight": self.last.weight[:, kept], "bias": bias})


class Factoring:
    """Of a convolution, by the principal components of its output, with each channel scaled by how much it matters."""

    def __init__(self, layer: nn.Conv2d, channels: Channels, flops: int) -> None:
        self.layer, self.mean = fold_standardisation(copy.deepcopy(layer)), channels.mean.float()
        scale = channels.fisher.double().sqrt()
        scale = scale.clamp(1e-3 * float(scale.max()) + 1e-30)
        harm, directions = (part.flip(-1) for part in torch.linalg.eigh(channels.spread * scale.outer(scale)))
        scale /= scale.mean()
        self.down, self.up = (directions * scale[:, None]).T.float(), (directions / scale[:, None]).float()
        outputs, inputs = layer.weight.flatten(1).shape
        ranks = np.arange(STEP, inputs * outputs / (inputs + outputs), STEP, dtype=int)  # any higher saves nothing
        self.sizes = np.append(ranks, outputs)
        self.flops = flops * np.append(ranks * (inputs + outputs) / (inputs * outputs), 1)
        self.harm = _rest(harm.clamp(0), self.sizes)

    def fill(self, smaller: Any, size: int) -> None:
        down, up = self.down[:size], self.up[:, :size]
        unbiased = self.mean if self.layer.bias is None else self.mean - self.layer.bias
        smaller[0].weight.copy_(torch.tensordot(down, self.layer.weight, 1))
        smaller[1].load_state_dict({"weight": up[..., None, None], "bias": self.mean - up @ (down @ unbiased)})


def compress(network: Network, pictures: Sequence[np.ndarray], fraction: float) -> dict[str, int]:
    """Shrink `network` in place to at most `fraction` of its FLOPs on `pictures`. Returns its Slimming."""
    flops, statistics = layer_flops(network, pictures[0]), channel_statistics(network, pictures)
    with torch.no_grad():
        offers = {
            name: (Factoring if isinstance(layer, nn.Conv2d) else Pruning)(layer, statistics[name], flops[name])
            for name, layer in shrinkable(network).items()
        }
        choices = _within_budget(offers, flops, fraction)
        slimming = {name: int(offers[name].sizes[i]) for name, i in choices.items() if i < len(offers[name].sizes) - 1}
        slim(network, slimming)
        network.to(network.positions.device)
        for name, size in slimming.items():
            offers[name].fill(network.get_submodule(name), size)
    return slimming


def _within_budget(offers: dict[str, Any], flops: dict[str, int], fraction: float) -> dict[str, int]:
    """The place in each layer's `sizes`."""

    def choices(price: float) -> dict[str, int]:
        return {name: int((offer.harm + price * offer.flops).argmin()) for name, offer in offers.items()}

    def share(price: float) -> float:
        left = flops | {name: offers[name].flops[place] for name, place in choices(price).items()}
        return sum(left.values()) / sum(flops.values())

    prices = np.logspace(-25, 10, 7000).tolist()  # of a FLOP, in harm
    if (least := share(prices[-1])) > fraction:
        raise InputError(f"This network cannot go below {least:.3f} of its FLOPs. Raise --flops, or use --model edge.")
    return choices(prices[bisect_left(prices, True, key=lambda price: share(price) <= fraction)])


def _rest(harm: Tensor, sizes: np.ndarray) -> np.ndarray:
    """For each size, the sum of what comes after that many."""
    return np.append(harm.flip(0).cumsum(0).flip(0).cpu().numpy(), 0)[sizes]
