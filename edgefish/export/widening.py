"""Narrow INT8 convolutions, rewritten to work on a few pixels at once, with identical results.

ONNX Runtime's fast kernel needs channels in fours, and wastes its width on few outputs. Pixels that lie side by side
can be taken as channels, and in memory that regrouping is free.
"""

import math
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from edgefish.export.editing import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, Editor, after
from edgefish.export.graph import node_prefix

# By the weights' shape and the stride: the pixels in an input group and in an output group that were quickest.
GROUPS = {
    ((16, 3, 3, 3), 2): (4, 4),
    ((32, 3, 3, 3), 2): (4, 2),
    ((16, 16, 3, 3), 1): (1, 2),
    ((3, 16, 1, 1), 1): (8, 8),
}


def widen_narrow_layers(proto: onnx.ModelProto) -> onnx.ModelProto:
    edit = Editor(onnx.shape_inference.infer_shapes(proto), f"{node_prefix('main')}widen")
    for node in filter(_is_quantised_convolution, list(edit.graph)):
        shape, stride = _stored(node.inputs[1])[0].shape, node.attributes.get_ints("strides", (1,))[0]
        if (shape, stride) in GROUPS and set(node.attributes.get_ints("pads", (0,))) == {shape[2] // 2}:
            _widen(edit, node, stride, *GROUPS[shape, stride])
    return edit.finished()


def _is_quantised_convolution(node: ir.Node) -> bool:
    around = [other.op_type for other in (*node.predecessors(), *node.successors())]
    return node.op_type == "Conv" and around == [*["DequantizeLinear"] * 3, "QuantizeLinear"]


def _widen(edit: Editor, convolution: Any, stride: int, taken: int, given: int) -> None:
    """Its input comes in groups of `taken` pixels, and it gives `given` at a time."""
    (weights, *weight_scaling), bias = map(_stored, convolution.inputs[1:])
    (outputs, inputs, kernel, _), (height, width) = weights.shape, convolution.outputs[0].shape[2:]
    pad, step = kernel // 2, given * stride // taken
    before = math.ceil(pad / taken)
    span = before + math.ceil(((given - 1) * stride + kernel - pad) / taken)  # in groups
    wide = np.zeros((given, outputs, inputs, kernel, span * taken), weights.dtype)
    for pixel in range(given):
        first = before * taken + pixel * stride - pad
        wide[pixel, ..., first : first + kernel] = weights
    wide = wide.reshape(-1, inputs, kernel, span, taken).transpose(0, 4, 1, 2, 3)
    filters = [wide.reshape(-1, taken * inputs, kernel, span), *(np.tile(array, given) for array in weight_scaling)]
    for place, arrays in enumerate((filters, [np.tile(array, given) for array in bias]), 1):
        convolution.replace_input_with(place, edit.add("DequantizeLinear", *map(edit.constant, arrays), axis=0))
    pads = [pad, before, pad, span - before - step]
    for name, values in {"kernel_shape": [kernel, span], "strides": [stride, step], "pads": pads}.items():
        convolution.attributes[name] = ir.AttrInt64s(name, values)

    if taken > 1:
        pixels, *scaling = convolution.inputs[0].producer().inputs
        grouped = _regrouped(edit, pixels, height * stride, width * stride // taken, taken * inputs)
        convolution.replace_input_with(0, edit.add("DequantizeLinear", grouped, *scaling))
    result = after(convolution.outputs[0]).outputs[0]
    result.shape, convolution.outputs[0].shape, readers = None, None, result.uses()
    pixels = _regrouped(edit, result, height, width, outputs)
    for reader, place in readers:
        reader.replace_input_with(place, pixels)


def _regrouped(edit: Editor, value: ir.Value, height: int, width: int, channels: int) -> ir.Value:
    """ONNX Runtime works channels last, so it cancels both transposes."""
    pixels = edit.reshape(edit.add("Transpose", value, perm=TO_CHANNELS_LAST), height, width, channels)
    return edit.add("Transpose", pixels, perm=TO_CHANNELS_FIRST)


def _stored(dequantised: Any) -> list[np.ndarray]:
    """The integers, scales and zero points behind a weight or a bias."""
    return [value.const_value.numpy() for value in dequantised.producer().inputs]
