"""What the user may set for the camera loop."""

import math
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints, field_validator

from edgefish.core.clarity import DARK_BELOW
from edgefish.core.geometry import WHOLE, Box
from edgefish.core.spec import ModelSpec

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Camera(Strict):
    name: Name
    tank: Name
    source: SecretStr  # it may hold a password
    region: Box = WHOLE  # the part of the picture to watch
    fps: float | None = Field(default=None, gt=0)  # look at no more frames than this each second
    timeout: float = Field(default=5.0, gt=0, le=600)  # seconds without a picture before a live camera is offline
    decoder: str = "auto"  # for RTSP: "software", or the GStreamer elements that decode
    options: dict[str, str] = {}  # for FFmpeg, such as a USB camera's video_size

    @field_validator("region")
    @classmethod
    def _inside_the_picture(cls, box: Box) -> Box:
        if not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
            raise ValueError("write it as [left, top, right, bottom] in shares of the picture, from 0 to 1")
        return box


class Thresholds(Strict):
    lesion: float | None = Field(default=None, gt=0, lt=1)  # a pixel's probability; by default the model's own
    fish: float = Field(default=0.8, gt=0, lt=1)  # a passage's mean probability of being a fish
    min_lesion_share: float | None = Field(default=None, ge=0, lt=1)  # of the body; by default the model's own
    min_fish_pixels: int = Field(default=80, ge=0)  # a shorter fish is not assessable
    min_sharpness: float = Field(default=0.11, ge=0, lt=1)  # nor is a more blurred one
    dark_below: int = Field(default=DARK_BELOW, ge=0, le=255)
    frozen_after: float = Field(default=30.0, gt=0)  # seconds without a new picture
    judge_grey: bool = False  # even with a model that learnt only from colour

    @property
    def fish_logit(self) -> float:
        return math.log(self.fish / (1 - self.fish))

    def applied_to(self, spec: ModelSpec) -> ModelSpec:
        changes = {
            "lesion_threshold": self.lesion,
            "min_lesion_share": self.min_lesion_share,
            "knows_grey": self.judge_grey or None,
        }
        return spec.model_copy(update={key: value for key, value in changes.items() if value is not None})


class LoopSettings(Strict):
    every_frame: bool = False  # run the model on unchanged scenes too
    views: int = Field(default=5, ge=2, le=32)  # inspected for each passage
    threads: int | None = Field(default=None, ge=1, le=256)  # for inference; by default one for each core
    thresholds: Thresholds = Thresholds()
