"""Two ways in which a ResNet's first block loses most to INT8, each in a graph of a few nodes."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from edgefish.export.calibration import Observed, calibrate
from edgefish.export.conditioning import round_filters
from edgefish.export.precision import to_int8
from edgefish.export.ranges import activation_ranges, least_error_span
from edgefish.runtime.backends.graph import INPUT

PICTURE = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
BLOCK = f"""
<ir_version: 10, opset_import: ["": 20]>
net (uint8[1, 16, 16, 3] {INPUT}) => (float[1, 4, 10, 10] result) {{
    floats = Cast<to=1>({INPUT})
    planes = Transpose<perm=[0, 3, 1, 2]>(floats)
    branch = Conv(planes, edges, edges_bias)
    skip = Conv(planes, blurs, blurs_bias)
    total = Add(branch, skip)
    positive = Relu(total)
    result = Identity(positive)
}}"""


def block(seed, silenced=0.0):
    model, random = onnx.parser.parse_model(BLOCK), np.random.default_rng(seed)
    edges, blurs = random.normal(0, 1e-3, (2, 4, 3, 7, 7))
    edges -= edges.mean((2, 3), keepdims=True)
    arrays = {"edges": edges, "blurs": blurs, "edges_bias": np.zeros(4), "blurs_bias": [-silenced, 1, 1, 1]}
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(each), name) for name, each in arrays.items())
    for index, node in enumerate(model.graph.node):
        node.name = str(index)
    return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize("seed", range(5))
def test_a_rounded_edge_filter_stays_blind_to_brightness(seed):
    model = block(seed)
    exact = numpy_helper.to_array(model.graph.initializer[0])
    round_filters(model, calibrate(model, [PICTURE]), ["2"], 64)
    step = np.abs(exact).max((1, 2, 3), keepdims=True) / 64
    steps = numpy_helper.to_array(model.graph.initializer[0]) / step
    np.testing.assert_allclose(steps, steps.round(), atol=1e-4)
    assert np.abs(steps - exact / step).max() < 0.75 and (np.abs(steps).max((1, 2, 3)).round() == 64).all()
    assert not steps.round().sum((2, 3)).any() and (exact / step).round().sum((2, 3)).any()


@pytest.mark.parametrize("runtime", ["onnxruntime", "tensorrt"])
def test_a_channel_far_below_zero_costs_the_others_no_precision(runtime):
    def error(model):
        graphs = model, to_int8(model, calibrate(model, [PICTURE]), runtime, [])
        sessions = (onnxruntime.InferenceSession(graph.SerializeToString()) for graph in graphs)
        exact, found = (session.run(None, {INPUT: PICTURE[None]})[0][:, 1:] for session in sessions)
        return np.abs(found - exact).mean()

    assert error(block(0, silenced=500)) < 1.5 * error(block(0))


def seen(values):
    return Observed(values.min(keepdims=True), values.max(keepdims=True), values.mean(), values, np.ones(len(values)))


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_rare_peaks_are_cut_off_to_make_the_other_steps_finer(symmetric, seed):
    def error(low, high):
        low, high = (min(low, -high), max(-low, high)) if symmetric else (low, high)
        step = (high - low) / 255
        return np.mean((np.round(values.clip(low, high) / step) * step - values) ** 2)

    values = np.random.default_rng(seed).exponential(1, 300_000) - 2
    whole = values.min(), values.max()
    low, high = least_error_span(seen(values), whole, symmetric)
    assert high < whole[1] and error(low, high) < error(*whole)
    assert error(low, high) < 1.02 * min(error(-2, end) for end in np.linspace(4, whole[1], 20))


def test_values_that_fill_their_range_keep_it():
    assert least_error_span(seen(np.linspace(0, 6, 1000)), (0, 6), symmetric=False) == (0, 6)


def test_only_what_lies_between_layers_loses_its_peaks():
    model = onnx.parser.parse_model(f"""
    <ir_version: 10, opset_import: ["": 20]>
    net (uint8[1, 512, 512, 3] {INPUT}) => (float[1, 1, 512, 512] result)
    <float[1, 3, 1, 1] mix = {{0.5, 0.5, 0.5}}, float[1, 1, 1, 1] one = {{1}}> {{
        floats = Cast<to=1>({INPUT})
        planes = Transpose<perm=[0, 3, 1, 2]>(floats)
        between = Conv(planes, mix)
        scores = Conv(between, one)
        result = Identity(scores)
    }}""")
    model = onnx.shape_inference.infer_shapes(model)
    pictures = np.random.default_rng(0).exponential(8, (2, 512, 512, 3)).astype(np.uint8)
    ranges = activation_ranges(model, calibrate(model, pictures), symmetric=False)
    assert (ranges["planes"], ranges["scores"]) == ((0, 255), (0, 382.5))
    assert pictures.sum(-1).max() / 2 < ranges["between"][1] < 382.5 / 2  # calibration adds one white pixel
