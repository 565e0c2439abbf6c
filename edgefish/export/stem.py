"""A cheaper start for ONNX Runtime's INT8 graph. The result is the same, to half a grey level in TransUNet."""

import numpy as np
import onnx

from edgefish.export.editing import TO_CHANNELS_FIRST, Editor, after
from edgefish.export.graph import node_prefix


def with_full_range(picture: np.ndarray) -> np.ndarray:
    """Calibrating on such pictures makes the first quantisation undo the normalisation exactly."""
    picture = picture.copy()
    picture[0, 0], picture[0, 1] = 0, 255
    return picture


def read_bytes_directly(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Drop the cast, the normalisation and the quantisation that together give the picture's bytes back."""
    edit = Editor(proto, f"{node_prefix('main')}stem")
    pictures = edit.graph.inputs[0]
    quantise = after(pictures)
    while quantise.op_type in ("Cast", "Transpose", "Sub", "Div"):
        quantise = after(quantise.outputs[0])
    if quantise.op_type != "QuantizeLinear":
        return proto
    dequantise = after(quantise.outputs[0])
    if len(quantise.outputs[0].consumers()) > 1 or len(dequantise.outputs[0].consumers()) > 1:
        return proto  # edge-dino reads the picture twice
    dequantise.replace_input_with(0, edit.add("Transpose", pictures, perm=TO_CHANNELS_FIRST))
    return edit.finished()
