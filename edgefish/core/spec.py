"""What travels with a model: its classes, input shapes and thresholds."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from edgefish.core.clarity import brightened
from edgefish.core.classes import UNCERTAIN, ClassScheme
from edgefish.core.geometry import Fit, Size, resize

# "photo" serves photos and batches of fish crops; "frame" serves whole camera frames.
Shape = Literal["photo", "frame"]


class ModelSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    variant: str
    task: Literal["segment", "classify"] = "segment"
    classes: ClassScheme  # a classifier's classes are all in `diseases`, the healthy one too
    photo_size: Size
    frame_size: Size
    lesion_threshold: float = Field(0.5, gt=0, lt=1)
    min_lesion_share: float = Field(0.005, ge=0, lt=1)  # of a fish, for it to be flagged
    disease_per_lesion: bool = True  # False keeps the paper's argmax at each pixel
    naming_confidence: float = Field(0, ge=0, le=1)  # a lesion whose disease is less likely than this is UNCERTAIN
    knows_grey: bool = False  # it learnt lesions from pictures without colour too
    least_brightness: int = Field(0, ge=0, le=255)  # that it learnt from; see core.clarity.brightened
    synthetic: bool = False

    def naming_above(self, confidence: float) -> "ModelSpec":
        diseases = self.classes.diseases[:-1] if self.naming_confidence else self.classes.diseases
        classes = ClassScheme(body=self.classes.body, diseases=diseases + (UNCERTAIN,) * (confidence > 0))
        return self.model_copy(update={"classes": classes, "naming_confidence": confidence})

    def as_trained(self) -> "ModelSpec":
        """With only the classes that the network scores."""
        return self.naming_above(0)

    @property
    def lesion_logit(self) -> float:
        return math.log(self.lesion_threshold / (1 - self.lesion_threshold))

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """Those that need a graph of their own."""
        return ("photo",) if self.frame_size == self.photo_size else ("photo", "frame")

    def size(self, shape: Shape) -> Size:
        return self.frame_size if shape == "frame" else self.photo_size

    def shape_for(self, picture: Size) -> Shape:
        """A still picture takes the frame shape if that both pads it less and keeps more of its detail."""
        photo, frame = Fit(picture, self.photo_size), Fit(picture, self.frame_size)
        pads_less = frame.content.area / frame.canvas.area > photo.content.area / photo.canvas.area
        return "frame" if pads_less and self._frame_keeps_more(picture) else "photo"

    def may_be_frame(self, picture: Size) -> bool:
        """With a body class, the size of its fish has the last word."""
        return self._frame_keeps_more(picture) if self.classes.body else self.shape_for(picture) == "frame"

    def detail(self, picture: Size) -> Size:
        """The most of a still picture that a look at all of it may use."""
        return self.fit(picture, "frame" if self.may_be_frame(picture) else "photo").content

    def _frame_keeps_more(self, picture: Size) -> bool:
        return min(Fit(picture, self.frame_size).scale, 1) > Fit(picture, self.photo_size).scale

    def fit(self, picture: Size, shape: Shape | None = None) -> Fit:
        return Fit(picture, self.size(shape or self.shape_for(picture)))

    def canvas(self, rgb: np.ndarray, fit: Fit) -> np.ndarray:
        """The network's input for a picture whose lesions are to be judged."""
        return fit.place(brightened(resize(rgb, fit.content), self.least_brightness))
