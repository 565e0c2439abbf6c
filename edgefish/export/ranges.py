"""The span of values that each activation's INT8 steps cover."""

from collections import defaultdict
from itertools import permutations

import numpy as np
import onnx

from edgefish.export.calibration import GLUE, WEIGHTED, Calibration, Observed
from edgefish.train.noise import ACTIVATION_STEPS

KEPT = np.linspace(1, 0.25, 31)  # the shares of each end that are tried

Span = tuple[np.float32, np.float32]


def activation_ranges(model: onnx.ModelProto, calibration: Calibration, symmetric: bool) -> dict[str, Span]:
    spans = _useful_spans(model, calibration)
    for name in _convolutional(model).intersection(spans):
        spans[name] = least_error_span(calibration[name], spans[name], symmetric)
    return spans


def least_error_span(seen: Observed, span: Span, symmetric: bool) -> Span:
    """Cutting off rare peaks makes every step finer. This is where the two squared errors add up to least."""
    values, shares = seen.values.clip(*span), seen.counts / seen.counts.sum()
    lows, highs = KEPT[:, None] * np.minimum(span[0], 0), KEPT[:, None] * np.maximum(span[1], 0)
    cut_off = ((lows - values).clip(0) ** 2 @ shares)[:, None] + (values - highs).clip(0) ** 2 @ shares
    width = 2 * np.maximum(-lows, highs.T) if symmetric else highs.T - lows
    error = cut_off + (width / ACTIVATION_STEPS) ** 2 / 12
    low, high = np.unravel_index(error.argmin(), error.shape)
    return np.float32(lows[low, 0]), np.float32(highs[high, 0])


def _useful_spans(model: onnx.ModelProto, calibration: Calibration) -> dict[str, Span]:
    """Before a ReLU, a sum's term needs no steps for values that the other term cannot lift past zero."""
    spans = {name: (seen.low.min(), seen.high.max()) for name, seen in calibration.items()}
    readers = defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            readers[name].append(node.op_type)
    for node in model.graph.node:
        if node.op_type == "Add" and readers[node.output[0]] == ["Relu"] and set(node.input) <= set(spans):
            for term, other in permutations(node.input):
                if readers[term] == ["Add"]:
                    low, high = spans[term]
                    spans[term] = max(low, -np.abs(spans[other][1])), high
    return {name: ends for name, ends in spans.items() if np.isfinite(ends).all()}  # max-pooling pads with -inf


def _convolutional(model: onnx.ModelProto) -> set[str]:
    """Not the picture, whose bytes are its steps, nor the scores, nor a transformer's tokens, whose peaks matter."""
    made, read = set[str](), set[str]()
    for node in model.graph.node:
        if node.op_type == "Conv" or (node.op_type in GLUE and made.intersection(node.input)):
            made.add(node.output[0])
    for node in reversed(model.graph.node):
        if node.op_type in WEIGHTED or read.intersection(node.output):
            read.update(node.input)
    return made & read
