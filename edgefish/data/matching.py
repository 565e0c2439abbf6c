"""Whether two photos are one picture: keypoints propose an alignment, and the pixels must then agree.

Keypoints alone would join every fish that was photographed on one measuring board.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from edgefish.core.geometry import Size, resize
from edgefish.data.source import Photo

SIDE = 160  # of a square thumbnail; others have the same area
KEYPOINTS = 160
MIN_INLIERS = 5

# A SIFT descriptor is 4x4 cells of 8 directions. Mirroring the picture reverses its rows and its directions.
MIRROR = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class View(NamedTuple):
    grey: np.ndarray  # uint8 thumbnail
    points: np.ndarray  # float32 Nx2 on the thumbnail, strongest first
    descriptors: np.ndarray  # uint8 Nx128 RootSIFT, of length 512


def describe(photo: Photo) -> list[View]:
    """The photo in proportion and, if it is wide or tall, squashed to a square as many data sets store it."""
    full = photo.size()
    size = Size(*(min(4 * SIDE, max(16, round(SIDE * side / full.area**0.5))) for side in full))
    sizes = [size, Size(SIDE, SIDE)] if max(full) > 1.4 * min(full) else [size]
    grey = cv2.cvtColor(photo.decode(Size(max(size.width, SIDE), max(size.height, SIDE))), cv2.COLOR_RGB2GRAY)
    return [_view(resize(grey, size)) for size in sizes]


def are_copies(first: View, second: View, strict: bool) -> bool:
    """If `strict`, two pictures from a camera that has not moved may hardly differ at all."""
    return any(
        _pixels_agree(first.grey, second.grey, matrix, 0.02 if strict and _is_still(matrix, first, second) else 0.1)
        for matrix in _alignments(first, second)
    )


def _is_still(matrix: np.ndarray, first: View, second: View) -> bool:
    """Whether the alignment lays the one on the other corner to corner, within a few pixels."""
    stretch = np.eye(2, 3) * np.divide(Size.of(second.grey), Size.of(first.grey))[:, None]
    return bool((np.abs(matrix - stretch) @ (*Size.of(first.grey), 1)).max() < 5)


def _view(grey: np.ndarray) -> View:
    sift = cv2.SIFT.create(2 * KEYPOINTS, contrastThreshold=0.01, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(grey, None)
    if not keypoints:
        return View(grey, np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8))
    # Larger blobs survive blur and reduction, so they go first.
    best = np.argsort([-point.response * point.size**0.5 for point in keypoints], kind="stable")[:KEYPOINTS]
    root = np.sqrt(descriptors[best] / descriptors[best].sum(1, keepdims=True).clip(1))
    points = np.array([keypoints[index].pt for index in best], np.float32)
    return View(grey, points, (root * 512).round().clip(max=255).astype(np.uint8))


def _alignments(first: View, second: View) -> Iterator[np.ndarray]:
    """Plausible affine maps from `first` to `second`: a plain one and a mirrored one at most."""
    if min(len(first.points), len(second.points)) < MIN_INLIERS:
        return
    ours, theirs = first.descriptors.astype(np.float32) / 512**2, second.descriptors.astype(np.float32)
    for mirrored in (False, True):
        likeness = ours @ (theirs[:, MIRROR] if mirrored else theirs).T
        rows, nearest = np.arange(len(ours)), likeness.argmax(1)
        best = likeness[rows, nearest]
        mutual = best == likeness.max(0)[nearest]
        likeness[rows, nearest] = 0
        kept = mutual & (1 - best < 0.85**2 * (1 - likeness.max(1)))  # Lowe's ratio, on squared distances
        if kept.sum() < MIN_INLIERS:
            continue
        source, target = first.points[kept], second.points[nearest[kept]]
        matrix, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2.5, maxIters=300)
        if matrix is None or not np.isfinite(matrix).all() or (np.linalg.det(matrix[:, :2]) < 0) != mirrored:
            continue
        longer, shorter = np.linalg.svd(matrix[:, :2], compute_uv=False)
        spots = set(map(tuple, source[inliers.ravel() > 0].round().tolist()))  # one spot can hold two keypoints
        if len(spots) >= MIN_INLIERS and shorter > 1 / 5 and longer < min(5, 3 * shorter):
            yield matrix


def _pixels_agree(first: np.ndarray, second: np.ndarray, matrix: np.ndarray, leeway: float) -> bool:
    """Whether the fine detail correlates nearly everywhere that the aligned thumbnails have any.

    The middle counts most: the fish is there, while a rotated or shifted copy has its filler at the edges.
    """
    zoom = abs(np.linalg.det(matrix[:, :2])) ** 0.5
    if zoom < 1:  # compare on the coarser of the two
        first, second, matrix, zoom = second, first, cv2.invertAffineTransform(matrix), 1 / zoom

    def aligned(picture: np.ndarray, border: int) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix, Size.of(first), flags=flags, borderMode=border)

    ours = cv2.GaussianBlur(first.astype(np.float32), (0, 0), 1)
    theirs = aligned(cv2.GaussianBlur(second.astype(np.float32), (0, 0), zoom), cv2.BORDER_REPLICATE)
    weight = np.minimum(_middle(*first.shape), aligned(_middle(*second.shape), cv2.BORDER_CONSTANT))
    unclipped = np.maximum(ours, theirs) < 245  # brightening wipes the detail out of highlights
    ours, theirs = (picture - cv2.blur(picture, (7, 7)) for picture in (ours, theirs))
    our_energy, their_energy, shared = (cv2.blur(x, (9, 9)) for x in (ours * ours, theirs * theirs, ours * theirs))
    judged = (weight > 0.002) & unclipped & (np.maximum(our_energy, their_energy) > 3)
    correlation = shared[judged] / np.sqrt((our_energy * their_energy)[judged].clip(0) + 0.1)
    weight, same, different = weight[judged], correlation > 0.7, correlation < 0.3
    total = weight.sum()
    mostly_same = same.sum() > 0.03 * first.size and weight[same].sum() > 0.7 * total
    return mostly_same and weight[different].sum() < leeway * total


@lru_cache(64)
def _middle(height: int, width: int) -> np.ndarray:
    return np.outer(np.hanning(height), np.hanning(width)).astype(np.float32)
