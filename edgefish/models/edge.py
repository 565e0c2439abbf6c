"""The compact form of the paper's network: one pass, in which a cheap coarse head stands in for the first."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from edgefish.core.backend import LESION
from edgefish.models.cfdr import CFDR
from edgefish.models.cgle import Block
from edgefish.models.confidence import Uncertainty
from edgefish.models.depthwise import speed_up_depthwise
from edgefish.models.layers import convolution, unfuse_attention
from edgefish.models.narrowing import narrow
from edgefish.models.pretrained import timm_network

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"  # plain ReLU convolutions, which lose little to INT8
# One mean and deviation for all channels, so that an INT8 graph can read the picture's bytes as they are.
PIXEL_MEAN, PIXEL_DEVIATION = 114, 58.0
UNITS, SHORT_UNITS = (2, 2, 6, 4), (2, 2, 3, 2)  # of each of the backbone's stages
# All 32 would take a fifth of the network's time. These explain the rest best on colour photos of fish. A run does not
# choose its own, or one on grey photos would leave the frozen stem colour-blind for every model that builds on it.
STEM_CHANNELS = 1, 4, 10, 12, 13, 14, 15, 16, 17, 18, 22, 24, 25, 26, 27, 28


def normalised(pictures: Tensor) -> Tensor:
    return (pictures - PIXEL_MEAN).div_(PIXEL_DEVIATION)


class EdgeOutput(NamedTuple):
    maps: Tensor  # (N, 3, H/4, W/4), as in core.backend.Scores
    disease: Tensor  # (N, diseases, H/16, W/16)
    coarse: Tensor  # (N, 3, H/16, W/16): background, sound body, lesion


class DecoderStage(nn.Module):
    def __init__(self, skip: int, deeper: int, width: int, cfdr: bool) -> None:
        super().__init__()
        self.lateral = convolution(skip, width, relu=False)
        self.reduce = convolution(deeper, width, relu=False)
        self.fuse = convolution(width, width, 3)
        self.cfdr = CFDR(width, width) if cfdr else None

    def forward(self, skip: Tensor, deeper: Tensor, doubt: Tensor) -> Tensor:
        # Nearest-neighbour enlarging is a copy in INT8; the 3x3 after it does the smoothing.
        semantic = F.interpolate(self.reduce(deeper), scale_factor=2.0)
        fused = self.fuse(F.relu(self.lateral(skip) + semantic))
        return fused if self.cfdr is None else self.cfdr(fused, semantic, doubt)


class LesionFirst(nn.Module):
    """What the compact networks share. forward: (N, 3, H, W) in 0-255 -> EdgeOutput."""

    has_maps = True
    pretrained_parts: tuple[str, ...] = ("stem", "stages")
    frozen_parts: tuple[str, ...] = ("stem",)  # edge and colour filters: the dearest to train, with least to gain

    def add_heads(self, semantic: int, naming: int, fine: int, diseases: int) -> None:
        """The arguments are the widths of the features that the coarse head, the diseases and the maps read."""
        self.coarse = nn.Sequential(convolution(semantic, 32), nn.Conv2d(32, 3, 1))
        self.uncertainty = Uncertainty()
        self.head = nn.Conv2d(fine, 3, 1)
        self.disease = nn.Conv2d(naming, max(diseases, 1), 1)
        self.get_parameter("head.bias").data[LESION] = -3.0  # lesions are rare
        self.get_parameter("coarse.1.bias").data[2] = -3.0

    def as_scores(self, output: EdgeOutput) -> dict[str, Tensor]:
        return {"maps": output.maps, "disease": output.disease}


class Edge(LesionFirst):
    def __init__(
        self,
        diseases: int,
        weights: str,
        cgle: bool = True,
        cfdr: bool = True,
        short: bool = False,
        examples: Tensor | None = None,
    ) -> None:
        """`short` keeps still fewer units of the two deep stages, and has a transformer block only for CGLE.

        Pretrained weights need `examples`, pictures as for `forward`, to make up for the stem's lost channels.
        """
        super().__init__()
        backbone = timm_network(BACKBONE, weights)
        self.stem, reader = nn.Sequential(backbone.conv_stem, backbone.bn1), backbone.blocks[0][0]
        narrow(self.stem, reader.conv, reader.bn1, STEM_CHANNELS, None if examples is None else normalised(examples))
        # Strides 4 to 32. The wide last 1x1 serves classification.
        self.stages = nn.ModuleList(
            stage[:units] for stage, units in zip(backbone.blocks, SHORT_UNITS if short else UNITS, strict=False)
        )
        self.embed = convolution(128, 128, relu=False)  # raw, the backbone's loud channels would drown the block
        self.blocks = nn.ModuleList([Block(128, 2, 256, cgle)] if cgle or not short else [])
        self.decoder = nn.ModuleList(
            [DecoderStage(96, 128, 64, cfdr), DecoderStage(64, 64, 32, cfdr), DecoderStage(32, 32, 16, cfdr=False)]
        )
        self.add_heads(96, 64, 16, diseases)
        for name, parameter in self.blocks.named_parameters():
            if name.endswith(("attn.proj.weight", "mlp.fc2.weight")):
                nn.init.zeros_(parameter)  # the pretrained features pass through at first
        speed_up_depthwise(self)
        unfuse_attention(self)  # on so few tokens, the fused kernel's gradient is the slower

    def forward(self, pictures: Tensor) -> EdgeOutput:
        features = self.stem(normalised(pictures))
        skips = [features := stage(features) for stage in self.stages]
        coarse = self.coarse(skips[2])
        doubt = self.uncertainty(coarse)
        features = self.embed(skips.pop())
        for block in self.blocks:
            features = block(features.permute(0, 2, 3, 1), doubt).permute(0, 3, 1, 2)
        decoded = [features := stage(skips.pop(), features, doubt) for stage in self.decoder]
        return EdgeOutput(self.head(decoded[-1]), self.disease(decoded[0]), coarse)
