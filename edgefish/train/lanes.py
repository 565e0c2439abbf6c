"""One process's share of a batch, from pictures to gradients.

A compact network's layers are too small to split well among a CPU's cores. So two halves of the batch go side by
side, each on half of the cores.
"""

import copy
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.data import DataLoader

from edgefish.core.parallel import WORKERS
from edgefish.train.batches import Batch, TrainingPictures
from edgefish.train.objective import Objective

LEAST_IN_LANE = 8  # pictures, for BatchNorm's statistics

Figures = dict[str, Tensor]


class Lanes:
    def __init__(
        self, objective: Objective, pictures: TrainingPictures, accelerator: Accelerator, epochs: range
    ) -> None:
        config = pictures.config
        self._accelerator, self._share = accelerator, config.batch_size // accelerator.num_processes
        on_gpu = accelerator.device.type == "cuda"
        # LPFA draws from PyTorch's one generator, so the threads' timing would change the result.
        suits = config.network == "edge" and not (config.lpfa or config.micro_batch or on_gpu)
        room = accelerator.num_processes == 1 and self._share % 2 == 0 and self._share >= 2 * LEAST_IN_LANE
        # The second lane has the same parameters, and BatchNorm statistics of its own, which nothing reads.
        shared = {id(part): part for part in (*objective.parameters(), objective.teacher)}
        self.objectives = nn.ModuleList([objective, *([copy.deepcopy(objective, shared)] if suits and room else [])])
        self._forwards = [accelerator.prepare(each) for each in self.objectives]
        size = self._share // len(self.objectives)
        self._micro_batch = config.micro_batch or size

        def loader(first: int) -> Iterator[Batch]:
            keys = (batch[first : first + size] for epoch in epochs for batch in pictures.keys(epoch))
            # On a CPU, workers would only take cores from the network.
            return iter(DataLoader(pictures, batch_sampler=keys, num_workers=WORKERS * on_gpu, pin_memory=on_gpu))

        first = accelerator.process_index * self._share
        self._batches = [loader(first + lane * size) for lane in range(len(self.objectives))]
        self._threads = torch.get_num_threads()
        self._pool: ThreadPoolExecutor | None = None
        self._ahead: Future[Any] | None = None  # the second lane's next pictures

    @contextmanager
    def side_by_side(self) -> Iterator[None]:
        """For the steps of an epoch. On one core, the lanes take turns."""
        if min(self._threads, len(self.objectives)) < 2:
            yield
            return
        torch.set_num_threads(self._threads // 2)  # a new thread starts with this number
        try:
            with ThreadPoolExecutor(1) as self._pool:
                yield
        finally:
            torch.set_num_threads(self._threads)

    def add_gradients(self, epoch: int) -> list[Figures]:
        """Of the next batch. Two terms add up the same in either order, so a run is repeatable."""
        if not self._pool:
            return [
                each for lane, batches in enumerate(self._batches) for each in self._run(lane, next(batches), epoch)
            ]
        second = self._pool.submit(self._run, 1, self._ahead.result() if self._ahead else next(self._batches[1]), epoch)
        # One lane augments before its step and the other after, so that they seldom want Python's lock at once.
        self._ahead = self._pool.submit(lambda: next(self._batches[1], None))
        return self._run(0, next(self._batches[0]), epoch) + second.result()

    def _run(self, lane: int, batch: Batch, epoch: int) -> list[Figures]:
        tensors = (tensor.to(self._accelerator.device, non_blocking=True) for tensor in batch)
        logs = []
        for part in zip(*(tensor.split(self._micro_batch) for tensor in tensors), strict=True):
            figures = self._forwards[lane](Batch(*part), epoch)
            self._accelerator.backward(figures["loss"] * len(part[0]) / self._share)
            logs.append({name: value.detach() for name, value in figures.items()})
        return logs
