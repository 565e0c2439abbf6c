"""One process's share of each batch, from pictures to gradients."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice

from accelerate import Accelerator
from torch import Tensor, nn

from edgefish.core.parallel import WORKERS
from edgefish.train.batches import Batch, TrainingPictures
from edgefish.train.loader import load_batches
from edgefish.train.noise import Disturbance
from edgefish.train.objective import Figures, Objective
from edgefish.train.replay import Replay, suits_replay

# Windows cannot fork, so there each imports PyTorch for itself and holds half a gigabyte.
LOADERS = min(WORKERS, 4) if sys.platform == "win32" else WORKERS

Update = Callable[[int], None]  # moves the weights by their gradients, given the step's number


class Lane:
    def __init__(self, objective: Objective, pictures: TrainingPictures, accelerator: Accelerator) -> None:
        self._objective, self._pictures, self._accelerator = objective, pictures, accelerator
        self._config, self._share = pictures.config, pictures.config.batch_size // accelerator.num_processes
        self._forward, self._disturbance = accelerator.prepare(objective), Disturbance(objective.network, self._config)
        self.weights = list[Tensor](objective.parameters())
        self._replay = Replay(self.weights) if suits_replay(self._config, accelerator) else None

    def batches(self, epochs: range, first: int = 0, every: int = 1) -> Iterator[Batch]:
        """`first` and `every` choose among each epoch's batches."""
        start, on_gpu = self._accelerator.process_index * self._share, self._accelerator.device.type == "cuda"
        chosen = (batch for epoch in epochs for batch in islice(self._pictures.keys(epoch), first, None, every))
        keys = (batch[start : start + self._share] for batch in chosen)
        # On a CPU, workers would only take cores from the network.
        return load_batches(self._pictures, keys, LOADERS * on_gpu, pinned=on_gpu)

    def set_training(self) -> None:
        self._objective.train()
        if self._config.hold_statistics:
            for layer in norms(self._objective):
                layer.eval()

    def add_gradients(self, batch: Batch, step: int) -> list[Figures]:
        batch = Batch(*(tensor.to(self._accelerator.device, non_blocking=True) for tensor in batch))
        logs = self._replay(self._passes, batch, step) if self._replay else self._passes(batch, step)
        if self._config.clip_gradients:
            self._accelerator.clip_grad_norm_(self.weights, 2.0)
        return logs

    def _passes(self, batch: Batch, step: int) -> list[Figures]:
        epoch, size = step // self._pictures.steps_per_epoch, self._config.micro_batch or self._share
        logs = []
        with self._disturbance.applied((self._config.seed, step, self._accelerator.process_index)):
            for part in zip(*(tensor.split(size) for tensor in batch), strict=True):
                figures = self._forward(Batch(*part), epoch)
                self._accelerator.backward(figures["loss"] * len(part[0]) / self._share)
                logs.append({name: value.detach() for name, value in figures.items()})
        return logs


class OneLane:
    """Ordinary training: each gradient is of the newest weights."""

    def __init__(
        self, objective: Objective, pictures: TrainingPictures, accelerator: Accelerator, epochs: range
    ) -> None:
        self._lane = Lane(objective, pictures, accelerator)
        self._batches = self._lane.batches(epochs)

    def train(self, steps: range, update: Update) -> list[Figures]:
        self._lane.set_training()
        logs = []
        for step in steps:
            logs += self._lane.add_gradients(next(self._batches), step)
            update(step)
        return logs

    def close(self) -> None:
        del self._batches  # which ends its workers


def norms(objective: Objective) -> list[nn.BatchNorm2d]:
    return [layer for layer in objective.modules() if isinstance(layer, nn.BatchNorm2d)]
