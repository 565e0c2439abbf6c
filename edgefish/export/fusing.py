"""A transformer's INT8 layers as ONNX Runtime's fused nodes. Most of what they replace moves data on one core."""

import onnx
import onnx_ir as ir

from edgefish.export.editing import Editor, after
from edgefish.export.graph import node_prefix

DOMAIN = "com.microsoft"


def fuse_linear_layers(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Each takes in its bias, and the one that starts an attention takes in all of it."""
    edit = Editor(proto, f"{node_prefix('main')}fused")
    for product in [node for node in edit.graph if node.op_type == "MatMul"]:
        tokens, weight = (value and value.producer() for value in product.inputs)
        last = after(product.outputs[0])
        biased = last.op_type == "Add" and last.predecessors() == (product,)
        if not (biased and tokens and weight and tokens.op_type == weight.op_type == "DequantizeLinear"):
            continue
        (values, scale, zero), (weights, weight_scales, weight_zeros) = tokens.inputs, weight.inputs
        if ".qkv/" in (product.name or ""):
            heads = int(_next(last, "Reshape").outputs[0].shape[3])  # type: ignore[index, arg-type]
            inputs = [values, weights, last.inputs[1], scale, weight_scales, None, zero, weight_zeros]
            fused, last = ir.node("QAttention", inputs, {"num_heads": heads}), _next(_next(last, "Softmax"), "Reshape")
        else:
            inputs = [values, weights, scale, weight_scales, zero, weight_zeros, last.inputs[1]]
            fused = ir.node("MatMulIntegerToFloat", inputs)
        fused.domain, fused.name = DOMAIN, product.name
        fused.outputs[0].name, fused.outputs[0].type = f"{product.name}.fused", last.outputs[0].type
        fused.outputs[0].shape = last.outputs[0].shape
        edit.graph.append(fused)
        last.outputs[0].replace_all_uses_with(fused.outputs[0])
        edit.graph.opset_imports[DOMAIN] = 1
    return edit.finished()


def _next(node: ir.Node, operation: str) -> ir.Node:
    while node.op_type != operation:
        node = after(node.outputs[0])
    return node
