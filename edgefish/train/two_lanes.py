"""A compact network's layers are too small to split well among a CPU's cores, so two lanes take alternate batches.

Each works on a copy of the weights, and its gradient is one step old when it is used. The second lane has a process
of its own, since threads lose a fifth of their time to Python's lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import Array
from functools import partial
from itertools import cycle
from multiprocessing.connection import Connection

import cv2
import torch
from accelerate import Accelerator, DistributedType
from torch import Tensor

from edgefish.train.batches import TrainingPictures
from edgefish.train.hardware import keep_freed_memory, make_accelerator
from edgefish.train.lanes import Lane, Update
from edgefish.train.mirror import Mirror, exchanged
from edgefish.train.objective import Figures, Objective
from edgefish.train.second_process import SecondProcess

LEAST_FOR_A_PROCESS = 60  # steps of the second lane, to repay the seconds that a process takes to start


def suits_two_lanes(pictures: TrainingPictures, accelerator: Accelerator) -> bool:
    config = pictures.config
    # LPFA draws from PyTorch's generator, which is each process's own. Only Adam is set for late gradients.
    plain = config.network == "edge" and config.optimizer != "sgd" and not (config.lpfa or config.micro_batch)
    alone_on_cpu = accelerator.device.type == "cpu" and accelerator.distributed_type == DistributedType.NO
    return plain and alone_on_cpu and pictures.steps_per_epoch > 1


class TwoLanes:
    """On one core, and in a short run, the lanes take turns at the same work."""

    def __init__(
        self, objective: Objective, pictures: TrainingPictures, accelerator: Accelerator, epochs: range
    ) -> None:
        first, second = Mirror(objective), Mirror(objective)
        threads, repaid = torch.get_num_threads(), epochs.stop * (pictures.steps_per_epoch // 2) >= LEAST_FOR_A_PROCESS
        lent = threads // 2 if repaid and epochs else 0
        self._threads = threads - lent
        self._lanes: list[Here | Elsewhere] = [
            Here(first, pictures, accelerator, epochs, 0),
            Elsewhere(second, pictures, epochs, lent) if lent else Here(second, pictures, accelerator, epochs, 1),
        ]

    def train(self, steps: range, update: Update) -> list[Figures]:
        logs = []
        with _limited_to(self._threads):
            for lane, step in zip(self._lanes, steps, strict=False):
                lane.start(step)
            for lane, step in zip(cycle(self._lanes), steps):
                logs += lane.finish()
                update(step)
                if step + 2 in steps:
                    lane.start(step + 2)
        return logs

    def close(self) -> None:
        if isinstance(self._lanes[1], Elsewhere):
            self._lanes[1].process.close()


class Here:
    def __init__(
        self, mirror: Mirror, pictures: TrainingPictures, accelerator: Accelerator, epochs: range, first: int
    ) -> None:
        self._mirror, self._lane = mirror, Lane(mirror.objective, pictures, accelerator)
        self._batches = self._lane.batches(epochs, first, 2)
        self._lane.set_training()

    def start(self, step: int) -> None:
        self._mirror.take_weights()
        self._step = step

    def finish(self) -> list[Figures]:
        for weight in self._lane.weights:  # `zero_grad` would walk the layers each time
            weight.grad = None
        logs = self._lane.add_gradients(next(self._batches), self._step)
        self._mirror.hand_over()
        return logs


class Elsewhere:
    def __init__(self, mirror: Mirror, pictures: TrainingPictures, epochs: range, threads: int) -> None:
        self._mirror, tensors = mirror, exchanged(mirror.objective)
        work = partial(_second_lane, mirror.objective, pictures, epochs, threads)
        self.process = SecondProcess(work, sum(tensor.numel() for tensor in tensors))
        _move(tensors, self.process.memory)
        self.process.answer()

    def start(self, step: int) -> None:
        self._mirror.take_weights()
        self.process.ask(step)

    def finish(self) -> list[Figures]:
        logs: list[Figures] = self.process.answer()
        self._mirror.hand_over()
        return logs


def _second_lane(
    objective: Objective, pictures: TrainingPictures, epochs: range, threads: int, pipe: Connection, memory: Array
) -> None:
    keep_freed_memory()
    _move(exchanged(objective), memory)
    lane = Lane(objective, pictures, make_accelerator(pictures.config))
    lane.set_training()
    pipe.send(None)
    with _limited_to(threads):
        for batch in lane.batches(epochs, 1, 2):  # each is augmented while the first process updates the weights
            step = pipe.recv()
            objective.zero_grad(set_to_none=False)
            logs = lane.add_gradients(batch, step)
            pipe.send([{name: float(value) for name, value in figures.items()} for figures in logs])


def _move(tensors: list[Tensor], memory: Array) -> None:
    places = torch.frombuffer(memory, dtype=torch.float32).split([tensor.numel() for tensor in tensors])
    for tensor, place in zip(tensors, places, strict=True):
        tensor.data = place.as_strided(tensor.shape, tensor.stride()).copy_(tensor.data)


@contextmanager
def _limited_to(threads: int) -> Iterator[None]:
    before = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])
