"""Quicker gradients for depthwise convolutions on the CPU.

For large or strided kernels, PyTorch's own take half of a compact network's training step. Both gradients can be
written as depthwise forward convolutions, which are fast at any size.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Pair = tuple[int, int]


def _convolved(features: Tensor, weight: Tensor, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    if dilation != (1, 1):  # with only AVX2, oneDNN takes twenty times as long if it must pad the rows so far itself
        features, padding = F.pad(features, (padding[1],) * 2), (padding[0], 0)
    return F.conv2d(features, weight, None, stride, padding, dilation, len(weight))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, layer: nn.Conv2d) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.geometry = layer.stride, layer.padding, layer.dilation
        return _convolved(features, weight, *ctx.geometry)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        stride, padding, dilation = ctx.geometry
        count, channels = features.shape[:2]
        spread = gradient
        if stride != (1, 1):
            spread = torch.zeros_like(features)
            spread[..., :: stride[0], :: stride[1]] = gradient
        of_features = _convolved(spread, weight.flip(2, 3), (1, 1), padding, dilation)
        planes = features.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)  # (1, N*C, H, W), channels last
        kernels = gradient.flatten(0, 1)[:, None]
        taps = F.conv2d(planes, kernels, None, dilation, padding, stride, count * channels)
        taps = taps[0, :, : weight.shape[2], : weight.shape[3]].unflatten(0, (count, channels, 1))
        return of_features, taps.sum(0), None


class DepthwiseConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and features.device.type == "cpu"):
            return super().forward(features)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype
        result = _Depthwise.apply(features.to(dtype), self.weight.to(dtype), self)
        return result if self.bias is None else result + self.bias.to(dtype)[:, None, None]


def speed_up_depthwise(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups == layer.in_channels == layer.out_channels > 1:
            kernel = layer.kernel_size[0]
            same_padding = layer.padding == (layer.dilation[0] * (kernel // 2),) * 2
            if same_padding and (kernel > 3 or layer.stride[0] > 1):
                layer.__class__ = DepthwiseConv2d
