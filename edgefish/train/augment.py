"""The compact models' augmentation: random views, pasted fish and lesions, and underwater light."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from edgefish.core.classes import IGNORE, ClassScheme
from edgefish.core.close_up import close_up_scale
from edgefish.core.geometry import PAD_VALUE, Fit, Size, resize, resize_labels
from edgefish.core.spec import ModelSpec

MASK, FISH = 0, 1  # the planes of Picture.labels


class Picture(NamedTuple):
    rgb: np.ndarray  # (H, W, 3)
    labels: np.ndarray  # (H, W, 2)
    body_known: bool


Random = np.random.Generator
Another = Callable[[], Picture]  # a view of a training picture picked at random


def log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def plain_view(picture: Picture, size: Size) -> Picture:
    """The picture as inference sees it."""
    fit = Fit(Size.of(picture.rgb), size)
    return Picture(fit.place(picture.rgb), fit.pad(resize_labels(picture.labels, fit.content), 0), picture.body_known)


def random_view(picture: Picture, window: Size, spec: ModelSpec, random: Random) -> Picture:
    """A turned, mirrored and stretched window, near the scale at which inference sees the picture or a fish."""
    source = Size.of(picture.rgb)
    fit = spec.fit(source)
    scale = fit.scale * log_uniform(random, 0.7, 1.5)
    if spec.classes.body and spec.shape_for(source) == "photo" and random.random() < 0.12:
        scale *= log_uniform(random, 0.3, 0.7)  # as small as a fish in a camera frame
    size = np.array(source, float)
    slack = np.maximum(size - np.array(window) / scale, 0) / 2 + 0.12 * size
    centre = size / 2 + random.uniform(-1, 1, 2) * slack
    fish = picture.labels[::4, ::4, FISH]
    has_small_fish = spec.shape_for(source) == "frame" or close_up_scale(fish, source, spec)
    if has_small_fish and fish.any() and random.random() < 0.5:
        numbers: np.ndarray = np.unique(fish[fish > 0])  # untyped, it costs mypy eight seconds
        chosen = fish == random.choice(numbers)
        left, top, width, height = (4 * value for value in cv2.boundingRect(chosen.view(np.uint8)))
        fit = spec.fit(Size(width, height), "photo")
        scale = fit.scale * log_uniform(random, 0.6, 1.1)
        centre = np.array([left + width / 2, top + height / 2]) + random.normal(0, 0.06, 2) * max(width, height)
    elif random.random() < 0.5:
        lesion = np.argwhere(spec.classes.is_lesion(picture.labels[::4, ::4, MASK]))
        if len(lesion):  # they are rare, so windows seek them out
            spot, reach = 4 * random.choice(lesion)[::-1], 0.35 * np.array(window) / scale
            centre = np.clip(centre, spot - reach, spot + reach)
        elif fish.any() and random.random() < 0.6:  # people move closer to sick fish, which must not be the clue
            scale, centre = scale * log_uniform(random, 1.2, 2.5), 4.0 * random.choice(np.argwhere(fish))[::-1]
    angle = 90 * fit.turned + (random.uniform(-180, 180) if random.random() < 0.4 else random.uniform(-20, 20))
    stretch = log_uniform(random, 0.8, 1.25)
    scales = scale * stretch * random.choice((-1, 1)), scale / stretch
    # Mostly mirrored: if flat grey were the usual background, plain real ones would be taken for fish.
    return warped(picture, window, centre, angle, scales, mirror_edges=random.random() < 0.8)


def warped(
    picture: Picture,
    window: Size,
    centre: np.ndarray,
    angle: float,
    scales: tuple[float, float],
    mirror_edges: bool = False,
) -> Picture:
    """The view whose middle is the picture's point `centre`, after scaling x and y and turning by `angle` degrees."""
    linear = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * scales
    reach = np.abs(cv2.invert(linear)[1]) @ window / 2 + 4
    corner = np.clip(centre - reach, 0, np.array(Size.of(picture.rgb)) - 1).astype(int)
    (left, top), (right, bottom) = corner, np.maximum(centre + reach, corner + 1).astype(int)
    picture = Picture(picture.rgb[top:bottom, left:right], picture.labels[top:bottom, left:right], picture.body_known)
    centre = centre - corner

    def warp(pixels: np.ndarray, method: int, outside: tuple[int, ...]) -> np.ndarray:
        reduction = np.divide(Size.of(picture.rgb), Size.of(pixels))
        middle = centre - reduction / 2
        if mirror_edges:  # a warp that mirrors is four times as slow as one that need not
            missing = np.array([reach - centre, centre + reach - Size.of(picture.rgb)]) / reduction
            (left, top), (right, bottom) = np.ceil(missing.clip(0)).astype(int).tolist()
            pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REFLECT)
            middle = middle + reduction * (left, top)
        matrix = np.column_stack([linear * reduction, (np.array(window) - 1) / 2 - linear @ middle])
        return cv2.warpAffine(pixels, matrix, window, None, method, cv2.BORDER_CONSTANT, outside)

    rgb, scale = picture.rgb, max(map(abs, scales))
    if scale < 0.75:  # a warp only samples, and inference averages
        rgb = resize(rgb, Size.of(rgb).scaled(scale))
    # As one 16-bit plane, the two take a third of the time.
    labels = warp(picture.labels.view(np.uint16), cv2.INTER_NEAREST, (0,))[..., None].view(np.uint8)
    return Picture(warp(rgb, cv2.INTER_LINEAR, (PAD_VALUE,) * 3), labels, picture.body_known)


def paste(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """Another picture's lesions on this one's fish, or its fish in front of this scene.

    Diseased fish are often photographed closer than healthy ones, and out of water. This breaks such shortcuts.
    """
    choice = random.random()
    if choice > 0.5 or not classes.body or not picture.body_known:
        return picture
    donor, labels = another(), picture.labels.copy()
    if choice < 0.3:
        region = classes.is_lesion(donor.labels[..., MASK]) & (labels[..., MASK] == 1)
    elif donor.body_known:
        window, scale = Size.of(donor.rgb), log_uniform(random, 0.25, 1.0)
        centre = (0.5 + random.uniform(-0.35, 0.35, 2) / scale) * window
        donor = warped(donor, window, centre, 0, (scale, scale))
        region = (donor.labels[..., MASK] > 0) & (donor.labels[..., MASK] != IGNORE)
        labels[region, FISH] = 255 - donor.labels[region, FISH] % 255  # other numbers than this scene's fish
    else:
        return picture
    if not region.any():
        return picture
    np.copyto(labels[..., MASK], donor.labels[..., MASK], where=region)
    share = cv2.GaussianBlur(region.astype(np.float32), (0, 0), random.uniform(0.6, 2.0))
    return Picture(cv2.blendLinear(donor.rgb, picture.rgb, share, 1 - share), labels, True)


def water(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """Exposure, colour cast, haze and blur."""
    saturation = log_uniform(random, 0.75, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    gain = log_uniform(random, 0.75, 1.3) * np.exp(random.normal(0, 0.04, 3))
    haze = np.full(3, random.uniform(-20, 20))
    if random.random() < 0.2:  # water absorbs red first, and scatters its own colour in
        depth = random.uniform(0, 0.4)
        gain *= 1 - depth * np.array([1.3, 0.9, 1.0])
        haze += depth * random.uniform((20, 80, 60), (90, 160, 170))
    rgb = cv2.transform(picture.rgb, np.column_stack([gain[:, None] * mixing, haze]))
    if random.random() < 0.15:
        rgb = cv2.GaussianBlur(rgb, (0, 0), log_uniform(random, 0.5, 2.2))
    return picture._replace(rgb=rgb)
