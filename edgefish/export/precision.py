"""Reduced-precision graphs: static INT8 Q/DQ for each runtime from one calibration, and FP16."""

import copy
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from edgefish.core.model_file import Runtime
from edgefish.export.calibration import GLUE, WEIGHTED, Calibration
from edgefish.export.conditioning import round_filters
from edgefish.export.enlarging import enlarge_by_copying
from edgefish.export.fusing import fuse_linear_layers
from edgefish.export.ranges import activation_ranges
from edgefish.export.stem import read_bytes_directly
from edgefish.export.widening import widen_narrow_layers
from edgefish.train.noise import WEIGHT_STEPS

# A dead channel's scale must stay above zero, in FP16 too.
COMMON = {"MinimumRealRange": 1e-3, "WeightSymmetric": True, "QDQOpTypePerChannelSupportToAxis": {"MatMul": 1}}
CPU = {"OpTypesToExcludeOutputQuantization": ["MatMul"]}
CPU_REWRITES = read_bytes_directly, widen_narrow_layers, enlarge_by_copying, fuse_linear_layers
TENSORRT = {
    "ActivationSymmetric": True,
    "AddQDQPairToWeight": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": WEIGHTED,
}


def weighted_layers(model: onnx.ModelProto) -> list[str]:
    """The nodes that are worth quantising, in order. CGLE's one-channel gate is not."""
    sizes = {tensor.name: np.prod(tensor.dims) for tensor in model.graph.initializer}
    return [node.name for node in model.graph.node if node.op_type in WEIGHTED and sizes.get(node.input[1], 0) > 2]


def layers_by_weight(model: onnx.ModelProto) -> list[list[str]]:
    """The weighted layers, in order. The paper's two passes share weights, and so must share a precision."""
    layers, sharing = set(weighted_layers(model)), defaultdict[str, list[str]](list)
    for node in model.graph.node:
        if node.name in layers:
            sharing[node.input[1]].append(node.name)
    return list(sharing.values())


def to_int8(
    model: onnx.ModelProto, calibration: Calibration, runtime: Runtime, in_float: Collection[str]
) -> onnx.ModelProto:
    layers = [name for name in weighted_layers(model) if name not in in_float]
    on_cpu = runtime == "onnxruntime"
    model = copy.deepcopy(model)
    # TensorRT's graph holds float weights, and the file would store a second copy of any that changed.
    round_filters(model, calibration, layers, WEIGHT_STEPS if on_cpu else 127, stem_only=not on_cpu)
    quantizer = QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=on_cpu,  # 7-bit weights: x86 without VNNI saturates on 8
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QUInt8 if on_cpu else QuantType.QInt8,
        tensors_range=TensorsData(
            CalibrationMethod.MinMax, activation_ranges(model, calibration, symmetric=not on_cpu)
        ),
        nodes_to_quantize=layers + _glue_between(model, layers) * on_cpu,
        nodes_to_exclude=[],
        op_types_to_quantize=[*WEIGHTED, *GLUE],
        extra_options={**COMMON, **(CPU if on_cpu else TENSORRT)},
    )
    if not on_cpu:
        for skip in _residual_skips(model, layers):
            quantizer.quantize_activation_tensor(skip)
    quantizer.quantize_model()
    quantizer.model.topological_sort()
    model = quantizer.model.model
    for rewrite in CPU_REWRITES if on_cpu else ():
        model = rewrite(model)
    return model


def to_fp16(model: onnx.ModelProto, in_float: Collection[str]) -> onnx.ModelProto:
    half = OnnxModel(convert_float_to_float16(copy.deepcopy(model), keep_io_types=True, node_block_list=list(in_float)))
    half.topological_sort()
    del half.model.graph.value_info[:]  # the converter leaves some types stale
    return half.model


def _glue_between(model: onnx.ModelProto, layers: list[str]) -> list[str]:
    """The cheap nodes between quantised convolutions. In float, each would cost two conversions and transposes."""
    glue, quantised = [], set()
    for node in model.graph.node:
        fed = [name in quantised for name in node.input]
        joins = {"Add": all, "Concat": all, "Mul": any}.get(node.op_type, lambda fed: fed[0])
        if node.op_type == "Conv" and node.name in layers:
            quantised.add(node.output[0])
        elif node.op_type in GLUE and "cgle" not in node.name and joins(fed):
            glue.append(node.name)
            quantised.add(node.output[0])
    return glue


def _residual_skips(model: onnx.ModelProto, layers: list[str]) -> list[str]:
    """TensorRT fuses an Add into the INT8 convolution before it only if its other input is INT8 too."""
    branches = {node.output[0] for node in model.graph.node if node.op_type == "Conv" and node.name in layers}
    constants = {tensor.name for tensor in model.graph.initializer}
    return [
        node.input[1] if node.input[0] in branches else node.input[0]
        for node in model.graph.node
        if node.op_type == "Add" and branches & set(node.input) and not constants & set(node.input)
    ]
