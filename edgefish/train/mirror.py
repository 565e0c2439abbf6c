"""A copy of the objective for a lane to work on, while the original is updated."""

import copy

import torch
from torch import Tensor

from edgefish.train.lanes import norms
from edgefish.train.objective import Objective


class Mirror:
    def __init__(self, original: Objective) -> None:
        self.objective = copy.deepcopy(original, {id(original.teacher): original.teacher})
        for layer in norms(self.objective):
            layer.momentum = 1.0  # its statistics are then those of its last batch
        self._weights, self._original_weights = (list[Tensor](each.parameters()) for each in (self.objective, original))
        self._statistics, self._original_statistics = _statistics(self.objective), _statistics(original)
        self._momenta = [layer.momentum or 0.0 for layer in norms(original) for _ in range(2)]

    @torch.no_grad()
    def take_weights(self) -> None:
        torch._foreach_copy_(self._weights, self._original_weights)

    def hand_over(self) -> None:
        """Gives the original the gradients and statistics that it would have had from the batch."""
        for own, original in zip(self._weights, self._original_weights, strict=True):
            original.grad = own.grad
        torch._foreach_lerp_(self._original_statistics, self._statistics, self._momenta)


def exchanged(objective: Objective) -> list[Tensor]:
    """What a mirror takes and hands over. Gradients are made here, so that they can be given a lasting place."""
    weights = list(objective.parameters())
    gradients = []
    for weight in weights:
        if weight.requires_grad:
            weight.grad = torch.zeros_like(weight)
            gradients.append(weight.grad)
    return [*weights, *gradients, *_statistics(objective)]


def _statistics(objective: Objective) -> list[Tensor]:
    return [layer.get_buffer(name) for layer in norms(objective) for name in ("running_mean", "running_var")]
