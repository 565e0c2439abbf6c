"""From a torch network to a float ONNX graph, with every node named after its component and layer."""

import ast
import copy
import logging
import warnings

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from edgefish.core.geometry import Size
from edgefish.models.layers import fold_standardisation, unfuse_attention
from edgefish.models.slimming import LowRank
from edgefish.models.transunet import PATCH, resized_positions
from edgefish.runtime.backends.graph import BATCH, INPUT
from edgefish.train.backend import Deployed
from edgefish.train.networks import Network

OPSET = 20
COMPONENTS = ("main", "coarse", "cgle", "cfdr")  # the rows of the paper's Table 3


def component_of(layer: str) -> str:
    """`layer` is a module's or a parameter's path."""
    return next((name for name in COMPONENTS if name in layer.split(".")), "main")


def node_prefix(component: str) -> str:
    return f"{component}__"


def trace(network: Network, size: Size) -> onnx.ModelProto:
    deployed = Deployed(_folded(network, size)).eval()
    example = torch.zeros(2, size.height, size.width, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            deployed,
            (example,),
            input_names=[INPUT],
            output_names=["maps", "disease"] if network.has_maps else ["disease"],
            opset_version=OPSET,
            dynamic_shapes=({0: BATCH},),
            verbose=False,
        )
    assert program is not None
    _fold_transposed_weights(program.model)
    _name_nodes(program.model.graph)
    return program.model_proto


def _folded(network: Network, size: Size) -> Network:
    """A copy with all work on the weights done once and for all, and attention as plain matrix products."""
    network = copy.deepcopy(network).eval()
    if hasattr(network, "positions"):
        grid = size.height // PATCH, size.width // PATCH
        network.positions.data = resized_positions(network.positions.data, grid)
    unfuse_attention(network)
    for layer in list(network.modules()):
        # The exporter folds BatchNorm too, but not where two passes share the convolution.
        if isinstance(layer, nn.Sequential) and [*map(type, layer)][1:2] == [nn.BatchNorm2d]:
            holder, place = (layer[0], 1) if isinstance(layer[0], LowRank) else (layer, 0)
            holder[place], layer[1] = fuse_conv_bn_eval(holder[place], layer[1]), nn.Identity()  # type: ignore[type-var, arg-type]
        if isinstance(layer, nn.Conv2d):
            fold_standardisation(layer)
    return network


def _fold_transposed_weights(model: ir.Model) -> None:
    """The exporter does this too, but not where two passes share the weight, which then could not be quantised."""
    for name, weight in list(model.graph.initializers.items()):
        turning = [node for node in weight.consumers() if node.op_type == "Transpose"]
        if turning and weight.const_value is not None and len(weight.const_value.shape) == 2:
            turned = ir.tensor(weight.const_value.numpy().T.copy(), name=f"{name}.T")
            model.graph.register_initializer(value := ir.val(turned.name, const_value=turned))
            for node in turning:
                node.outputs[0].replace_all_uses_with(value)
    RemoveUnusedNodesPass()(model)


def _name_nodes(graph: ir.Graph) -> None:
    """Profilers name fused nodes after a node or its output, so both carry the component."""
    layers = {node: _layer(node) for node in graph}
    # The coarse branch is whatever reaches the outputs only by way of the uncertainty map.
    direct = {output.producer() for output in graph.outputs}
    for node in reversed(graph):
        if node in direct and layers[node] != "uncertainty":
            direct.update(node.predecessors())
    for index, node in enumerate(graph):
        component = component_of(layers[node]) if node in direct and layers[node] != "uncertainty" else "coarse"
        node.name = f"{node_prefix(component)}{layers[node]}/{node.op_type}_{index}"
        for place, output in enumerate(node.outputs):
            if not output.is_graph_output():
                output.name = f"{node.name}.{place}"
    # The exporter's notes hold this computer's paths.
    for item in (graph, *graph, *graph.inputs, *graph.outputs, *graph.initializers.values()):
        item.metadata_props.clear()
    for node in graph:
        for output in node.outputs:
            output.metadata_props.clear()


def _layer(node: ir.Node) -> str:
    scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "['', '']"))
    return scopes[-2].removeprefix("network").lstrip(".") if len(scopes) > 1 else ""
