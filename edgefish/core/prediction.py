"""From one picture's scores to its mask and measurements. Full-size work happens only on request."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edgefish.core.backend import BODY, BORDER, LESION
from edgefish.core.errors import EdgefishError
from edgefish.core.geometry import Fit, Size, resize, resize_labels
from edgefish.core.metrics import is_flagged
from edgefish.core.spec import ModelSpec, Shape

CLOSE_UP = 0.1  # of the picture, for one fish. In tank frames the largest covers up to 0.05


class NonFiniteScores(EdgefishError):
    """The network's output holds NaN or infinity. That is a fault, never "background"."""


@dataclass(frozen=True)
class Lesion:
    """One connected lesion. Lengths and areas are in the source picture's pixels."""

    disease: str
    area: float
    box: tuple[float, float, float, float]  # left, top, right, bottom
    irregularity: float  # perimeter^2 / (4 pi area): 1 for a disc
    confidence: float  # mean probability that its pixels are lesion
    disease_confidence: float  # of the named disease; for a lesion of uncertain type, of the likeliest


@dataclass(frozen=True)
class Measurement:
    """All the lesions of one picture together. What does not apply is None."""

    lesion_area: float
    body_area: float | None
    share_of_body: float | None
    share_of_picture: float
    lesion_count: int
    irregularity: float | None  # this and the confidence are means weighted by area
    disease: str | None  # the one that covers most
    confidence: float | None


def finite(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise NonFiniteScores("The model's output is not finite. Export it again at a higher precision.")
    return logits


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(0))
    return odds / odds.sum(0)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


class Prediction:
    def __init__(self, spec: ModelSpec, fit: Fit, maps: np.ndarray, disease: np.ndarray) -> None:
        """`maps` (3, h, w) and `disease` (diseases, h', w') are one picture's part of `Scores`."""
        self.spec = spec
        self.fit = fit
        self.maps, self._padded_maps = fit.unpad(finite(maps)), maps
        self._disease_logits = finite(disease)

    def at_threshold(self, threshold: float) -> "Prediction":
        """The same scores, with lesion wherever its probability is above `threshold`."""
        spec = self.spec.model_copy(update={"lesion_threshold": threshold})
        return Prediction(spec, self.fit, self._padded_maps, self._disease_logits)

    @property
    def better_shape(self) -> Shape | None:
        """For a still: the frame shape takes a close-up's scales for lesions, and the other loses small fish."""
        if self.fit.canvas != self.spec.photo_size:
            return "photo" if self.is_close_up else None
        return "frame" if self.spec.may_be_frame(self.fit.source) and not self.is_close_up else None

    @property
    def is_close_up(self) -> bool:
        """Without their rims, the fish of a school do not pass for one large one."""
        cores = ((self.maps[BODY] > 0) & (self.maps[BORDER] < 0)).view(np.uint8)
        areas = cv2.connectedComponentsWithStats(cores, connectivity=4)[2][1:, cv2.CC_STAT_AREA]
        return bool(self.spec.classes.body and areas.max(initial=0) >= CLOSE_UP * cores.size)

    @property
    def is_misshapen(self) -> bool:
        """A close-up on the frame shape, which must not replace a first look."""
        return self.fit.canvas != self.spec.photo_size and self.is_close_up

    @cached_property
    def mask(self) -> np.ndarray:
        """uint8 class ids at the source picture's size."""
        return self.mask_at(self.fit.source)

    def mask_at(self, size: Size) -> np.ndarray:
        if self.spec.classes.body:
            mask = (resize(self.maps[BODY], size) > 0).view(np.uint8)
        else:
            mask = np.zeros(size[::-1], np.uint8)
        if self._has_lesion:
            lesion = resize(self.maps[LESION], size) > self.spec.lesion_logit
            np.copyto(mask, resize_labels(self._class_of_cell, size), where=lesion)
        return mask

    @cached_property
    def confidence(self) -> np.ndarray:
        """float32 probability of each pixel's verdict (background, body or lesion), at the source picture's size."""
        return self.confidence_at(self.fit.source)

    def confidence_at(self, size: Size) -> np.ndarray:
        lesion = resize(self.maps[LESION], size)
        probability = sigmoid(lesion)
        otherwise = 1 - probability
        if self.spec.classes.body:
            otherwise *= sigmoid(np.abs(resize(self.maps[BODY], size)))
        return np.where(lesion > self.spec.lesion_logit, probability, otherwise)

    @cached_property
    def _disease_probabilities(self) -> np.ndarray:
        """(diseases, h, w) on the grid of `maps`, worked out only around the lesions."""
        left, top, width, height = cv2.boundingRect(self._lesion_cells.view(np.uint8))
        rows, columns = self._lesion_cells.shape
        near = np.s_[max(0, top - 1) : min(rows, top + height + 1), max(0, left - 1) : min(columns, left + width + 1)]
        probabilities = np.zeros((len(self._disease_logits), rows, columns), np.float32)
        probabilities[:, near[0], near[1]] = softmax(np.stack([plane[near] for plane in self.disease_planes()]))
        return probabilities

    def disease_planes(self) -> list[np.ndarray]:
        """Each disease's logits on the grid of `maps`."""
        return [self.fit.unpad(resize(plane, Size.of(self._padded_maps[0]))) for plane in self._disease_logits]

    @cached_property
    def lesions(self) -> list[Lesion]:
        """Largest first."""
        if not self._has_lesion:
            return []
        size = self.fit.detail
        logits, found = self._measured_lesions
        # Outlines give the boxes several times faster than connectedComponentsWithStats.
        outlines, nesting = cv2.findContours(found, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        classes = resize_labels(self._class_of_cell, size)
        x_scale, y_scale = (source / side for source, side in zip(self.fit.source, size, strict=True))
        cell_rows, cell_columns = self.maps.shape[1:]
        lesions = []
        for index, outline in enumerate(outlines):
            if nesting[0, index, 3] >= 0:  # a hole
                continue
            left, top, width, height = cv2.boundingRect(outline)
            window = np.s_[top : top + height, left : left + width]
            labels = cv2.connectedComponents(found[window])[1]
            inside = labels == labels[outline[0, 0, 1] - top, outline[0, 0, 0] - left]
            disease = int(np.bincount(classes[window][inside]).argmax()) - self.spec.classes.first_disease
            rows, columns = np.nonzero(inside)
            cells = (rows + top) * cell_rows // size.height, (columns + left) * cell_columns // size.width
            likelihoods = self._disease_probabilities[:, cells[0], cells[1]].mean(1)
            lesions.append(
                Lesion(
                    disease=self.spec.classes.diseases[disease],
                    area=len(rows) * x_scale * y_scale,
                    box=(left * x_scale, top * y_scale, (left + width) * x_scale, (top + height) * y_scale),
                    irregularity=irregularity(inside),
                    confidence=float(sigmoid(logits[window][inside]).mean()),
                    disease_confidence=float(likelihoods[disease] if disease < len(likelihoods) else likelihoods.max()),
                )
            )
        return sorted(lesions, key=lambda lesion: -lesion.area)

    @cached_property
    def measurement(self) -> Measurement:
        lesions, source = self.lesions, self.fit.source
        area = float(sum(lesion.area for lesion in lesions))
        body_area = None
        if self.spec.classes.body:
            size = self.fit.detail
            body = (resize(self.maps[BODY], size) > 0).view(np.uint8)
            if lesions:
                body |= self._measured_lesions[1]
            body_area = int(np.count_nonzero(body)) * source.area / size.area
        by_disease: dict[str, float] = {}
        for lesion in lesions:
            by_disease[lesion.disease] = by_disease.get(lesion.disease, 0) + lesion.area
        return Measurement(
            lesion_area=area,
            body_area=body_area,
            share_of_body=min(1.0, area / body_area) if body_area else None,
            share_of_picture=area / source.area,
            lesion_count=len(lesions),
            irregularity=sum(lesion.irregularity * lesion.area for lesion in lesions) / area if area else None,
            disease=max(by_disease, key=by_disease.__getitem__, default=None),
            confidence=sum(lesion.confidence * lesion.area for lesion in lesions) / area if area else None,
        )

    @property
    def flagged(self) -> bool:
        """Whether its lesions are enough to report."""
        figures, area = self.measurement, self.fit.source.area
        fish_share = 1 if figures.body_area is None else figures.body_area / area
        return is_flagged(figures.share_of_picture, fish_share, self.spec.min_lesion_share)

    @cached_property
    def _measured_lesions(self) -> tuple[np.ndarray, np.ndarray]:
        """The logits, and a uint8 mask of those above the threshold, in no finer detail than the network saw."""
        logits = resize(self.maps[LESION], self.fit.detail)
        return logits, (logits > self.spec.lesion_logit).view(np.uint8)

    @cached_property
    def _lesion_cells(self) -> np.ndarray:
        return self.maps[LESION] > self.spec.lesion_logit

    @cached_property
    def _has_lesion(self) -> bool:
        return bool(self.spec.classes.diseases) and bool(self._lesion_cells.any())

    @cached_property
    def _class_of_cell(self) -> np.ndarray:
        """The disease's class id for each cell that may hold lesion pixels."""
        first = self.spec.classes.first_disease
        if len(self.spec.classes.diseases) == 1:
            return np.full(self.maps.shape[1:], first, np.uint8)
        probabilities = self._disease_probabilities
        if not self.spec.disease_per_lesion:
            return (probabilities.argmax(0) + first).astype(np.uint8)
        inside = self._lesion_cells
        count, labels = cv2.connectedComponents(inside.view(np.uint8))
        cells = np.flatnonzero(inside)
        owners = labels.take(cells).astype(np.intp)
        votes = np.stack([np.bincount(owners, plane.take(cells), count) for plane in probabilities])
        classes = np.zeros(inside.shape, np.uint8)
        sure = votes.max(0) >= self.spec.naming_confidence * votes.sum(0)
        classes.put(cells, np.where(sure, votes.argmax(0), len(votes))[owners] + first)
        # Interpolated lesion pixels reach into the neighbouring cells.
        return np.where(inside, classes, cv2.dilate(classes, np.ones((3, 3), np.uint8)))


def irregularity(region: np.ndarray) -> float:
    """perimeter^2 / (4 pi area) of a connected boolean region's outline."""
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = cv2.approxPolyDP(contours[0], 0.9, closed=True)  # a pixel staircase is no roughness
    perimeter = cv2.arcLength(outline, closed=True)
    # The outline joins pixel centres, so grow it by half a pixel all round.
    area = cv2.contourArea(outline) + perimeter / 2 + math.pi / 4
    return max(1.0, (perimeter + math.pi) ** 2 / (4 * math.pi * area))
