"""`train --init`: starting from a trained model, whose diseases may differ from the new data's."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from edgefish.core.classes import BACKGROUND, ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.model import Model
from edgefish.core.model_file import INIT_WEIGHTS, STARTER, ModelFile, model_path
from edgefish.core.spec import ModelSpec
from edgefish.data.sample import Labels, Sample
from edgefish.models.pretrained import RANDOM
from edgefish.models.transunet import resized_positions
from edgefish.train.backend import torch_model
from edgefish.train.config import TrainConfig
from edgefish.train.networks import Network, build_network, check_size
from edgefish.train.run_folder import RunFolder

# The layer that has a row for each class.
CLASS_LAYER = {"edge": "disease.", "transunet": "head.", "cnn": "dense.3.", "classifier": "backbone.classifier."}


@dataclass(frozen=True)
class Trained:
    network: Network
    config: TrainConfig
    spec: ModelSpec
    splits: dict[str, str]


def open_trained(model: Path) -> Trained:
    """A run folder, a .edgefish file or the starter, as a torch network."""
    path = model_path(model)
    if path.is_dir():
        record = RunFolder(path).record()
        return Trained(RunFolder(path).network()[0], record.config, record.spec, record.splits)
    file = ModelFile(path)
    settings, spec = _config_in(file), file.manifest.spec.as_trained()
    network = build_network(settings, spec.model_copy(update={"photo_size": settings.size})).eval()
    network.load_state_dict(safetensors.torch.load(file.read(INIT_WEIGHTS)))
    return Trained(network, settings, spec, file.manifest.splits)


def with_parents_model(settings: dict[str, Any]) -> dict[str, Any]:
    """Unless another is asked for, `--init` goes on with the same kind of model."""
    if "model" in settings or not isinstance(init := settings.get("init"), str | Path):
        return settings
    path = model_path(Path(init))
    before = RunFolder(path).record().config if path.is_dir() else _config_in(ModelFile(path))
    return before.model_dump(include={"model", "network", "backbone"}) | settings


def _config_in(file: ModelFile) -> TrainConfig:
    return TrainConfig.model_validate(file.manifest.provenance["config"])


def is_starter(model: Path) -> bool:
    return model_path(model).resolve() == model_path(STARTER).resolve()


def continued_config(config: TrainConfig, parent: Trained, settings: dict[str, Any]) -> TrainConfig:
    """The parent's form and sizes, unless `settings` has others. The starter's sizes suit only its own small photos."""
    path, before, kept = config.init, parent.config, dict[str, Any]()
    assert path
    if (before.network, before.backbone) != (config.network, config.backbone):
        raise InputError(f"{path} is a '{before.model}' model. Leave out --model.")
    if settings.get("weights", RANDOM) not in (RANDOM, "hub"):
        raise InputError("--init supplies the weights. Leave out --weights.")
    if not is_starter(path):
        kept |= {"size": before.size or parent.spec.photo_size, "frame_size": before.frame_size}
        kept |= before.model_dump(include={"resplit", "split_by", "split_ratios"})
    if before.model == config.model:
        kept |= before.model_dump(include={"cgle", "cfdr", "lpfa"})
    if config.qat and "healthy" not in settings:  # it goes on with the same lesson
        kept["healthy"] = before.healthy
        if gone := [folder for folder in before.healthy if not folder.is_dir()]:
            raise InputError(f"{path} also learnt from {gone[0]}, which is gone. Give its healthy photos as --healthy.")
    if before.body_class.casefold() == "none":
        kept["body_class"] = "none"
    kept = {key: value for key, value in kept.items() if key not in settings}
    config = config.model_copy(update=kept | {"weights": before.weights})  # pretrained filters are still spared
    check_size(config.size or parent.spec.photo_size, config, parent.spec)
    if before.slimming and (before.cgle, before.cfdr) != (config.cgle, config.cfdr):
        raise InputError(
            f"{path} is compressed, so it keeps its CGLE and CFDR as they are. Leave out --model, --cgle and --cfdr."
        )
    return config


def inherit(network: Network, classes: ClassScheme, parent: Trained) -> None:
    """Copy every weight that fits, and the rows of the background, the body and the diseases that both name."""
    kind, state = parent.config.network, network.state_dict()
    ours, theirs = (
        [*range(scheme.first_disease if kind == "transunet" else 0), *map(str.casefold, scheme.diseases)]
        for scheme in (classes, parent.spec.classes)
    )
    for name, tensor in parent.network.state_dict().items():
        if name.startswith(CLASS_LAYER[kind]):
            for shared in set(ours) & set(theirs):
                state[name][ours.index(shared)] = tensor[theirs.index(shared)]
        elif name == "positions":
            state[name].copy_(resized_positions(tensor, state[name].shape[1:3]))
        elif name in state and state[name].shape == tensor.shape:
            state[name].copy_(tensor)


def with_found_bodies(samples: list[Sample], parent: Trained) -> list[Sample]:
    """Where nobody outlined the fish, the parent does. Otherwise nothing would hold its fish finder in place."""
    if not parent.spec.classes.body:
        return samples
    model = torch_model(parent.network, parent.spec)
    return [
        sample if sample.body_known else replace(sample, body_known=True, read_labels=partial(_found, sample, model))
        for sample in samples
    ]


def _found(sample: Sample, model: Model, size: Size) -> Labels:
    rgb = sample.read_photo(model.spec.detail(sample.size))
    found = model.predict(rgb, sample.size, sample.read_photo).mask_at(size) > 0
    mask = sample.read_labels(size).mask
    return Labels.of(np.where(found & (mask == BACKGROUND), 1, mask).astype(np.uint8))
