"""Two corrections that make a graph lose less to INT8, and cost nothing when it runs."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from edgefish.export.calibration import Calibration
from edgefish.export.streams import mixed_up_weights, streams

MOST_GAIN = 32  # a channel that was silent in calibration may yet speak
COLOURS = 3

Multipliers = dict[str, np.ndarray]  # by the name of a weight or bias


def balancing_multipliers(model: onnx.ModelProto, calibration: Calibration) -> Multipliers:
    """Rescale channels so that they share their tensor's range more evenly. The float result stays the same.

    An activation has one scale for all its channels, and a pretrained MobileNet has channels 40 times louder
    than their neighbours. Their producers turn them down, and their consumers turn them up again.
    """
    weights = _initializers(model)
    multipliers: Multipliers = {}

    def multiply(name: str, factor: np.ndarray) -> None:
        multipliers[name] = multipliers.get(name, 1) * factor.astype(np.float32)

    for tensors, producers, readers in streams(model, calibration):
        loudness = np.max([np.maximum(calibration[name].high, 0) for name in tensors], 0)
        loudness = np.maximum(loudness, np.max([-calibration[reader.tensor].low for reader in readers], 0))
        scale = _floored(loudness)
        parts = {(reader.weight, reader.first): np.s_[reader.first : reader.first + len(scale)] for reader in readers}
        # Pointwise consumers have one scale for all the weights of an output, so they share the imbalance.
        if dense := [(np.abs(weights[name]), part) for (name, _), part in parts.items() if weights[name].shape[1] > 1]:
            use = [
                (each / each.max((1, 2, 3), keepdims=True).clip(1e-12)).max((2, 3)).mean(0)[at] for each, at in dense
            ]
            scale = np.sqrt(scale / _floored(np.max(use, 0)))
        scale /= np.median(scale)
        for name in producers:
            multiply(name, (1 / scale).reshape(-1, *[1] * (weights[name].ndim - 1)))
        for (name, _), part in parts.items():
            if weights[name].shape[1] > 1:
                factor = np.ones(weights[name].shape[1])
                factor[part] = scale
                multiply(name, factor[:, None, None])
            else:
                multiply(name, scale[:, None, None, None])
    return multipliers


def apply_multipliers(model: onnx.ModelProto, multipliers: Multipliers) -> None:
    weights = _initializers(model, multipliers)
    _store(model, {name: weights[name] * factor for name, factor in multipliers.items()})


def round_filters(
    model: onnx.ModelProto, calibration: Calibration, layers: Collection[str], levels: int, stem_only: bool = False
) -> None:
    """Round these convolutions' weights to +-`levels` steps, and cancel the mean shift in their biases.

    With `stem_only`, filters that do not read the picture are left for the runtime to round to the nearest step.
    """
    weights, mixed_up, changed = _initializers(model), mixed_up_weights(model), {}
    for node in model.graph.node:  # of two passes through one layer, the last has the say
        if node.op_type == "Conv" and node.name in layers and node.input[2:] and mixed_up.isdisjoint(node.input):
            weight, mean = weights[node.input[1]], calibration[node.input[0]].mean
            step = np.abs(weight).max((1, 2, 3), keepdims=True).clip(1e-12) / levels
            if stem_only and weight.shape[1] != COLOURS:
                rounded = np.round(weight / step) * step
            else:
                changed[node.input[1]] = rounded = _keeping_sums(weight / step) * step
            error = (rounded - weight).sum((2, 3))
            changed[node.input[2]] = weights[node.input[2]] - (
                error @ mean if weight.shape[1] > 1 else error[:, 0] * mean
            )
    _store(model, changed)


def _keeping_sums(filters: np.ndarray) -> np.ndarray:
    """Whole numbers, with each kernel's sum as near as can be. The closest calls are rounded the other way.

    Neighbouring pixels are alike, so a kernel's errors add up, and an edge filter would answer to brightness.
    """
    exact = filters.reshape(*filters.shape[:2], -1)
    rounded = np.round(exact)
    excess = np.round((rounded - exact).sum(-1, keepdims=True))
    rank = np.argsort(np.argsort((exact - rounded) * np.sign(excess)))
    return (rounded - np.sign(excess) * (rank < np.abs(excess))).reshape(filters.shape)


def _floored(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, max(values.max() / MOST_GAIN, 1e-12))


def _initializers(model: onnx.ModelProto, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
    tensors = model.graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors if names is None or tensor.name in names}


def _store(model: onnx.ModelProto, arrays: Mapping[str, np.ndarray]) -> None:
    for tensor in model.graph.initializer:
        if tensor.name in arrays:
            tensor.CopyFrom(numpy_helper.from_array(arrays[tensor.name].astype(np.float32), tensor.name))
