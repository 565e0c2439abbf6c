"""A run folder: the settings, the weights, and the pictures that export needs."""

import hashlib
import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
from pydantic import BaseModel
from torch import Tensor

from edgefish.core.errors import InputError
from edgefish.core.files import check_format, validated, write_atomically
from edgefish.core.spec import ModelSpec
from edgefish.core.version import __version__
from edgefish.train.config import TrainConfig
from edgefish.train.networks import Network, build_network

log = logging.getLogger(__name__)
FORMAT = 1


class RunRecord(BaseModel):
    """run.json. It is written once, before the first epoch."""

    format: int = FORMAT
    edgefish_version: str = __version__
    config: TrainConfig
    spec: ModelSpec
    data: list[Path]
    splits: dict[str, str]  # picture key -> split
    left_out: list[str] = []  # the keys of photos in its data that it neither learns from nor is judged on
    has_test: bool = True  # in its own data: `splits` also has those of the models that it builds on
    data_digest: str  # of the training and validation pictures, labels and teacher, which a resumed run must share


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_path(self) -> Path:
        return self.path / "run.json"

    @property
    def checkpoint(self) -> Path:
        """Exists only while the run is unfinished."""
        return self.path / "checkpoint.pt"

    def pictures(self, kind: str) -> Path:
        """`kind` is "calibration" or "validation", which export needs, or the unfinished run's "cache"."""
        return self.path / "pictures" / kind

    def weights(self, which: Literal["best", "last"]) -> Path:
        return self.path / f"{which}.safetensors"

    def clear(self) -> None:
        """Remove an earlier run's results, and nothing that a person put here."""
        for folder in (self.path / "tensorboard", self.pictures("calibration"), self.pictures("validation")):
            shutil.rmtree(folder, ignore_errors=True)
        files = (self.path / name for name in ("history.json", "curves.png", "samples.jpg"))
        for file in (self.checkpoint, self.weights("best"), self.weights("last"), *files):
            file.unlink(missing_ok=True)

    def record(self) -> RunRecord:
        if not self.record_path.is_file():
            raise InputError(
                f"{self.path} is not a run folder: it has no run.json. Give the --out of `edgefish train`."
            )
        values = _read_json(self.record_path)
        check_format(values, FORMAT, self.record_path)
        return validated(RunRecord, values, self.record_path)

    def write_record(self, record: RunRecord) -> None:
        write_atomically(self.record_path, record.model_dump_json(indent=1))

    def history(self) -> list[dict[str, Any]]:
        """A row for each epoch that was scored."""
        path = self.path / "history.json"
        return _read_json(path) if path.is_file() else []

    def write_history(self, history: list[dict[str, Any]]) -> None:
        write_atomically(self.path / "history.json", json.dumps(history))

    def write_weights(self, which: Literal["best", "last"], network: Network) -> None:
        write_atomically(self.weights(which), weights_bytes(network.state_dict()))

    def network(self) -> tuple[Network, str]:
        """The best network, ready for inference, and its weights' fingerprint."""
        record, path = self.record(), self.weights("best")
        if not path.is_file():
            raise InputError(f"{self.path} has not finished an epoch. Continue it with `edgefish train --resume`.")
        if (done := epochs_done(self.history())) < (epochs := record.config.epochs or 0):
            log.warning(f"Warning: {self.path} has had only {done} of its {epochs} epochs. Train it with --resume.")
        network, content = build_network(record.config, record.spec), path.read_bytes()
        try:
            network.load_state_dict(safetensors.torch.load(content))
        except (safetensors.SafetensorError, RuntimeError):
            raise InputError(f"{path} is damaged, or from another run. Copy the run folder again.") from None
        return network.eval(), hashlib.sha256(content).hexdigest()[:16]


def weights_bytes(state: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous().cpu() for name, tensor in state.items()})


def epochs_done(history: list[dict[str, Any]]) -> int:
    return history[-1]["epoch"] if history else 0


def best_epoch(history: list[dict[str, Any]]) -> dict[str, Any]:
    return max(history, key=lambda row: (row["score"], row["epoch"]))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Copy the run folder again.") from None
