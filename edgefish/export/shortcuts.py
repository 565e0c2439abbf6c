"""Letting a depthwise layer's input be balanced apart from the residual sum that also reads it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def scale_shortcuts_apart(model: onnx.ModelProto) -> None:
    """Put a factor of one for each channel on such shortcuts, as a 1x1 depthwise convolution.

    A channel that is loud in the sum can span less than one INT8 step before it. The depthwise layer's BatchNorm
    makes a full signal of that, so INT8 would pass on only noise. Balancing then uses the factors to part the two.
    """
    graph = model.graph
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in weights]
    made = {node.output[0] for node in convolutions}
    shapes = {value.name: value for value in graph.value_info}
    for reader in convolutions:
        tensor, (channels, inputs_each, *_) = reader.input[0], weights[reader.input[1]]
        sums = [node for node in graph.node if node.op_type == "Add" and tensor in node.input]
        if not (tensor in made and inputs_each == 1 < channels and len(sums) == 1):
            continue
        name, factors = f"{reader.name}.shortcut", f"{reader.input[1]}.shortcut"
        graph.initializer.append(numpy_helper.from_array(np.ones((channels, 1, 1, 1), np.float32), factors))
        graph.value_info.append(helper.make_value_info(f"{name}.0", shapes[tensor].type))
        shortcut = helper.make_node("Conv", [tensor, factors], [f"{name}.0"], name, group=channels)
        graph.node.insert(list(graph.node).index(sums[0]), shortcut)
        sums[0].input[list(sums[0].input).index(tensor)] = shortcut.output[0]
