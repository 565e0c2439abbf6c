"""Where a segmenter looks (the paper's Figure 6), and how sure it is."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib import colormaps
from torch import Tensor

from edgefish.core.geometry import Size, resize
from edgefish.core.overlay import draw_overlay
from edgefish.core.spec import ModelSpec
from edgefish.train.backend import torch_model
from edgefish.train.networks import Network


def explanation(network: Network, spec: ModelSpec, rgb: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Titled panels: the photo, the prediction, the feature activation, and the coarse and final confidence."""
    seen: dict[str, Tensor] = {}

    def keeper(name: str) -> Callable[..., None]:
        return lambda layer, inputs, output: seen.update({name: output})  # of two passes, the second stays

    hooks = [network.decoder[-1].register_forward_hook(keeper("features"))]
    hooks.append(network.uncertainty.register_forward_hook(keeper("uncertainty")))
    try:
        prediction = torch_model(network, spec).look_at_whole(rgb)
    finally:
        for hook in hooks:
            hook.remove()

    def on_photo(plane: Tensor) -> np.ndarray:
        return resize(prediction.fit.unpad(resize(plane.cpu().numpy(), prediction.fit.canvas)), Size.of(rgb))

    activation = on_photo(torch.linalg.vector_norm(seen["features"][0], dim=0))
    heat = _coloured((activation - activation.min()) / max(np.ptp(activation), 1e-9), "turbo")
    panels = [
        ("photo", rgb),
        ("prediction", draw_overlay(rgb, prediction.mask, spec.classes)),
        ("decoder activation", rgb // 2 + heat // 2),
        ("final confidence (0 to 1)", _coloured(prediction.confidence, "magma")),
    ]
    if "uncertainty" in seen:
        panels.append(("coarse confidence s (0 to 1)", _coloured(1 - on_photo(seen["uncertainty"][0, 0]), "magma")))
    return panels


def _coloured(values: np.ndarray, colours: str) -> np.ndarray:
    return colormaps[colours](values, bytes=True)[..., :3]
