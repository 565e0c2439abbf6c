"""Fewer channels in a pretrained stem. They all filter the same few pixels, so half can be told from the others."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RIDGE = 1e-3  # of the mean variance: for what the examples do not show, the kept channels' weights stay as they were


@torch.no_grad()
def narrow(
    stem: nn.Sequential, reader: nn.Conv2d, norm: nn.BatchNorm2d, kept: Sequence[int], examples: Tensor | None
) -> None:
    """Keep some channels of a convolution and its BatchNorm, and refit their only `reader`, which `norm` follows.

    Without `examples` of the stem's input, only the shapes are of use.
    """
    channels = torch.tensor(kept)
    if examples is not None:
        _refit(reader, norm, channels, stem.eval()(examples))
    reader.weight = nn.Parameter(reader.weight[:, channels])
    for tensor in (*stem.train().parameters(), *stem.buffers()):
        tensor.data = tensor[channels] if tensor.ndim else tensor
    reader.in_channels = stem[0].out_channels = stem[1].num_features = len(kept)  # type: ignore[assignment]


def _refit(reader: nn.Conv2d, norm: nn.BatchNorm2d, channels: Tensor, features: Tensor) -> None:
    """By least squares, so that the reader's output changes as little as it can."""
    assert norm.running_mean is not None
    # No padding: from grey photos, the fit would learn to find the picture's rim by a channel that sees colour.
    patches = F.unfold(features, reader.kernel_size, stride=reader.stride).transpose(0, 1).flatten(1)
    covariance, weight = patches.cov().double(), reader.weight.flatten(1).double()
    covariance += (RIDGE * covariance.diag().mean() + 1e-9) * torch.eye(len(patches))
    taps = torch.arange(len(patches)).view(reader.in_channels, -1)[channels].flatten()
    fitted = torch.zeros_like(weight)
    fitted[:, taps] = torch.linalg.solve(covariance[taps][:, taps], covariance[taps] @ weight.T).T
    norm.running_mean += (fitted - weight).float() @ patches.mean(1)
    reader.weight.copy_(fitted.view_as(reader.weight))
