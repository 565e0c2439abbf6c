"""Training under INT8's errors: noise on the backbone's weights by default, and the rounding itself with --qat."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from edgefish.train.config import TrainConfig
from edgefish.train.networks import Network

WEIGHT_STEPS = 64  # on each side of zero: the CPU graph's 7 bits, which are coarser than TensorRT's
ACTIVATION_STEPS = 255


class Disturbance:
    def __init__(self, network: Network, config: TrainConfig) -> None:
        self._config = config
        self._weights: list[Tensor] = []
        self._rounding_layers: list[nn.Module] = []
        if config.qat:
            layers = _weighted(network)
            self._weights = [layer.weight for layer in layers]
            # Export evens out the channels before a depthwise layer, so little is lost there.
            self._rounding_layers = [layer for layer in layers if getattr(layer, "groups", 1) == 1]
        elif config.weight_noise:  # the backbone causes nearly all of INT8's error
            named, backbone = network.named_parameters(), network.pretrained_parts
            self._weights = [weight for name, weight in named if weight.ndim == 4 and name.startswith(backbone)]

    @contextmanager
    def applied(self, seed: Sequence[int]) -> Iterator[None]:
        """For one step. The gradients found inside the block then move the undisturbed weights."""
        shaken = partial(_shaken, strength=self._config.weight_noise, random=np.random.default_rng(seed))
        with _replaced(self._weights, _rounded_weight if self._config.qat else shaken), ExitStack() as hooks:
            for layer in self._rounding_layers:
                hooks.enter_context(layer.register_forward_pre_hook(_rounded_input))
            yield


def _weighted(network: Network) -> list[nn.Conv2d | nn.Linear]:
    return [
        layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.numel() > 2
    ]


def _largest(weight: Tensor) -> Tensor:
    return weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True)


def _shaken(weight: Tensor, strength: float, random: np.random.Generator) -> Tensor:
    return weight.addcmul(_noise_like(weight, random), _largest(weight), value=strength)


def _noise_like(weight: Tensor, random: np.random.Generator) -> Tensor:
    """From -1 to 1. On a CPU, drawing every value afresh would take as long as the optimiser's step."""
    if weight.is_cuda:  # a replayed step draws anew only from the GPU's own generator
        return torch.empty_like(weight).uniform_(-1, 1)
    start = int(random.integers(weight.numel()))
    return _noise_stock(weight.numel())[start : start + weight.numel()].view_as(weight)


@cache
def _noise_stock(count: int) -> Tensor:
    return 2 * torch.rand(2 * count, generator=torch.Generator().manual_seed(count)) - 1


def _rounded_weight(weight: Tensor) -> Tensor:
    step = _largest(weight).flatten().clamp(1e-12) / WEIGHT_STEPS
    zero = torch.zeros_like(step, dtype=torch.int32)
    return torch.fake_quantize_per_channel_affine(weight, step, zero, 0, -WEIGHT_STEPS, WEIGHT_STEPS)


def _rounded_input(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    low, high = (end.float() for end in inputs[0].detach().aminmax())
    step = ((high.clamp(min=0) - low.clamp(max=0)) / ACTIVATION_STEPS).clamp(1e-8)
    zero = (-low.clamp(max=0) / step).round().int()
    return torch.fake_quantize_per_tensor_affine(inputs[0].float(), step, zero, 0, ACTIVATION_STEPS)


@contextmanager
def _replaced(weights: list[Tensor], change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    originals = [weight.data for weight in weights]
    for weight in weights:
        weight.data = change(weight.data)
    try:
        yield
    finally:
        for weight, original in zip(weights, originals, strict=True):
            weight.data = original
