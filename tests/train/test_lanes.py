import multiprocessing
from contextlib import closing

import pytest
import torch

from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.geometry import Size
from edgefish.train.hardware import make_accelerator
from edgefish.train.lanes import OneLane
from edgefish.train.networks import build_network
from edgefish.train.objective import Objective
from edgefish.train.two_lanes import TwoLanes, suits_two_lanes
from tests.train.painted import CLASSES, painted

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="two lanes are for a CPU")
STEPS = 4  # in an epoch: three batches, filled up to an even number


@pytest.fixture
def pictures(tmp_path, eager_second_process):
    pictures = painted(tmp_path, Size(128, 128), ["warp", "water"])
    pictures.config = pictures.config.model_copy(update={"batch_size": 4})
    return pictures


def trained(kind, pictures, threads, rate, after_step=lambda: None):
    """The weights and statistics after two epochs, the losses, and each step's gradient of the head."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    objective = Objective(build_network(pictures.config, pictures.spec), pictures.config, CLASSES)
    optimizer, gradients = torch.optim.SGD(objective.parameters(), rate), []

    def update(step):
        gradients.append(objective.network.head.weight.grad.clone())
        optimizer.step()
        optimizer.zero_grad()
        after_step()

    with closing(kind(objective, pictures, make_accelerator(pictures.config), range(2))) as lanes:
        logs = lanes.train(range(STEPS), update) + lanes.train(range(STEPS, 2 * STEPS), update)
    state = {name: tensor for name, tensor in objective.state_dict().items() if tensor.is_floating_point()}
    return state, [float(figures["loss"]) for figures in logs], gradients


def test_while_the_weights_stand_still_two_lanes_find_the_gradients_and_statistics_of_one(pictures):
    torch.testing.assert_close(trained(TwoLanes, pictures, 1, rate=0), trained(OneLane, pictures, 1, rate=0))


def test_a_second_process_gives_the_very_same_weights_as_taking_turns(pictures):
    children = []
    together = trained(TwoLanes, pictures, 2, 0.05, lambda: children.append(len(multiprocessing.active_children())))
    assert set(children) == {1} and not multiprocessing.active_children()
    torch.testing.assert_close(together, trained(TwoLanes, pictures, 1, 0.05), atol=0, rtol=0)
    assert together[1][-1] < 0.95 * together[1][0]


def test_losing_the_second_process_is_a_clear_error(pictures):
    with pytest.raises(EdgefishError, match="--resume"):
        trained(TwoLanes, pictures, 2, 0.05, lambda: [child.kill() for child in multiprocessing.active_children()])


def test_bad_input_in_the_second_process_is_reported_as_such(pictures):
    objective = Objective(build_network(pictures.config, pictures.spec), pictures.config, CLASSES)
    torch.set_num_threads(2)
    first = {index for _, _, index in next(pictures.keys(0))}
    for index, kept in enumerate(pictures.pictures):
        if index not in first:
            kept.path.unlink()
    lanes = TwoLanes(objective, pictures, make_accelerator(pictures.config), range(1))
    with closing(lanes), pytest.raises(InputError, match="missing"):
        lanes.train(range(2), lambda step: None)


@pytest.mark.parametrize("change", [{"optimizer": "sgd"}, {"lpfa": True}, {"micro_batch": 4}, {"batch_size": 12}])
def test_what_two_lanes_cannot_serve_gets_one(pictures, change):
    accelerator = make_accelerator(pictures.config)
    assert suits_two_lanes(pictures, accelerator)
    pictures.config = pictures.config.model_copy(update=change)
    assert not suits_two_lanes(pictures, accelerator)
