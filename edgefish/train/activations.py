"""Where a segmenter looks (the paper's Figure 6), and how sure it is."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from torch import Tensor, nn

from edgefish.core.geometry import resize
from edgefish.core.overlay import draw_overlay
from edgefish.core.photos import photo_size, read_photo
from edgefish.core.spec import ModelSpec
from edgefish.train.backend import torch_model
from edgefish.train.networks import Network


def explanation(network: Network, spec: ModelSpec, photo: Path) -> list[tuple[str, np.ndarray]]:
    """Titled panels: the photo, the prediction, the feature activation, and the coarse and final confidence."""
    model, size = torch_model(network, spec), photo_size(photo)
    source = read_photo(photo, shown := spec.detail(size))
    first = model.look_at_whole(source, size)
    prediction, whole = model.look_closer(first, source, partial(read_photo, photo)), first.fit
    with _kept_outputs({"features": network.decoder[-1], "uncertainty": network.uncertainty}) as seen:
        model.look(source, whole)  # again, since the last pass may have been a crop or a rejected shape

    def on_photo(plane: Tensor) -> np.ndarray:
        return resize(whole.unpad(resize(plane.cpu().numpy(), whole.canvas)), shown)

    rgb, which = resize(source, shown), "" if prediction is first else ", first look"
    activation = on_photo(torch.linalg.vector_norm(seen["features"][0], dim=0))
    heat = _coloured((activation - activation.min()) / max(np.ptp(activation), 1e-9), "turbo")
    panels = [
        ("photo", rgb),
        ("prediction", draw_overlay(rgb, prediction.mask_at(shown), spec.classes)),
        (f"decoder activation{which}", rgb // 2 + heat // 2),
        ("final confidence (0 to 1)", _coloured(prediction.confidence_at(shown), "magma")),
    ]
    if "uncertainty" in seen:
        coarse = _coloured(1 - on_photo(seen["uncertainty"][0, 0]), "magma")
        panels.append((f"coarse confidence s{which or ' (0 to 1)'}", coarse))
    return panels


@contextmanager
def _kept_outputs(layers: Mapping[str, nn.Module]) -> Iterator[dict[str, Tensor]]:
    """Of a layer that runs twice, the second output stays."""
    seen: dict[str, Tensor] = {}

    def keep(name: str, layer: nn.Module, inputs: object, output: Tensor) -> None:
        seen[name] = output

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(keep, name)))
        yield seen


def _coloured(values: np.ndarray, colours: str) -> np.ndarray:
    return colormaps[colours](values, bytes=True)[..., :3]
