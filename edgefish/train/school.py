"""Camera scenes made from photos: small whole fish, their shadows and decoys, against scenery with no fish in it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edgefish.core.geometry import Size, resize
from edgefish.data.synthetic.water import smooth_noise, window
from edgefish.train.augment import FISH, MASK, Another, Picture, Random, log_uniform, warped

SHARE = 0.25  # of the training views
CUT_OUT = Size(128, 64)
SHORTEST, LONGEST = 22, 170  # pixels, snout to tail


def cut_outs(picture: Picture) -> list[Picture]:
    """Its whole fish, each turned level and stretched to fill CUT_OUT."""
    found, numbers = [], picture.labels[..., FISH]
    for number in np.unique(numbers[numbers > 0]):
        own = numbers == number
        outline = max(cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
        centre, (length, depth), angle = cv2.minAreaRect(outline)
        if depth > length:
            length, depth, angle = depth, length, angle - 90
        at_edge = ((outline <= 1) | (outline >= np.array(Size.of(own)) - 2)).any(-1).mean()
        if at_edge < 0.06 and length >= 40 and depth >= 8:
            alone = picture._replace(labels=picture.labels * own[..., None])
            level = warped(alone, Size(round(length) + 4, round(depth) + 4), np.array(centre), angle, (1, 1))
            labels = cv2.resize(level.labels, CUT_OUT, interpolation=cv2.INTER_NEAREST_EXACT)
            found.append(Picture(resize(level.rgb, CUT_OUT), labels, True))
    return found


def school(picture: Picture, random: Random, another: Another, fish: Sequence[Picture]) -> Picture:
    if not fish or not picture.body_known or random.random() > SHARE:
        return picture
    size = Size.of(picture.rgb)
    rgb, labels = _scenery(picture, another(), random), np.zeros_like(picture.labels)
    usual, murk, fall = log_uniform(random, 30, 120), random.uniform(0, 0.65), random.normal(0, 0.2, 2)
    casts_shadows, kind = random.random() < 0.4, int(random.integers(len(fish)))
    for number in range(1, 2 + random.integers(max(2, round(2 * math.sqrt(size.area) / usual)))):
        length = float(np.clip(usual * log_uniform(random, 0.6, 1.6), SHORTEST, LONGEST))
        swimmer = _posed(fish[kind if random.random() < 0.4 else int(random.integers(len(fish)))], length, random)
        left, top = random.uniform(0, size) - np.divide(Size.of(swimmer.rgb), 2)
        body = swimmer.labels[..., FISH] > 0
        if casts_shadows:
            shade = cv2.GaussianBlur(body.astype(np.float32), (0, 0), length * random.uniform(0.02, 0.07))
            _lay(rgb, np.zeros_like(swimmer.rgb), shade * random.uniform(0.2, 0.6), (left, top) + fall * length)
        share = cv2.GaussianBlur(body.astype(np.float32), (0, 0), random.uniform(0.5, 1.1))
        here, there = window(rgb, round(left), round(top), Size.of(share))
        _lay(rgb, _veiled(swimmer.rgb, cv2.mean(rgb[here])[:3], murk, random), share, (left, top))
        np.copyto(labels[here][..., MASK], swimmer.labels[there][..., MASK], where=body[there])
        np.copyto(labels[here][..., FISH], number, where=body[there])
    return Picture(rgb, labels, True)


def _posed(fish: Picture, length: float, random: Random) -> Picture:
    depth = length / log_uniform(random, 1.7, 5)
    angle = random.uniform(-180, 180) if random.random() < 0.35 else random.normal(0, 18)
    scales = length / CUT_OUT.width * random.choice((-1, 1)), depth / CUT_OUT.height
    side = round(1.25 * length)
    return warped(fish, Size(side, side), np.divide(CUT_OUT, 2), angle, scales)


def _veiled(rgb: np.ndarray, water: Sequence[float], murk: float, random: Random) -> np.ndarray:
    """In another light, and partly the colour of the water."""
    haze, saturation = murk * random.uniform(0.5, 1.15), log_uniform(random, 0.4, 1.7)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * log_uniform(random, 0.45, 1.4)
    return cv2.transform(rgb, np.column_stack([(1 - haze) * mixing, haze * np.array(water)]))


def _scenery(picture: Picture, other: Picture, random: Random) -> np.ndarray:
    """Two pictures' backgrounds over mottled water, with poles and stones that were pasted in just as fish are."""
    size, shape = Size.of(picture.rgb), picture.rgb.shape[:2]
    roughness = random.uniform(0, 1)
    mottle = sum(smooth_noise(random, shape, cells) * roughness**octave for octave, cells in enumerate((3, 10, 32, 80)))
    colour = random.uniform(30, 200) * np.exp(random.normal(0, 0.25, 3))
    rgb = cv2.transform(np.dstack([mottle] * 3), np.c_[np.diag(colour * random.uniform(0.03, 0.25)), colour])
    rgb = rgb.clip(0, 255).astype(np.uint8)
    for layer in (other, picture):
        if layer.body_known and random.random() < 0.8:
            taken = cv2.dilate((layer.labels[::4, ::4, MASK] > 0).astype(np.float32), np.ones((7, 7), np.uint8))
            _lay(rgb, layer.rgb, resize(1 - cv2.blur(taken, (5, 5)), size), (0, 0))
    for _ in range(random.integers(5)):
        decoy, ends = np.zeros(shape, np.float32), random.uniform(-0.2, 1.2, (2, 2)) * size
        if random.random() < 0.5:
            cv2.polylines(decoy, [ends.astype(np.int32)], False, 1.0, round(log_uniform(random, 2, 30)))
        else:
            corners = ends[0] + random.normal(0, log_uniform(random, 5, 25), (7, 2))
            cv2.fillConvexPoly(decoy, cv2.convexHull(corners.astype(np.int32)), 1.0)
        texture = cv2.convertScaleAbs(cv2.flip(rgb, -1), alpha=random.uniform(0.3, 1.4), beta=random.uniform(0, 50))
        _lay(rgb, texture, cv2.blur(decoy, (3, 3)), (0, 0))
    return rgb


def _lay(rgb: np.ndarray, patch: np.ndarray, share: np.ndarray, corner: Sequence[float] | np.ndarray) -> None:
    here, there = window(rgb, round(corner[0]), round(corner[1]), Size.of(share))
    if share[there].size:
        rgb[here] = cv2.blendLinear(patch[there], rgb[here], share[there], 1 - share[there])
