"""Graphs as members of a model file, with each weight stored once as ONNX external data."""

import copy
import hashlib

import onnx
from onnx.external_data_helper import set_external_data

from edgefish.core.model_file import Graph, ModelFile

INLINE_BYTES = 1024
ALIGNMENT = 64


class WeightStore:
    def __init__(self) -> None:
        self.files: dict[str, bytearray] = {}
        self._places: dict[bytes, tuple[str, int]] = {}

    def pack(self, model: onnx.ModelProto, file: str) -> tuple[bytes, list[str]]:
        """The graph without its weights, and the files that hold them. Those not stored yet go to `file`."""
        model, used = copy.deepcopy(model), set()
        for tensor in model.graph.initializer:
            content = tensor.raw_data
            if len(content) < INLINE_BYTES:
                continue
            key = hashlib.sha256(content).digest()
            if key not in self._places:
                stored = self.files.setdefault(file, bytearray())
                stored += bytes(-len(stored) % ALIGNMENT)
                self._places[key] = file, len(stored)
                stored += content
            set_external_data(tensor, *self._places[key], len(content))
            tensor.ClearField("raw_data")
            used.add(self._places[key][0])
        return model.SerializeToString(), sorted(used)


def standalone_bytes(file: ModelFile, graph: Graph) -> int:
    """The graph and the weights that it reads. Other graphs of the file may share those."""
    tensors = onnx.load_from_string(content := file.read(graph.file)).graph.initializer
    places = {tuple(entry.value for entry in tensor.external_data) for tensor in tensors if tensor.external_data}
    return len(content) + sum(int(length) for _, _, length in places)
