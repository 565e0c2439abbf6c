"""The training loop, for every network, on one process or several."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import fmean
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch.optim.swa_utils import get_ema_multi_avg_fn

from edgefish.core.errors import EdgefishError
from edgefish.core.files import atomic_path
from edgefish.core.parallel import Progress
from edgefish.core.spec import ModelSpec
from edgefish.data.cache import kept_in
from edgefish.data.scoring import score
from edgefish.train.backend import torch_model
from edgefish.train.batches import TrainingPictures
from edgefish.train.distillation import Teacher
from edgefish.train.lanes import OneLane
from edgefish.train.networks import Network
from edgefish.train.objective import Objective
from edgefish.train.optimizer import learning_rate, make_optimizer
from edgefish.train.run_folder import RunFolder, best_epoch, epochs_done
from edgefish.train.two_lanes import TwoLanes, suits_two_lanes

AVERAGED_SHARE = 0.05  # the moving average of the weights spans about this much of the run
LATE_BONUS = 0.03  # a rare disease makes mIoU jump by about this much, and chance must not pick a half-trained epoch
MOST_VALIDATIONS = 50  # a longer run is scored and saved only every few epochs


class Trainer:
    def __init__(
        self,
        run: RunFolder,
        network: Network,
        pictures: TrainingPictures,
        accelerator: Accelerator,
        teacher: Teacher | None,
    ) -> None:
        self.run, self.pictures, self.accelerator = run, pictures, accelerator
        self.config = config = pictures.config
        assert config.epochs is not None
        self.epochs, self.steps = config.epochs, config.epochs * pictures.steps_per_epoch
        self.objective = Objective(network, config, pictures.spec.classes, teacher).to(accelerator.device)
        self.average = copy.deepcopy(network) if config.average_weights else None
        self.result: Network = self.average or network
        self._two_lanes = suits_two_lanes(pictures, accelerator)
        self.optimizer = accelerator.prepare(make_optimizer(self.objective, config, late=self._two_lanes))
        self.validation = kept_in(run.pictures("validation"))
        self.history: list[dict[str, Any]] = []
        if run.checkpoint.is_file():
            self._restore()
        # Listed once: walking a compact network's layers takes as long as updating them.
        self._averaged = [
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.result, network)
        ]

    def epochs_left(self, progress: Progress) -> Iterator[dict[str, Any]]:
        """Train, and yield each new row of the history once it is saved. Only the main process yields."""
        left = range(epochs_done(self.history), self.epochs)
        lanes = (TwoLanes if self._two_lanes else OneLane)(self.objective, self.pictures, self.accelerator, left)
        with closing(lanes):
            yield from self._train(lanes, left, progress)

    def _train(self, lanes: OneLane | TwoLanes, epochs: range, progress: Progress) -> Iterator[dict[str, Any]]:
        every, started = math.ceil(self.epochs / MOST_VALIDATIONS), time.perf_counter()
        for epoch in epochs:
            row: dict[str, Any] = {"epoch": epoch + 1, "training": self._train_epoch(lanes, epoch, progress)}
            if (self.epochs - row["epoch"]) % every:
                continue
            if self.accelerator.is_main_process:
                model = torch_model(self.result.eval(), self.pictures.spec)
                model.most_crops = 1  # one for each fish of a frame would take as long as the epoch
                validation = score(model, self.validation, bands=False)
                rank = selection_score(validation, self.config.network, model.spec, row["epoch"] / self.epochs)
                row |= {"validation": validation, "score": rank}
                self.history.append(row | {"seconds": time.perf_counter() - started})
                started = time.perf_counter()
                self._save()
                yield self.history[-1]
            self.accelerator.wait_for_everyone()

    def _train_epoch(self, lanes: OneLane | TwoLanes, epoch: int, progress: Progress) -> dict[str, float]:
        seeds = np.random.SeedSequence((self.config.seed, epoch, self.accelerator.process_index))
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        move_average = get_ema_multi_avg_fn(1 - 1 / max(1.0, AVERAGED_SHARE * self.steps))

        def update(step: int) -> None:
            rate = learning_rate(self.config, step, self.steps)
            for group in self.optimizer.param_groups:
                group["lr"] = rate * group.get("rate", 1)
            self.optimizer.step()
            self.optimizer.zero_grad()
            if self.average:
                move_average(*self._averaged, None)
            progress(step + 1, self.steps)

        steps = range(epoch * self.pictures.steps_per_epoch, (epoch + 1) * self.pictures.steps_per_epoch)
        started = time.perf_counter()
        logs = lanes.train(steps, update)
        names = dict.fromkeys(name for figures in logs for name in figures)
        means = {name: fmean(float(each[name]) for each in logs if name in each) for name in names}
        if not math.isfinite(means["loss"]):
            raise EdgefishError(f"The loss diverged in epoch {epoch + 1}. Lower learning_rate, or set precision to no.")
        rate, seen = learning_rate(self.config, steps[-1], self.steps), len(steps) * self.config.batch_size
        return means | {"learning_rate": rate, "pictures_per_second": seen / (time.perf_counter() - started)}

    def _stateful(self) -> dict[str, Any]:
        parts = {"objective": self.objective, "average": self.average, "optimizer": self.optimizer}
        return {name: part for name, part in (parts | {"scaler": self.accelerator.scaler}).items() if part is not None}

    def _save(self) -> None:
        # A kill between these writes is harmless: the epoch is then trained again, to the same weights.
        if best_epoch(self.history) is self.history[-1]:
            self.run.write_weights("best", self.result)
        self.run.write_weights("last", self.result)
        self.run.write_history(self.history)
        with atomic_path(self.run.checkpoint) as scratch:
            state = {name: part.state_dict() for name, part in self._stateful().items()}
            torch.save(state | {"rows": len(self.history)}, scratch)

    def _restore(self) -> None:
        state = torch.load(self.run.checkpoint, map_location="cpu", weights_only=True)
        for name, part in self._stateful().items():
            if name in state:  # a run may move to a device that needs a loss scaler
                part.load_state_dict(state[name])
        for group in self.optimizer.param_groups:
            if "betas" in group:  # they go with this machine's lanes
                group["betas"] = self.optimizer.defaults["betas"]
        self.history = self.run.history()[: state["rows"]]


def selection_score(validation: dict[str, Any], network: str, spec: ModelSpec, done: float) -> float:
    """What picks the best epoch. `done` is the share of the run so far."""
    if spec.task == "segment" and spec.classes.diseases and not validation["diseased_images"]:
        return done  # or an epoch that finds nothing would win
    keys = {"edge": ("lesion_iou", "body_iou", "miou"), "transunet": ("miou",)}.get(network, ("accuracy",))
    return float(np.mean([validation[key] or 0 for key in keys])) + LATE_BONUS * done * (network == "edge")
