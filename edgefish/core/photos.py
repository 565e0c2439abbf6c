"""Photos as people see them: upright 8-bit RGB, whatever the file holds."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.PngImagePlugin import PngInfo

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.files import atomic_path
from edgefish.core.geometry import Size
from edgefish.core.media import plausible_time

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

MAX_PIXELS = 120_000_000  # above a 108-megapixel phone's
WHITE_AT_12_BITS = 4095  # industrial cameras store 12 bits as they are, in a file of 16

_FORMATS = ("JPEG", "PNG", "HEIF", "BMP", "WEBP", "TIFF", "AVIF")
_BAD_EXIF = IndexError, SyntaxError, struct.error  # Pillow's answers to an empty tag, and to a wrong or short header
_UPRIGHT = {  # by EXIF orientation; 5 to 8 swap width and height
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


def read_photo(path: Path, at_least: Size | None = None, *, content: bytes | None = None) -> np.ndarray:
    """The upright HxWx3 photo. With `at_least`, a JPEG may come back reduced, but no smaller than that.

    `content` stands in for the bytes of `path`, for a photo that is stored inside another file.
    """
    with open_image(path, content) as image:
        orientation = exif_orientation(image)
        if at_least:
            image.draft(None, at_least[::-1] if orientation >= 5 else at_least)
        deep, profile, rgb = has_deep_colour(image), image.info.get("icc_profile"), _as_rgb(image)
        if deep and np.asarray(rgb).max() <= WHITE_AT_12_BITS >> 8:
            rgb = _from_12_bit_colour(content or path.read_bytes())
        if profile and (transform := _to_srgb(profile)):
            rgb = transform.apply(rgb)
        return np.array(rgb.transpose(_UPRIGHT[orientation]) if orientation > 1 else rgb)


def photo_size(path: Path, *, content: bytes | None = None) -> Size:
    """The upright size, from the header alone."""
    with open_image(path, content) as image:
        return Size(image.height, image.width) if exif_orientation(image) >= 5 else Size(*image.size)


def time_taken(path: Path) -> datetime | None:
    """By the photo's EXIF."""
    with suppress(InputError, *_BAD_EXIF), open_image(path) as image:
        tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        clock, zone = (str(tags.get(tag)) for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal))
        stated = datetime.strptime(clock[:19], "%Y:%m:%d %H:%M:%S")
        with suppress(ValueError):
            stated = stated.replace(tzinfo=datetime.strptime(zone[:6], "%z").tzinfo)
        return plausible_time(stated)
    return None


def write_photo(path: Path, pixels: np.ndarray, quality: int = 95) -> None:
    """In the format that its suffix names."""
    with atomic_path(path, durable=False) as scratch:
        Image.fromarray(pixels).save(scratch, quality=quality, compress_level=1)


def write_mask(path: Path, mask: np.ndarray, classes: ClassScheme, notes: PngInfo | None = None) -> None:
    """A PNG of class ids, with a palette so that it can be looked at."""
    image = Image.fromarray(mask)
    image.putpalette(classes.palette().tobytes())
    with atomic_path(path, durable=False) as scratch:
        image.save(scratch, "PNG", compress_level=1, pnginfo=notes)


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[ImageFile]:
    """Open a picture of a safe size. Decoding errors inside the block become InputError."""
    too_large = InputError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels. Save a smaller copy.")
    try:
        with Image.open(path if content is None else io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a JPEG, PNG, HEIC, AVIF, WebP, BMP or TIFF picture. Replace or remove it."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:  # each decoder has its own
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        raise InputError(f"{path} is damaged or cut short: {error}. Copy it again, or remove it.") from None


def has_deep_colour(image: ImageFile) -> bool:
    """Whether a picture that is not yet decoded has 16 bits of each colour, of which Pillow keeps the upper 8."""
    return bool(re.search("'RGB.?;16", str(image.tile)))


def exif_orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # PNG's own decodes the pixels
    except _BAD_EXIF:
        return 1
    return orientation if orientation in _UPRIGHT else 1


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes) -> "ImageCmsTransform | None":
    """Read as sRGB, the Display P3 of a phone's photos pales a red lesion. None if nothing would change."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):  # a grey, CMYK or damaged profile
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, "RGB", "RGB", flags=ImageCms.Flags.NOCACHE)
        colours = np.array([list(product((40, 128, 220), repeat=3))], np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(colours)), int) - colours).max() > 2:
            return transform
    return None


def _from_12_bit_colour(content: bytes) -> Image.Image:
    """Like Pillow, OpenCV then turns only a TIFF upright."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    if (levels := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is None:
        raise ValueError("its 16-bit levels cannot be read")
    return Image.fromarray(cv2.convertScaleAbs(levels, alpha=255 / WHITE_AT_12_BITS)[..., ::-1])


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # deep grey, which convert() would clip to white or black
        levels = np.nan_to_num(np.array(image, np.float32), copy=False)
        # Floating point ends at 1, or keeps the scale that it came from.
        whites = (1, 255, WHITE_AT_12_BITS) if image.mode == "F" else (WHITE_AT_12_BITS,)
        brightest = levels.max()
        levels *= 255 / next((white for white in whites if brightest < white + 1), 65535)
        image = Image.fromarray(levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
