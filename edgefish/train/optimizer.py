"""Optimisers and learning-rate schedules."""

import math
from collections import defaultdict

import torch
from torch import nn

from edgefish.models.pretrained import RANDOM
from edgefish.train.config import TrainConfig
from edgefish.train.objective import Objective

WARMUP_SHARE = 0.05
BETAS, LATE_BETAS = (0.9, 0.999), (0.8, 0.999)  # a gradient that comes a step late acts as more momentum


def make_optimizer(module: Objective, config: TrainConfig, late: bool = False) -> torch.optim.Optimizer:
    """Each group's "rate" is its multiple of the schedule's learning rate."""
    if config.weights != RANDOM:
        for name, parameter in module.network.named_parameters():
            parameter.requires_grad_(not name.startswith(module.network.frozen_parts))
    parameters, decay, betas = list(module.parameters()), config.weight_decay, LATE_BETAS if late else BETAS
    if config.optimizer == "sgd":
        # Not fused: that fails on a parameter whose first gradient comes late, as LPFA's does after its warm-up.
        return torch.optim.SGD(parameters, config.learning_rate, momentum=0.9, weight_decay=decay)
    if config.optimizer == "adam":
        return torch.optim.Adam(parameters, config.learning_rate, betas, weight_decay=decay, fused=True)
    # At the full rate, a run moves pretrained filters by as much as their own size, and their features are lost.
    pretrained = tuple(f"network.{part}" for part in module.network.pretrained_parts if config.weights != RANDOM)
    sorted_by_kind: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in module.named_parameters():
        is_filter = parameter.ndim > 1
        gentle = is_filter and name.startswith(pretrained) and ".cgle." not in name
        sorted_by_kind[config.backbone_rate if gentle else 1.0, decay * is_filter].append(parameter)
    groups = [{"params": group, "rate": rate, "weight_decay": decay} for (rate, decay), group in sorted_by_kind.items()]
    return torch.optim.AdamW(groups, config.learning_rate, betas, weight_decay=decay, fused=True)


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    peak, floor, done = config.learning_rate, min(config.min_learning_rate, config.learning_rate), step / steps
    if config.schedule == "constant":
        return peak
    if config.schedule == "polynomial":
        return max(floor, peak * (1 - done) ** 0.9)
    warmup = min(1.0, (step + 1) / (WARMUP_SHARE * steps))
    return warmup * (floor + (peak - floor) * (1 + math.cos(math.pi * done)) / 2)
