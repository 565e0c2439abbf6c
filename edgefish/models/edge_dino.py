"""The most accurate compact network, and a teacher for the others: DINOv2 says what, and MobileNet's start where."""

import torch
from torch import Tensor, nn

from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.models.edge import BACKBONE, DecoderStage, EdgeOutput, LesionFirst, normalised
from edgefish.models.layers import convolution
from edgefish.models.pretrained import RANDOM, timm_network
from edgefish.models.transunet import PATCH, resized_positions

DINO = "vit_small_patch14_dinov2.lvd142m"
WIDTH, DEPTH = 384, 12


class EdgeDino(LesionFirst):
    pretrained_parts = ("stem", "stages", "patches", "positions", "blocks")
    frozen_parts = ("stem", "patches", "positions", "class_token", *(f"blocks.{index}." for index in range(DEPTH // 2)))

    def __init__(self, diseases: int, weights: str, size: Size, cfdr: bool = True) -> None:
        super().__init__()
        if weights not in ("hub", RANDOM):
            raise InputError("edge-dino has two pretrained parts, so one file cannot serve. Use --weights hub or none.")
        backbone = timm_network(BACKBONE, weights)
        self.stem = nn.Sequential(backbone.conv_stem, backbone.bn1)
        self.stages = nn.ModuleList(backbone.blocks[:2])
        dino = timm_network(DINO, weights, patch_size=PATCH, img_size=size[::-1])  # timm resamples both to fit
        self.patches, self.blocks, self.norm = dino.patch_embed.proj, dino.blocks, dino.norm
        self.positions = nn.Parameter(dino.pos_embed.data[:, 1:].unflatten(1, dino.patch_embed.grid_size))
        self.class_token = nn.Parameter(dino.cls_token.data + dino.pos_embed.data[:, :1])  # the features need it
        self.embed = convolution(WIDTH, 128, 3)
        self.decoder = nn.ModuleList([DecoderStage(64, 128, 64, cfdr), DecoderStage(32, 64, 32, cfdr=False)])
        self.add_heads(128, 128, 32, diseases)

    def forward(self, pictures: Tensor) -> EdgeOutput:
        pixels = normalised(pictures)
        features = self.stem(pixels)
        skips = [features := stage(features) for stage in self.stages]
        tokens = self.patches(pixels).permute(0, 2, 3, 1)
        tokens = tokens + resized_positions(self.positions, tokens.shape[1:3])
        sequence = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens.flatten(1, 2)], 1)
        tokens = self.blocks(sequence)[:, 1:].reshape(tokens.shape)
        features = semantic = self.embed(self.norm(tokens).permute(0, 3, 1, 2))
        coarse = self.coarse(semantic)
        doubt = self.uncertainty(coarse)
        for stage in self.decoder:
            features = stage(skips.pop(), features, doubt)
        return EdgeOutput(self.head(features), self.disease(semantic), coarse)
