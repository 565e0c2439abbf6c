import copy
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from timm.layers import Attention
from torch import nn

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.models.slimming import slim
from edgefish.models.transunet import Dimensions, TransUNet
from edgefish.train.compression import Factoring, Pruning, compress
from edgefish.train.loop import Trainer
from edgefish.train.run_folder import RunFolder
from edgefish.train.sensitivity import channel_statistics, layer_flops
from tests.command import edgefish, refusal, succeeds

PICTURES = list(np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), np.uint8))


@pytest.fixture
def network(settled):
    torch.manual_seed(0)
    return copy.deepcopy(settled)


@pytest.fixture(scope="module")
def settled():
    torch.manual_seed(0)
    dimensions = Dimensions((1, 1, 1), width=32, depth=3, heads=4, hidden=64, cgle_blocks=(1,))
    network = TransUNet(ClassScheme(body="fish", diseases=("a", "b")), Size(64, 64), True, True, dimensions, dropout=0)
    for _ in range(40):  # until BatchNorm lets the deep layers be heard
        logits(network)
    return network.eval()


@torch.no_grad()
def logits(network):
    return network(torch.tensor(np.stack(PICTURES)).float().permute(0, 3, 1, 2))


def with_layer_at(network, name, size):
    layer, smaller = network.get_submodule(name), copy.deepcopy(network)
    statistics = channel_statistics(network, PICTURES)[name]
    with torch.no_grad():
        slim(smaller, {name: size})
        offer = (Factoring if isinstance(layer, nn.Conv2d) else Pruning)(layer, statistics, 1)
        offer.fill(smaller.get_submodule(name), size)
    return smaller


@torch.no_grad()
def make_redundant(layer):
    """Leave two heads, 8 hidden units or a rank of 8 that matter."""
    if isinstance(layer, nn.Conv2d):
        layer.weight.copy_(torch.tensordot(torch.randn(layer.out_channels, 8) / 3, layer.weight[:8], 1))
    elif isinstance(layer, Attention):
        layer.qkv.weight[64:].view(4, 8, -1)[::2] = 0  # these heads' values are now constants
    else:
        layer.fc1.weight[8:] = 0


@pytest.mark.parametrize(
    ("name", "size"),
    [("blocks.0.attn", 2), ("blocks.2.mlp", 8), ("embed", 8), ("bridge.0", 8), ("resnet.stages.1.blocks.0.conv2", 8)],
)
def test_what_a_layer_does_not_need_goes_without_a_trace(network, name, size):
    whole = logits(network)
    assert (logits(with_layer_at(network, name, size)) - whole).abs().max() > 1e-2
    make_redundant(network.get_submodule(name))
    torch.testing.assert_close(logits(with_layer_at(network, name, size)), logits(network), atol=1e-3, rtol=0)


@pytest.mark.parametrize("fraction", [0.6, 0.15])
def test_the_budget_is_met_and_used(network, fraction):
    before, twin = sum(layer_flops(network, PICTURES[0]).values()), copy.deepcopy(network)
    slimming = compress(network, PICTURES, fraction)
    assert 0.9 * fraction < sum(layer_flops(network, PICTURES[0]).values()) / before <= fraction
    slim(twin, slimming)
    twin.load_state_dict(network.state_dict())
    torch.testing.assert_close(logits(twin), logits(network))


def test_a_budget_that_cannot_be_met_says_what_can(network):
    with pytest.raises(InputError, match=r"cannot go below 0\.1"):
        compress(network, PICTURES, 0.001)


def test_a_compressed_run_is_an_ordinary_run(paper_run, few_photos, tmp_path):
    small, file = tmp_path / "small", tmp_path / "small.edgefish"
    result = succeeds("compress", paper_run, "--flops", 0.4, "--out", small)
    assert result["gflops"] <= 0.4 * result["parent"]["gflops"] and result["params"] < result["parent"]["params"]
    assert all(row["training"]["teacher_loss"] > 0 for row in RunFolder(small).history())
    succeeds("export", small, "--int8", "--target", "rtx4060", "--max-drop", 5, "--out", file)
    assert succeeds("bench", file, "--seconds", 0)["gflops"] == pytest.approx(result["gflops"])
    succeeds("train", few_photos, "--size", 64, "--init", file, "--epochs", 1, "--out", tmp_path / "r")
    assert RunFolder(tmp_path / "r").record().config.slimming == RunFolder(small).record().config.slimming != {}
    assert "already compressed" in refusal("compress", small, "--flops", 0.5, "--out", tmp_path / "again")


def test_a_compression_that_begins_again_records_its_new_layer_sizes(paper_run, tmp_path, monkeypatch):
    command = "compress", paper_run, "--flops", 0.5, "--epochs", 1, "--out", (small := RunFolder(tmp_path / "a")).path
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "epochs_left", Mock(side_effect=torch.OutOfMemoryError))
        assert "out of memory" in edgefish(*command).err
    record = small.record()
    elsewhere = {name: size + 1 for name, size in record.config.slimming.items()}
    small.write_record(record.model_copy(update={"config": record.config.model_copy(update={"slimming": elsewhere})}))
    succeeds(*command, "--resume")
    assert small.record() == record


def test_bad_requests_are_refused_and_write_nothing(paper_run, tank_run, tmp_path):
    out = "--out", tmp_path / "small"
    assert "--teacher" in refusal("compress", tank_run, "--flops", 0.5, *out)
    assert "less than 1" in refusal("compress", paper_run, "--flops", 33, *out)
    assert "--data" in refusal("compress", paper_run, "--flops", 0.5, "--data", tmp_path / "gone", *out)
    assert "would be lost" in refusal("compress", paper_run, "--flops", 0.5, "--out", paper_run, "--overwrite")
    assert not list(tmp_path.iterdir())
