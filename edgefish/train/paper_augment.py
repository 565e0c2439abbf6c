"""The augmentations of the segmentation paper's Table 7, with the strengths of its section 3.1."""

import cv2
import numpy as np
import torch

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size
from edgefish.train.augment import Another, Picture, Random, log_uniform, warped


def flip_rotate(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """Up to 15 degrees, mirrored left to right half of the time."""
    return _turned(picture, random.uniform(-15, 15), (random.choice((-1, 1)), 1))


def flips_rotate_20(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """The classifier paper's: both flips, and up to 20 degrees."""
    return _turned(picture, random.uniform(-20, 20), (random.choice((-1, 1)), random.choice((-1, 1))))


def brightness_contrast(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    brightness, contrast = log_uniform(random, 0.8, 1.25), log_uniform(random, 0.8, 1.25)
    return _with_pixels(picture, brightness * (contrast * picture.rgb + (1 - contrast) * picture.rgb.mean()))


def noise_blur(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    rgb = cv2.GaussianBlur(picture.rgb, (0, 0), random.uniform(0.5, 1.5)) if random.random() < 0.5 else picture.rgb
    return _with_pixels(picture, rgb + random.normal(0, 0.04 * 255, rgb.shape) * (random.random() < 0.5))


def masking(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """Cutout: a black square of 22% of the side, half of the time. The labels stay."""
    if random.random() < 0.5:
        return picture
    rgb, side = picture.rgb.copy(), round(0.22 * min(Size.of(picture.rgb)))
    top, left = (random.integers(length - side + 1) for length in rgb.shape[:2])
    rgb[top : top + side, left : left + side] = 0
    return picture._replace(rgb=rgb)


def randaugment(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """Two of RandAugment's 14 operations at magnitude 9 of 30. Torchvision's own class cannot move a mask."""
    from torchvision.transforms.v2 import functional as transforms  # seconds that other recipes' workers are spared

    for _ in range(2):
        strength = 0.3 * random.choice((-1, 1))
        shear, shift = np.degrees(np.arctan(0.3 * strength)), 150 / 331 * strength * np.array(Size.of(picture.rgb))
        moves = [{}, {"angle": 30 * strength}, {"shear": [shear, 0]}, {"shear": [0, shear]}]
        moves += [{"translate": [shift[0], 0]}, {"translate": [0, shift[1]]}]
        factor = 1 + 0.9 * strength
        tones = [
            (transforms.adjust_brightness, factor),
            (transforms.adjust_saturation, factor),
            (transforms.adjust_contrast, factor),
            (transforms.adjust_sharpness, factor),
            (transforms.posterize, 7),
            (transforms.solarize, 0.7 * 255),
            (transforms.autocontrast,),
            (transforms.equalize,),
        ]
        choice = random.integers(len(moves) + len(tones))
        planes = torch.from_numpy(np.dstack(picture[:2])).permute(2, 0, 1)
        if choice < len(moves):
            still = {"angle": 0, "translate": [0, 0], "scale": 1, "shear": [0, 0]}
            planes = transforms.affine(planes, **still | moves[choice])
        else:
            operation, *arguments = tones[choice - len(moves)]
            planes[:3] = operation(planes[:3], *arguments)
        rgb, labels = (np.ascontiguousarray(part.permute(1, 2, 0).numpy()) for part in planes.split(3))
        picture = Picture(rgb, labels, picture.body_known)
    return picture


def fda(picture: Picture, random: Random, another: Another, classes: ClassScheme) -> Picture:
    """Fourier Domain Adaptation, half of the time: the lowest amplitudes (beta 0.01) come from another picture."""
    if random.random() < 0.5:
        return picture
    ours, theirs = (np.fft.fft2(rgb, axes=(0, 1)) for rgb in (picture.rgb, another().rgb))
    reach = int(0.01 * min(ours.shape[:2]))
    low = np.ix_(range(-reach, reach + 1), range(-reach, reach + 1))
    ours[low] = np.abs(theirs[low]) * np.exp(1j * np.angle(ours[low]))
    return _with_pixels(picture, np.fft.ifft2(ours, axes=(0, 1)).real)


def _turned(picture: Picture, angle: float, flips: tuple[float, float]) -> Picture:
    size = Size.of(picture.rgb)
    return warped(picture, size, np.array(size) / 2, angle, flips)


def _with_pixels(picture: Picture, values: np.ndarray) -> Picture:
    return picture._replace(rgb=values.clip(0, 255).round().astype(np.uint8))
