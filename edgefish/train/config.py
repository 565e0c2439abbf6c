"""Training settings. A variant is a few lines; a recipe file and the command line override it, in that order."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from edgefish.core.errors import InputError
from edgefish.core.files import validated
from edgefish.core.geometry import Size, SizeSetting
from edgefish.models.pretrained import RANDOM
from edgefish.models.transunet import Dimensions
from edgefish.models.transunet_weights import PARTS

FINE_TUNING_RATE = 0.25  # with --init, the default learning rate's share of the usual one

Augmentation = Literal[
    "warp",
    "paste",
    "school",
    "water",
    "flip-rotate",
    "flips-rotate-20",
    "brightness-contrast",
    "noise-blur",
    "masking",
    "randaugment",
    "fda",
]


class TrainConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = "edge"
    network: Literal["edge", "transunet", "cnn", "classifier"] = "edge"
    backbone: Literal["mobilenet", "mobilenet-short", "dinov2"] = "mobilenet"  # of "edge"
    cgle: bool = True
    cfdr: bool = True
    lpfa: bool = False
    lpfa_probability: float = Field(0.5, ge=0, le=1)
    lpfa_warmup: int = Field(10, ge=0)
    dimensions: Dimensions = Dimensions()  # of the paper's network
    dropout: float = Field(0.1, ge=0, lt=1)  # in its transformer
    weights: str = "hub"
    init: Path | None = None
    flops: float | None = Field(None, gt=0, lt=1)  # compress `init` to this share first
    slimming: dict[str, int] = {}  # what that came to, as in models.slimming
    teacher: Path | None = None
    teacher_share: float = Field(1.0, ge=0, le=1)  # of each batch. At 0 it only labels the unlabelled pictures
    unlabelled: tuple[Path, ...] = ()
    qat: bool = False
    hold_statistics: bool = False  # BatchNorm keeps those of `init`

    size: SizeSetting | None = None  # None: from the data
    frame_size: SizeSetting | None = Size(512, 288)  # None: the same as `size`
    body_class: str = "auto"
    healthy: tuple[Path, ...] = ()
    split_by: Literal["group", "file"] = "group"
    resplit: bool = False
    split_ratios: tuple[float, float, float] = (0.8, 0.1, 0.1)
    augment: tuple[Augmentation, ...] = ("warp", "paste", "school", "water")
    window: int = Field(256, ge=64, multiple_of=32)  # with "warp", a segmenter trains on views no larger than this

    seed: int = Field(0, ge=0)
    epochs: int | None = Field(None, ge=1)  # None: from the amount of data
    batch_size: int = Field(8, ge=2)
    micro_batch: int | None = Field(None, ge=2)  # pictures in one forward pass; None: the whole batch
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: float = Field(2e-3, gt=0)
    backbone_rate: float = Field(0.05, ge=0)  # with adamw, the pretrained filters' share of the learning rate
    min_learning_rate: float = Field(1e-5, ge=0)
    schedule: Literal["cosine", "polynomial", "constant"] = "cosine"
    weight_decay: float = Field(0.05, ge=0)
    weight_noise: float = Field(0.025, ge=0, le=1)  # about three times INT8's rounding error
    clip_gradients: bool = True
    average_weights: bool = True
    checkpointing: bool = False
    precision: Literal["auto", "no", "bf16", "fp16"] = "auto"

    @model_validator(mode="after")
    def _consistent(self) -> "TrainConfig":
        if self.task == "classify" and (self.lpfa or self.cgle or self.cfdr):
            raise ValueError("lpfa, cgle and cfdr are for segmenters")
        if self.backbone == "dinov2" and self.cgle:
            raise ValueError("edge-dino has no cgle")
        if self.network == "cnn" and self.weights not in ("hub", RANDOM):
            raise ValueError("cnn always starts from random weights")
        if self.unlabelled and not self.teacher:
            raise ValueError("unlabelled pictures need a teacher to label them")
        if (self.qat or self.flops or self.hold_statistics) and not self.init:
            raise ValueError("qat, flops and hold_statistics fine-tune a trained model: name it as init")
        if self.task == "segment" and self.resplit:
            raise ValueError("resplit is for class folders")
        if min(self.split_ratios) < 0 or abs(sum(self.split_ratios) - 1) > 0.011:
            raise ValueError("split_ratios are the shares of train, val and test, and add up to 1")
        return self

    @property
    def task(self) -> Literal["segment", "classify"]:
        return "classify" if self.network in ("cnn", "classifier") else "segment"


_PAPER: dict[str, Any] = {
    "network": "transunet",
    "size": "512x512",
    "frame_size": None,
    "augment": [],
    "window": 2048,
    "epochs": 200,
    "batch_size": 16,
    "micro_batch": 4,
    "checkpointing": True,
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "min_learning_rate": 1e-4,
    "schedule": "polynomial",
    "weight_decay": 1e-4,
    "weight_noise": 0.0,
    "clip_gradients": False,
    "average_weights": False,
}
_CLASSIFIER = {"frame_size": None, "cgle": False, "cfdr": False, "batch_size": 32, "weight_noise": 0.0}

VARIANTS: dict[str, dict[str, Any]] = {
    "edge": {},
    "edge-fast": {"backbone": "mobilenet-short", "cgle": False, "cfdr": False},
    "edge-dino": {"backbone": "dinov2", "cgle": False, "backbone_rate": 0.015, "weight_noise": 0.0},
    "transunet": {**_PAPER, "cgle": False, "cfdr": False},
    "cgle-cfdr": _PAPER,
    "full": {**_PAPER, "lpfa": True},
    "classifier": {**_CLASSIFIER, "network": "classifier", "size": "224x224", "augment": ["warp", "water"]}
    | {"learning_rate": 1e-3, "backbone_rate": 0.15},
    "cnn": {**_CLASSIFIER, "network": "cnn", "size": "256x256", "augment": ["flips-rotate-20"], "epochs": 200}
    | {"optimizer": "adam", "learning_rate": 1e-3, "schedule": "constant", "weight_decay": 0.0}
    | {"clip_gradients": False, "average_weights": False},
}


def make_config(settings: dict[str, Any], source: object = "settings") -> TrainConfig:
    variant = settings.get("model", "edge")
    if not isinstance(variant, str) or variant not in VARIANTS:
        raise InputError(f"{source}: there is no model '{variant}'. Choose from {', '.join(VARIANTS)}.")
    config = validated(TrainConfig, VARIANTS[variant] | settings, source)
    if config.weights == PARTS:
        config = config.model_copy(update={"dimensions": replace(config.dimensions, batch_norm=True)})
    if config.init and "learning_rate" not in settings:
        config = config.model_copy(update={"learning_rate": FINE_TUNING_RATE * config.learning_rate})
    return config
