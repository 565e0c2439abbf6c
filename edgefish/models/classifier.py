"""The classifier paper's network, and a pretrained one for the same job."""

from itertools import pairwise

from torch import Tensor, nn

from edgefish.core.geometry import Size
from edgefish.models.depthwise import speed_up_depthwise
from edgefish.models.edge import BACKBONE, normalised
from edgefish.models.pretrained import timm_network

CNN_FILTERS = (64, 64, 64, 64, 256, 512)  # the paper says "the first few" have 64, then come 256 and 512


class Classifier(nn.Module):
    """forward: (N, 3, H, W) in 0-255 -> (N, classes) logits."""

    has_maps = False
    pretrained_parts: tuple[str, ...] = ()
    frozen_parts = ()

    def as_scores(self, logits: Tensor) -> dict[str, Tensor]:
        return {"disease": logits[:, :, None, None]}


class PaperCNN(Classifier):
    """Six stages of 3x3 convolution, ReLU and 2x2 max-pooling, then dense layers of 64 and of the classes."""

    def __init__(self, classes: int, size: Size) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(
                # Pooling before the ReLU gives the same result for a quarter of the work.
                nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU())
                for inputs, outputs in pairwise((3, *CNN_FILTERS))
            )
        )
        flat = CNN_FILTERS[-1] * (size.width // 64) * (size.height // 64)
        self.dense = nn.Sequential(nn.Flatten(), nn.Linear(flat, 64), nn.ReLU(), nn.Linear(64, classes))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):  # the paper names no start; this is Keras's
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.dense(self.features(pictures / 255))


class PretrainedClassifier(Classifier):
    pretrained_parts = ("backbone.conv", "backbone.blocks")

    def __init__(self, classes: int, weights: str) -> None:
        super().__init__()
        self.backbone = timm_network(BACKBONE, weights, num_classes=classes, drop_rate=0.2)
        nn.init.zeros_(self.backbone.get_parameter("classifier.weight"))  # a loud random head would wreck the features
        speed_up_depthwise(self)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.backbone(normalised(pictures))
