"""`train --teacher`: learning another model's scores on the student's own views, and its labels for new pictures."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edgefish.core.backend import BODY, LESION
from edgefish.core.classes import BACKGROUND, IGNORE, ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.core.model import Model
from edgefish.core.spec import ModelSpec
from edgefish.data.cache import AnySample
from edgefish.data.sample import ClassSample, Labels, Sample
from edgefish.data.unlabelled import Unlabelled
from edgefish.train.backend import torch_model
from edgefish.train.losses import mean
from edgefish.train.networks import SIZE_STEP
from edgefish.train.warm_start import Trained

TEMPERATURE = 2.0


class Teacher:
    """Any network can teach any other of its task: they meet in the form of core.backend.Scores.

    It is no torch module, so it stays out of the optimiser and of checkpoints.
    """

    def __init__(self, trained: Trained, student: ModelSpec) -> None:
        self.network, self.spec, self.student = trained.network.requires_grad_(False), trained.spec, student
        if self.spec.task != student.task:
            raise InputError("A segmenter and a classifier cannot teach each other. Choose another --teacher.")
        self._step = SIZE_STEP[trained.config.network]
        ours, theirs = ([name.casefold() for name in spec.classes.diseases] for spec in (student, self.spec))
        self._ours = [index for index, name in enumerate(ours) if name in theirs]
        self._theirs = [theirs.index(ours[index]) for index in self._ours]
        self.unknown = [name for name in student.classes.diseases if name.casefold() not in theirs]
        if student.task == "classify" and len(self._ours) < max(len(ours), len(theirs)):
            raise InputError(f"The teacher's classes ({', '.join(theirs)}) differ from the data's. Choose another.")

    def loss(self, pictures: Tensor, scores: dict[str, Tensor], mask: Tensor) -> Tensor:
        """`scores` are the student's, for (N, 3, H, W) `pictures` labelled by `mask`. Only what both know is taught."""
        with torch.no_grad():
            lesson = self.network.as_scores(self.network(_scaled(pictures, self._size_for(pictures))))
        loss, where = pictures.new_zeros(()), pictures.new_ones(len(pictures), 1, 1, 1)
        if "maps" in scores:
            ours, theirs = _softened(scores["maps"], lesson["maps"])
            targets = {LESION: theirs[:, LESION].sigmoid(), BODY: theirs[:, BODY].sigmoid()}
            for name in self.unknown:  # the teacher would call it healthy skin
                outlined = (mask[:, None] == self.student.classes.names.index(name)).float()
                targets[LESION] = torch.maximum(targets[LESION], _scaled(outlined, ours.shape[2:])[:, 0])
            for plane, known in ((LESION, "diseases"), (BODY, "body")):
                if getattr(self.spec.classes, known) and getattr(self.student.classes, known):
                    loss = loss + F.binary_cross_entropy_with_logits(ours[:, plane], targets[plane])
            where = lesson["maps"][:, LESION, None].float().sigmoid()
        if len(self._ours) > 1:
            ours, theirs = _softened(_picked(scores["disease"], self._ours), _picked(lesson["disease"], self._theirs))
            unlike = F.kl_div(ours.log_softmax(1), theirs.softmax(1), reduction="none").sum(1, keepdim=True)
            loss = loss + (0.1 if "maps" in scores else 1) * mean(unlike, _scaled(where, ours.shape[2:]))
        return TEMPERATURE**2 * loss  # which keeps the gradients' size

    def labelled(self, photos: Sequence[Unlabelled]) -> list[AnySample]:
        if self.student.classes.diseases and not self._ours:
            raise InputError(
                "The teacher knows none of the data's diseases, so it cannot label pictures for them. "
                "Leave out --unlabelled, or train a teacher on this data first."
            )
        model, samples = torch_model(self.network, self.spec), list[AnySample]()
        for photo, key, size in photos:
            known: dict[str, Any] = {"path": photo.path, "key": key, "size": size, "read_photo": photo.read}
            if self.spec.task == "classify":
                likeliest = np.argmax([*model.classify(photo.read(self.spec.fit(size).content)).values()])
                samples.append(ClassSample(**known, split="train", label=self._theirs.index(int(likeliest)), group=0))
            else:
                read = partial(self._outlined, model, photo.read, size)
                samples.append(
                    Sample(**known, split="train", body_known=bool(self.spec.classes.body), read_labels=read)
                )
        return samples

    def _outlined(self, model: Model, read: Any, source: Size, size: Size) -> Labels:
        mask = model.predict(read(self.spec.detail(source)), source, read).mask_at(size)
        return Labels.of(self._class_ids(self.student.classes, self.spec.classes)[mask])

    def _class_ids(self, ours: ClassScheme, theirs: ClassScheme) -> np.ndarray:
        """The student's id for each of the teacher's. A disease that the student lacks is not judged."""
        ids = np.full(len(theirs.names), IGNORE, np.uint8)
        ids[: theirs.first_disease] = [BACKGROUND, ours.first_disease - 1][: theirs.first_disease]
        ids[[theirs.first_disease + index for index in self._theirs]] = np.add(self._ours, ours.first_disease)
        return ids

    def _size_for(self, pictures: Tensor) -> tuple[int, int]:
        """Height and width at the scale that the teacher is used to."""
        if self.spec.task == "classify":
            return self.spec.photo_size.height, self.spec.photo_size.width
        zoom = (self.spec.photo_size.area / self.student.photo_size.area) ** 0.5
        size = Size(round(zoom * pictures.shape[3]), round(zoom * pictures.shape[2])).rounded(self._step)
        return size.height, size.width


def _picked(planes: Tensor, channels: list[int]) -> Tensor:
    """Indexing by a list would copy that to the GPU, which a CUDA graph cannot record."""
    return torch.stack([planes[:, channel] for channel in channels], 1)


def _softened(ours: Tensor, theirs: Tensor) -> tuple[Tensor, Tensor]:
    """Both logits on the coarser of their grids."""
    grid = min(ours.shape[2:], theirs.shape[2:])
    return _scaled(ours.float(), grid) / TEMPERATURE, _scaled(theirs.float(), grid) / TEMPERATURE


def _scaled(planes: Tensor, grid: Sequence[int]) -> Tensor:
    if planes.shape[2:] == tuple(grid):
        return planes
    return F.interpolate(planes, tuple(grid), mode="area" if grid[0] < planes.shape[2] else "bilinear")
