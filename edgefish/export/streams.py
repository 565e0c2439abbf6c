"""Which of a graph's tensors can have their channels rescaled with no change to its result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import onnx

from edgefish.export.calibration import Calibration

KEEPS_CHANNEL_SCALE = {"Relu": 1, "Add": 2, "Resize": 1, "MaxPool": 1}  # and of how many inputs


class Reader(NamedTuple):
    """A convolution's `weight` reads `tensor` as its input channels from `first` on."""

    tensor: str
    weight: str
    first: int


class Stream(NamedTuple):
    """Tensors that must scale together, which only convolutions produce and read."""

    tensors: set[str]
    producers: set[str]  # weights and biases
    readers: list[Reader]


def streams(model: onnx.ModelProto, calibration: Calibration) -> Iterator[Stream]:
    graph, mixed_up = model.graph, mixed_up_weights(model)
    convolutions = [node for node in graph.node if node.op_type == "Conv" and mixed_up.isdisjoint(node.input)]
    joins = _joins(graph, convolutions)
    readers = []
    for node in convolutions:
        first = 0
        for tensor in joins.get(node.input[0], node.input[:1]):
            readers.append(Reader(tensor, node.input[1], first))
            first += len(calibration[tensor].high) if node.input[0] in joins else 0

    fixed = {value.name for value in (*graph.input, *graph.output, *graph.initializer)}
    together: defaultdict[object, list[str]] = defaultdict(list)
    outputs = {node.output[0] for node in convolutions} | set(joins)
    for node in graph.node:
        if count := KEEPS_CHANNEL_SCALE.get(node.op_type):
            together[node.name] = [*node.input[:count], node.output[0]]
        elif node.output[0] not in outputs:
            fixed.update(node.input, node.output)
    # The paper's two passes use the same weights, so what these read or produce scales alike in both.
    for node in convolutions:
        together[node.input[1], "output"].append(node.output[0])
    for reader in readers:
        together[reader.weight, reader.first].append(reader.tensor)

    for tensors in _merged(together.values()):
        reading = [reader for reader in readers if reader.tensor in tensors]
        if reading and fixed.isdisjoint(tensors):
            producers = {name for node in convolutions if node.output[0] in tensors for name in node.input[1:]}
            yield Stream(tensors, producers, reading)


def mixed_up_weights(model: onnx.ModelProto) -> set[str]:
    """Those that different layers share, since the exporter stores equal tensors once."""
    layers: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    stored = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        for name in stored.intersection(node.input):
            layers[name].add((node.op_type, *node.input[1:]))
    return {name for name, users in layers.items() if len(users) > 1}


def _joins(graph: onnx.GraphProto, convolutions: list[onnx.NodeProto]) -> dict[str, list[str]]:
    """The parts of each tensor that is joined along its channels, for dense convolutions alone to read."""
    dense = {node.name for node in convolutions if _integer(node, "group") == 1}
    otherwise_used = {name for node in graph.node if node.name not in dense for name in node.input}
    otherwise_used.update(value.name for value in graph.output)
    return {
        node.output[0]: list(node.input)
        for node in graph.node
        if node.op_type == "Concat" and _integer(node, "axis") == 1 and node.output[0] not in otherwise_used
    }


def _integer(node: onnx.NodeProto, name: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), 1)


def _merged(sets: Iterable[Iterable[str]]) -> list[set[str]]:
    """The unions of those that overlap."""
    merged: list[set[str]] = []
    for names in map(set, sets):
        touching = [each for each in merged if each & names]
        merged = [*(each for each in merged if not each & names), names.union(*touching)]
    return merged
