"""TransUNet R50-ViT-B/16, and the paper's two-pass network on top of it (sections 3.3 and 3.4)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import BatchNormAct2d, StdConv2dSame, create_conv2d, resample_abs_pos_embed
from timm.models.resnetv2 import ResNetV2
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size
from edgefish.models.cfdr import CFDR
from edgefish.models.cgle import Block
from edgefish.models.confidence import Uncertainty
from edgefish.models.layers import convolution, frozen_statistics

PATCH = 16
SKIP_WIDTHS = (512, 256, 64, 0)


@dataclass(frozen=True)
class Dimensions:
    """The defaults are the paper's."""

    stages: tuple[int, int, int] = (3, 4, 9)
    batch_norm: bool = False  # a plain ResNet's normalisation, in place of standardised weights and GroupNorm
    width: int = 768
    depth: int = 12
    heads: int = 12
    hidden: int = 3072
    cgle_blocks: tuple[int, ...] = (4, 5, 6, 7, 8, 9)
    decoder: tuple[int, int, int, int, int] = (512, 256, 128, 64, 16)  # channels: the bridge's, then each stage's

    def __post_init__(self) -> None:
        if (
            min(*self.stages, *self.decoder, self.width, self.depth, self.heads, self.hidden) < 1
            or self.width % self.heads
        ):
            raise ValueError("sizes must be positive, and width a multiple of heads")
        if not self.cgle_blocks or not set(self.cgle_blocks) <= set(range(self.depth)):
            raise ValueError("cgle_blocks must be numbers from 0 to depth - 1")


class DecoderStage(nn.Module):
    def __init__(self, deeper: int, skip: int, width: int, cfdr: bool) -> None:
        super().__init__()
        self.fuse = nn.Sequential(convolution(deeper + skip, width, 3), convolution(width, width, 3))
        self.cfdr = CFDR(width, deeper) if cfdr else None

    def forward(self, deeper: Tensor, skip: Tensor | None, doubt: Tensor | None) -> Tensor:
        enlarged = F.interpolate(deeper, scale_factor=2.0, mode="bilinear")
        fused = self.fuse(enlarged if skip is None else torch.cat([enlarged, skip], 1))
        return fused if self.cfdr is None or doubt is None else self.cfdr(fused, deeper, doubt)


class TransUNet(nn.Module):
    has_maps = True
    pretrained_parts = ("resnet", "blocks", "positions")
    frozen_parts = ()

    def __init__(
        self, classes: ClassScheme, size: Size, cgle: bool, cfdr: bool, dimensions: Dimensions, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.classes, self.two_passes = classes, cgle or cfdr
        self.checkpointing = False
        width, channels = dimensions.width, dimensions.decoder
        self.resnet = hybrid_resnet(dimensions)
        self.embed = nn.Conv2d(1024, width, 1)
        self.positions = nn.Parameter(torch.zeros(1, size.height // PATCH, size.width // PATCH, width))
        self.dropout = nn.Dropout(dropout)
        self.blocks: Any = nn.ModuleList(
            Block(width, dimensions.heads, dimensions.hidden, cgle and index in dimensions.cgle_blocks, dropout)
            for index in range(dimensions.depth)
        )
        # Everything up to this block's attention is the same in both passes.
        self.fork = min(dimensions.cgle_blocks) if cgle else dimensions.depth - 1
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.bridge = convolution(width, channels[0], 3)
        self.decoder = nn.ModuleList(
            DecoderStage(*widths, cfdr) for widths in zip(channels[:-1], SKIP_WIDTHS, channels[1:], strict=True)
        )
        self.head = nn.Conv2d(channels[-1], len(classes.names), 3, padding=1)
        self.uncertainty = Uncertainty()

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, 3, H, W) in 0-255 -> (N, K, H, W) logits."""
        attended, skips = self.prefix(pictures)
        doubt = self.coarse_uncertainty(attended, skips) if self.two_passes else None
        return self.head(self.decode(attended, skips, doubt))  # step v

    def prefix(self, pictures: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        """The part that needs no confidence: tokens after the attention of block `fork`, and the decoder's skips."""
        stem = self.resnet.stem
        features = stem.norm(stem.conv(pictures / 127.5 - 1))
        skips = [features]
        features = stem.pool(features)
        for stage in self.resnet.stages:
            for unit in stage.blocks:
                features = self._recomputed(unit, features)
            skips.append(features)
        tokens = self.embed(skips.pop()).permute(0, 2, 3, 1)
        tokens = self.dropout(tokens + resized_positions(self.positions, tokens.shape[1:3]))
        for block in self.blocks[: self.fork]:
            tokens = self._recomputed(block, tokens, None)
        return self._recomputed(self.blocks[self.fork].attend, tokens), [*reversed(skips), None]

    def coarse_uncertainty(self, attended: Tensor, skips: list[Tensor | None]) -> Tensor:
        """Steps i to iv: the same weights without CGLE and CFDR. It leaves no trace in gradients or statistics."""
        with torch.no_grad(), frozen_statistics(self):
            doubt = self.uncertainty(self.head(self.decode(attended, skips, None)))
        if self.training:  # older PyTorch would reuse the weights that it cast here, which carry no gradient
            torch.clear_autocast_cache()
        return doubt

    def decode(self, attended: Tensor, skips: list[Tensor | None], doubt: Tensor | None) -> Tensor:
        tokens = self._recomputed(self.blocks[self.fork].finish, attended, doubt)
        for block in self.blocks[self.fork + 1 :]:
            tokens = self._recomputed(block, tokens, doubt)
        features = self.bridge(self.norm(tokens).permute(0, 3, 1, 2))
        for stage, skip in zip(self.decoder, skips, strict=True):
            features = stage(features, skip, doubt)
        return features

    def as_scores(self, logits: Tensor) -> dict[str, Tensor]:
        """The logits as core.backend.Scores, in such a way that its rules give the paper's argmax."""
        first = self.classes.first_disease
        disease = logits[:, first:]
        lesion = disease.amax(1, keepdim=True) - logits[:, :first].amax(1, keepdim=True)
        body = logits[:, 1:].amax(1, keepdim=True) - logits[:, :1]
        return {"maps": torch.cat([lesion, body, torch.full_like(body, -10.0)], 1), "disease": disease}

    def _recomputed(self, part: Callable[..., Tensor], *inputs: Tensor | None) -> Tensor:
        """With checkpointing, the part's activations are worked out again in the backward pass, not stored."""
        if self.checkpointing and self.training and torch.is_grad_enabled():
            return checkpoint(part, *inputs, use_reentrant=False)
        return part(*inputs)


def hybrid_resnet(dimensions: Dimensions) -> Any:
    """By default the ResNet of timm's vit_base_r50_s16."""
    plain = {"conv_layer": create_conv2d, "norm_layer": BatchNormAct2d}
    standardised = {"conv_layer": partial(StdConv2dSame, eps=1e-8), "stem_type": "same"}
    layers: Any = plain if dimensions.batch_norm else standardised
    return ResNetV2(list(dimensions.stages), num_classes=0, global_pool="", preact=False, **layers)


def resized_positions(positions: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(1, h, w, C) learned positions on another grid, resampled as timm does."""
    if positions.shape[1:3] == grid:
        return positions
    flat = resample_abs_pos_embed(positions.flatten(1, 2), list(grid), list(positions.shape[1:3]), num_prefix_tokens=0)
    return flat.unflatten(1, tuple(grid))
