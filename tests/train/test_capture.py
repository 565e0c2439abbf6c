"""What a CUDA graph cannot record, found without a GPU: the meta device stands in for one."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from edgefish.core.classes import ClassScheme
from edgefish.train.batches import Batch
from edgefish.train.config import make_config
from edgefish.train.distillation import Teacher
from edgefish.train.networks import build_network, make_spec
from edgefish.train.objective import Objective
from edgefish.train.warm_start import Trained

CLASSES = ClassScheme(body="fish", diseases=("fungus", "ulcer"))


class DeviceOnly(TorchDispatchMode):
    """Meta tensors hold no values, so reading one back fails by itself."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not torch.ops.aten.index.Tensor, "indexing by a list copies it to the GPU"
        result = operation(*args, **kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs, result)) if isinstance(each, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{operation} uses a tensor on the CPU"
        return result


def from_the_host(*args, **kwargs):
    raise AssertionError("torch.tensor copies from the CPU")


@pytest.mark.parametrize("model", ["edge", "classifier", "cnn"])
def test_a_replayed_step_moves_nothing_to_or_from_the_cpu(model, monkeypatch):
    config = make_config({"model": model, "size": "64x64"})
    spec = make_spec(config, CLASSES)
    network, mentor = (build_network(config, spec).to("meta") for _ in range(2))
    objective = Objective(network, config, CLASSES, Teacher(Trained(mentor.eval(), config, spec, {}), spec))
    kinds = torch.uint8, torch.uint8, torch.bool, torch.bool, torch.long
    shapes = (2, 64, 64, 3), (2, 64, 64), (2, 16, 16), (2,), (2,)
    batch = Batch(*(torch.empty(shape, dtype=kind, device="meta") for shape, kind in zip(shapes, kinds, strict=True)))
    monkeypatch.setattr(torch, "tensor", from_the_host)  # on the meta device, the dispatcher never sees it
    with DeviceOnly():
        objective(batch, 0)["loss"].backward()
