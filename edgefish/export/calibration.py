"""What a float graph's activations look like on real pictures, channel by channel."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from edgefish.export.stem import with_full_range
from edgefish.runtime.backends.graph import INPUT

WEIGHTED = ("Conv", "MatMul", "Gemm")
GLUE = ("Relu", "Add", "Mul", "Resize", "MaxPool", "Concat")
SAMPLE = 32_000  # values of each tensor in each picture, for its histogram
LAST_BITS = 18  # of a float32. Without them, each bin is 3% wide, however far off a few values lie


class Observed(NamedTuple):
    """The first three are along axis 1, which for a convolution's input is its channels."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    values: np.ndarray  # with `counts`, a histogram of the whole tensor
    counts: np.ndarray


Calibration = dict[str, Observed]


def calibrate(model: onnx.ModelProto, pictures: Iterable[np.ndarray]) -> Calibration:
    """Observe every tensor that could be quantised."""
    model = copy.deepcopy(model)
    graph = model.graph
    touched = {name for node in graph.node if node.op_type in WEIGHTED + GLUE for name in (*node.input, *node.output)}
    touched -= {tensor.name for tensor in graph.initializer}
    graph.output.extend(
        value
        for value in graph.value_info
        if value.name in touched
        and value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        and len(value.type.tensor_type.shape.dim) > 1
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    seen: dict[str, list[Observed]] = {output.name: [] for output in graph.output}
    for picture in pictures:
        for name, tensor in zip(seen, session.run(list(seen), {INPUT: with_full_range(picture)[None]}), strict=True):
            seen[name].append(_observed(tensor))
    return {name: _pooled(pictures) for name, pictures in seen.items()}


def _observed(tensor: np.ndarray) -> Observed:
    rows = tensor.reshape(tensor.shape[1], -1) if len(tensor) == 1 else tensor.reshape(1, -1)
    sample = np.nan_to_num(tensor.ravel()[:: tensor.size // SAMPLE | 1])
    bins, counts = np.unique(sample.view(np.uint32) >> LAST_BITS, return_counts=True)
    middles = ((2 * bins + 1) << (LAST_BITS - 1)).view(np.float32)
    return Observed(rows.min(1), rows.max(1), rows.mean(1), middles, counts)


def _pooled(pictures: list[Observed]) -> Observed:
    low, high, mean = np.array([picture[:3] for picture in pictures]).swapaxes(0, 1)
    values, counts = np.hstack([(picture.values, picture.counts) for picture in pictures])
    return Observed(low.min(0), high.max(0), mean.mean(0), values, counts)
