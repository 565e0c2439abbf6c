"""Eq. 19: everything that one training step differentiates."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from edgefish.core.classes import ClassScheme
from edgefish.train.batches import Batch
from edgefish.train.config import TrainConfig
from edgefish.train.distillation import Teacher
from edgefish.train.losses import edge_loss, paper_loss
from edgefish.train.lpfa import LPFA
from edgefish.train.networks import Network

Figures = dict[str, Tensor | float]  # of one pass, for the log


class Objective(nn.Module):
    def __init__(
        self, network: Network, config: TrainConfig, classes: ClassScheme, teacher: Teacher | None = None
    ) -> None:
        super().__init__()
        self.network, self.kind, self.classes = network, config.network, classes
        self.teacher, self.taught = teacher, config.teacher_share
        self.lpfa = LPFA(classes, config.lpfa_probability, config.lpfa_warmup) if config.lpfa else None

    def forward(self, batch: Batch, epoch: int) -> dict[str, Tensor]:
        """The "loss", and other figures to log."""
        pictures, logs = batch.pictures.permute(0, 3, 1, 2).float(), {}
        if self.lpfa is not None:
            pictures, weight = self.lpfa(pictures, batch.mask, epoch)
            logs = {} if weight is None else {"lpfa_weight": weight}
        output = self.network(pictures)
        if self.kind in ("edge", "transunet"):
            loss = (edge_loss if self.kind == "edge" else paper_loss)(output, batch, self.classes)
        else:
            loss = F.cross_entropy(output, batch.label, label_smoothing=0.1 * (self.kind == "classifier"))
            logs["accuracy"] = (output.argmax(1) == batch.label).float().mean()
        if self.teacher and (count := math.ceil(self.taught * len(pictures))):
            scores = {name: tensor[:count] for name, tensor in self.network.as_scores(output).items()}
            logs["teacher_loss"] = self.teacher.loss(pictures[:count], scores, batch.mask[:count])
            loss = loss + logs["teacher_loss"]
        return {"loss": loss, **logs}
