"""Small parts that several networks use."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch.nn.functional as F
from timm.layers import Attention, Conv2dSame, StdConv2dSame
from torch import nn


def convolution(inputs: int, outputs: int, kernel: int = 1, relu: bool = True) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), *[nn.ReLU(inplace=True)] * relu)


def fold_standardisation(layer: nn.Conv2d) -> nn.Conv2d:
    """Turn a convolution that standardises its weights on each call into a plain one, in place."""
    if isinstance(layer, StdConv2dSame):
        filters = layer.weight.data.flatten(1)
        layer.weight.data = F.layer_norm(filters, filters.shape[1:], eps=layer.eps).reshape_as(layer.weight)
        layer.__class__ = Conv2dSame if layer.same_pad else nn.Conv2d  # type: ignore[assignment]
    return layer


def unfuse_attention(network: nn.Module) -> None:
    """Attention as plain matrix products."""
    for layer in network.modules():
        if isinstance(layer, Attention):
            layer.fused_attn = False  # type: ignore[misc]


@contextmanager
def frozen_statistics(network: nn.Module) -> Iterator[None]:
    """Inside the block, dropout is off, and BatchNorm uses the batch's statistics without remembering them."""
    switches = {nn.Dropout: "training", nn.BatchNorm2d: "track_running_stats"}
    active = [
        (layer, switches[type(layer)]) for layer in network.modules() if layer.training and type(layer) in switches
    ]
    for layer, switch in active:
        setattr(layer, switch, False)
    try:
        yield
    finally:
        for layer, switch in active:
            setattr(layer, switch, True)
