import torch
from torch import nn

from edgefish.train.config import make_config
from edgefish.train.noise import Disturbance
from tests.command import refusal, succeeds


def test_a_step_sees_int8s_rounding_and_moves_the_unrounded_weights():
    torch.manual_seed(0)
    network, pictures, seen = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 4, 5)), torch.randn(2, 3, 32, 32), []
    before, exact = network[1].weight.clone(), network(pictures)
    with Disturbance(network, make_config({"init": "run", "qat": True})).applied([0]):
        network[1].register_forward_hook(lambda layer, inputs, _: seen.extend([inputs[0], layer.weight.clone()]))
        (rounded := network(pictures)).sum().backward()
    activations, weight = seen
    steps = 64 * weight / weight.abs().amax((1, 2, 3), keepdim=True)
    assert 100 < len(activations.unique()) <= 256 and torch.allclose(steps, steps.round(), atol=1e-3)
    assert 0 < (rounded - exact).abs().max() < 0.1 and network[0].weight.grad.abs().min() > 0
    assert torch.equal(network[1].weight, before) and torch.equal(network(pictures), exact)


def test_qat_fine_tunes_a_trained_run_and_only_that(tank_run, tank_photos, tmp_path):
    options = "--qat", "--size", 160, "--epochs", 2, "--out", tmp_path / "run"
    assert "init" in refusal("train", tank_photos, *options)
    assert succeeds("train", tank_photos, "--init", tank_run, *options)["validation"]["lesion_iou"] > 0.4
