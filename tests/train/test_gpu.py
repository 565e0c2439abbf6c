"""Run on an NVIDIA GPU with:  pytest -m gpu"""

from contextlib import closing

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from PIL import Image

import edgefish
from edgefish.core.geometry import Size
from edgefish.train import lanes
from edgefish.train.hardware import make_accelerator
from edgefish.train.networks import build_network
from edgefish.train.objective import Objective
from edgefish.train.run_folder import RunFolder
from tests.command import succeeds
from tests.train.painted import CLASSES, painted

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def any_precision():
    """Accelerate keeps a process to the first precision that it is given."""
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def steps_of(pictures, **settings):
    """Six steps' losses and gradients, and the statistics after them. Each step moves the weights by a fixed amount."""
    pictures.config = config = pictures.config.model_copy(update={"batch_size": 4, "precision": "no"} | settings)
    torch.manual_seed(0)
    objective, gradients = Objective(build_network(config, pictures.spec), config, CLASSES).cuda(), []

    def update(step):
        gradients.append(objective.network.head.weight.grad.clone())
        objective.network.head.bias.data += 0.3
        objective.zero_grad()

    with closing(lanes.OneLane(objective, pictures, make_accelerator(config), range(2))) as lane:
        losses = [float(figures["loss"]) for figures in lane.train(range(6), update)]
    return torch.tensor(losses), gradients, list(objective.buffers())


@pytest.mark.parametrize("micro_batch", [None, 2])
def test_replayed_steps_give_the_losses_gradients_and_statistics_of_plain_ones(micro_batch, tmp_path, monkeypatch):
    pictures, replays, replay = painted(tmp_path, Size(128, 128), ["warp", "water"]), [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    replayed = steps_of(pictures, weight_noise=0, micro_batch=micro_batch)
    monkeypatch.setattr(lanes, "suits_replay", lambda *_: False)
    plain = steps_of(pictures, weight_noise=0, micro_batch=micro_batch)
    torch.testing.assert_close(replayed, plain, rtol=1e-3, atol=1e-4)
    assert len(replays) == 5


def test_each_replayed_step_shakes_the_weights_anew(tmp_path):
    pictures = painted(tmp_path, Size(128, 128), [])  # every batch is the same
    config = pictures.config
    network = build_network(config, pictures.spec)
    objective = Objective(network, config, CLASSES).cuda()
    before = [weight.detach().clone() for weight in network.parameters()]
    with closing(lanes.OneLane(objective, pictures, make_accelerator(config), range(3))) as lane:
        losses = [float(figures["loss"]) for figures in lane.train(range(6), lambda step: objective.zero_grad())]
    assert len(set(losses)) == 6
    torch.testing.assert_close(list(network.parameters()), before, rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["bf16", "fp16", "no"])
def test_what_a_gpu_learns_serves_a_cpu(precision, tank_photos, tmp_path):
    recipe, run = tmp_path / "recipe.toml", tmp_path / "run"
    recipe.write_text(f'precision = "{precision}"')
    succeeds("train", tank_photos, "--config", recipe, "--size", "160x160", "--epochs", 60, "--out", run)
    on_gpu, on_cpu = (succeeds("eval", run, tank_photos, "--backend", name) for name in ("cuda", "cpu"))
    assert on_gpu["lesion_iou"] > 0.4 and on_gpu["body_iou"] > 0.7
    assert on_cpu["lesion_iou"] == pytest.approx(on_gpu["lesion_iou"], abs=0.01)


@pytest.mark.parametrize("options", [("--model", "edge-fast", "--teacher"), ("--qat", "--init")], ids=["taught", "qat"])
def test_a_model_that_builds_on_another_finds_fish_and_lesions(options, tank_run, tank_photos, tmp_path):
    succeeds("train", tank_photos, *options, tank_run, "--size", "160x160", "--epochs", 60, "--out", tmp_path / "run")
    scores = succeeds("eval", tmp_path / "run", tank_photos)
    assert scores["lesion_iou"] > 0.3 and scores["body_iou"] > 0.7


def test_the_papers_network_trains_compresses_and_exports(paper_run, few_photos, tmp_path):
    assert "lpfa_weight" in RunFolder(paper_run).history()[-1]["training"]
    succeeds("compress", paper_run, "--flops", 0.6, "--out", tmp_path / "small")
    succeeds("export", tmp_path / "small", "--out", tmp_path / "small.edgefish")
    photo = np.array(Image.open(next(few_photos.rglob("*.jpg"))))
    on_gpu = edgefish.load(tmp_path / "small", "cuda").predict(photo)
    exported = edgefish.load(tmp_path / "small.edgefish", "onnxruntime").predict(photo)
    assert np.abs(on_gpu.confidence - exported.confidence).max() < 0.02
