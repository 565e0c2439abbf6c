import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from edgefish.export.calibration import calibrate
from edgefish.export.conditioning import apply_multipliers, balancing_multipliers
from edgefish.export.precision import to_int8
from edgefish.export.shortcuts import scale_shortcuts_apart
from edgefish.runtime.backends.graph import INPUT

PICTURE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
TWO_PASSES = f"""
<ir_version: 10, opset_import: ["": 20]>
net (uint8[1, 8, 8, 3] {INPUT}) => (float[1, 4, 8, 8] coarse, float[1, 4, 8, 8] fine) {{
    floats = Cast<to=1>({INPUT})
    planes = Transpose<perm=[0, 3, 1, 2]>(floats)
    early = Conv(planes, stem, stem_bias)
    skip = Relu(early)
    deep = Conv(skip, down)
    joined = Concat<axis=1>(deep, skip)
    fused = Conv(joined, fuse, fuse_bias)
    coarse = Conv(fused, head)
    refined = REFINE(deep)
    joined_again = Concat<axis=1>(refined, skip)
    fused_again = Conv(joined_again, fuse, fuse_bias)
    fine = Conv(fused_again, head)
}}"""
SHAPES = {"stem": (4, 3, 1, 1), "down": (2, 4, 1, 1), "fuse": (4, 6, 1, 1), "head": (4, 4, 1, 1)}


def results(model):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {INPUT: PICTURE[None]})


def with_weights(text, weights):
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(array), name) for name, array in weights.items())
    for index, node in enumerate(model.graph.node):
        node.name = str(index)
    return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize(("refine", "deep_is_free"), [("Relu", True), ("Sin", False)])
def test_balancing_passes_through_skips_and_shared_layers_and_keeps_the_result(refine, deep_is_free):
    random, shapes = np.random.default_rng(1), SHAPES | {"stem_bias": (4,), "fuse_bias": (4,)}
    weights = {name: random.normal(0.05, 0.1, shape) for name, shape in shapes.items()}
    model = with_weights(TWO_PASSES.replace("REFINE", refine), weights)
    expected, multipliers = results(model), balancing_multipliers(model, calibrate(model, [PICTURE]))
    apply_multipliers(model, multipliers)
    assert {"stem_bias", "fuse_bias", "head"} <= set(multipliers) and (len(multipliers["down"]) == 2) == deep_is_free
    np.testing.assert_allclose(results(model), expected, atol=1e-4)


RESIDUAL = f"""
<ir_version: 10, opset_import: ["": 20]>
net (uint8[1, 8, 8, 3] {INPUT}) => (float[1, 4, 8, 8] scores) {{
    floats = Cast<to=1>({INPUT})
    planes = Transpose<perm=[0, 3, 1, 2]>(floats)
    features = Conv(planes, stem)
    branch = Conv<group=4, pads=[1, 1, 1, 1]>(features, depthwise)
    summed = Add(branch, features)
    scores = Conv(summed, head)
}}"""


@pytest.mark.parametrize("runtime", ["onnxruntime", "tensorrt"])
def test_a_quiet_channel_that_a_depthwise_layer_amplifies_survives_int8(runtime, monkeypatch):
    monkeypatch.setattr("edgefish.export.precision.CPU_REWRITES", ())
    random, quiet = np.random.default_rng(0), np.reshape([0.01, 1, 1, 1], (4, 1, 1, 1))
    stem, depthwise, head = (random.normal(0, 0.3, shape) for shape in ((4, 3, 1, 1), (4, 1, 3, 3), (4, 4, 1, 1)))
    weights, errors = {"stem": stem * quiet, "depthwise": depthwise / quiet, "head": head}, []
    expected = results(with_weights(RESIDUAL, weights))
    for change in (lambda model: None, scale_shortcuts_apart):
        change(model := with_weights(RESIDUAL, weights))
        apply_multipliers(model, balancing_multipliers(model, calibrate(model, [PICTURE])))
        np.testing.assert_allclose(results(model), expected, atol=1e-3)
        errors.append(np.std(np.subtract(results(to_int8(model, calibrate(model, [PICTURE]), runtime, [])), expected)))
    assert errors[1] < errors[0] / 4
