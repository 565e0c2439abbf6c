"""Parameters and FLOPs by component. FLOPs are twice the multiply-adds of convolutions and matrix products."""

import math
from collections.abc import Mapping

import onnx

from edgefish.core.model_file import Component
from edgefish.core.spec import Shape
from edgefish.export.calibration import WEIGHTED
from edgefish.export.graph import COMPONENTS, component_of, node_prefix
from edgefish.train.networks import Network


def components(network: Network, flops: Mapping[Shape, Mapping[str, int]]) -> list[Component]:
    found = [
        Component(
            name=name,
            node_prefix=node_prefix(name),
            params=sum(tensor.numel() for path, tensor in network.named_parameters() if component_of(path) == name),
            gflops={
                shape: sum(count for node, count in counts.items() if node.startswith(node_prefix(name))) / 1e9
                for shape, counts in flops.items()
            },
        )
        for name in COMPONENTS
    ]
    return [component for component in found if any(component.gflops.values())]


def flops_by_node(graph: onnx.GraphProto) -> dict[str, int]:
    """For one picture. The only symbolic dimension is the batch."""
    shapes = {
        value.name: [dimension.dim_value or 1 for dimension in value.type.tensor_type.shape.dim]
        for value in (*graph.value_info, *graph.output)
    } | {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    return {
        node.name: 2
        * math.prod(shapes[node.output[0]])
        * (math.prod(shapes[node.input[1]][1:]) if node.op_type == "Conv" else shapes[node.input[0]][-1])
        for node in graph.node
        if node.op_type in WEIGHTED
    }
