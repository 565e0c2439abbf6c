import os
import struct
import zlib
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size
from edgefish.core.photos import photo_size, read_photo, time_taken, write_mask
from tests.data.files import SIZE, save, texture, write

COLOUR = (200, 60, 30)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_upright_as_opencv_has_it(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    expected = cv2.imread(str(save(tmp_path / "reference.jpg", texture(0), exif=exif, quality=100)))[..., ::-1]
    path = save(tmp_path / f"a.{suffix}", Image.open(tmp_path / "reference.jpg").convert("RGB").copy(), exif=exif)
    assert photo_size(path) == Size.of(expected)
    assert np.abs(read_photo(path).astype(int) - expected).mean() < 20


@pytest.mark.parametrize(
    ("name", "image", "looks"),
    [
        ("grey.jpg", Image.new("L", SIZE, 90), (90, 90, 90)),
        ("deep.png", Image.fromarray(np.full((48, 60), 90 * 257, np.uint16)), (90, 90, 90)),
        ("mono12.tif", Image.fromarray(np.full((48, 60), 90 * 16, np.uint16)), (90, 90, 90)),
        ("unit.tif", Image.new("F", SIZE, 90 / 255), (90, 90, 90)),
        ("imagej.tif", Image.new("F", SIZE, 90), (90, 90, 90)),
        ("clear.png", Image.new("RGBA", SIZE, (*COLOUR, 0)), (255, 255, 255)),
        ("opaque.png", Image.new("RGBA", SIZE, (*COLOUR, 255)), COLOUR),
        ("palette.png", Image.new("RGB", SIZE, COLOUR).quantize(), COLOUR),
        ("print.jpg", Image.new("RGB", SIZE, COLOUR).convert("CMYK"), COLOUR),
        ("web.webp", Image.new("RGB", SIZE, COLOUR), COLOUR),
    ],
)
def test_photos_are_read_as_they_look(tmp_path, name, image, looks):
    rgb = read_photo(save(tmp_path / name, image))
    assert rgb.dtype == np.uint8 and rgb.shape == (48, 60, 3)
    assert np.abs(rgb.astype(int) - looks).max() <= 3


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("step", [16, 257], ids=["12 bits", "16 bits"])
def test_deep_colour_is_read_as_it_looks(tmp_path, step, suffix):
    rgb = np.random.default_rng(0).integers(0, 256, (48, 60, 3), np.uint16)
    cv2.imwrite(str(path := tmp_path / f"deep.{suffix}"), rgb[..., ::-1] * step)
    np.testing.assert_allclose(read_photo(path), rgb, atol=1)
    np.testing.assert_array_equal(read_photo(tmp_path / "gone.png", content=path.read_bytes()), read_photo(path))


def test_a_dark_photo_of_8_bits_stays_dark(tmp_path):
    assert read_photo(save(tmp_path / "night.png", Image.new("RGB", SIZE, (15, 9, 3)))).max() == 15


def test_a_portrait_heic_is_turned_once():
    """The file is stored 96x64, red on the left and blue on the right, with orientation 6."""
    path = Path(__file__).with_name("portrait.heic")
    rgb = read_photo(path)
    assert photo_size(path) == Size.of(rgb) == (64, 96)
    assert rgb[5, 32].argmax() == 0 and rgb[90, 32].argmax() == 2


def test_a_48_megapixel_portrait_is_decoded_reduced(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / "a.jpg", Image.new("L", (8000, 6000), 90), exif=exif)
    assert photo_size(path) == (6000, 8000)
    assert Size.of(read_photo(path, Size(750, 1000))) == (750, 1000)
    assert Size.of(read_photo(path, Size(751, 100))) == (1500, 2000)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_truncated_photo_is_refused_by_name(tmp_path, suffix):
    path = save(tmp_path / f"cut.{suffix}", texture(0, Size(300, 200)))
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cut\..* is damaged or cut short"):
        read_photo(path)


@pytest.mark.parametrize("side", [12000, 60000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    png = bytearray(save(tmp_path / "huge.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(InputError, match=r"huge\.png has more than 120 megapixels"):
        read_photo(tmp_path / "huge.png")


def test_missing_and_foreign_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="Check the path"):
        read_photo(tmp_path / "gone.jpg")
    with pytest.raises(InputError, match="is not a JPEG"):
        photo_size(write(tmp_path / "page.jpg", "<html>"))


def test_litter_and_looping_links_are_ignored(tmp_path):
    wanted = [save(tmp_path / "Été 1" / "A.JPG"), save(tmp_path / "넙치.png")]
    for name in ("._a.jpg", "Thumbs.db", "__MACOSX/a.jpg", ".thumbnails/a.jpg"):
        write(tmp_path / name, "")
    (tmp_path / "Été 1" / "up").symlink_to(tmp_path)
    assert find_photos(tmp_path) == wanted


def test_a_folder_that_cannot_be_read_is_not_passed_over(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions would not stop root
        if str(path).endswith("tank 2"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    save(tmp_path / "tank 2" / "a.jpg")
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="tank 2: Permission denied"):
        find_photos(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".webp"])
@pytest.mark.parametrize("header", [b"II*\0\x08", b"not a TIFF header"])
def test_a_wrong_exif_header_is_passed_over(tmp_path, suffix, header):
    Image.new("RGB", (8, 8)).save(path := tmp_path / f"a{suffix}", exif=b"Exif\0\0" + header)
    assert read_photo(path).shape == (8, 8, 3) and time_taken(path) is None


def test_a_written_mask_keeps_its_ids(tmp_path):
    mask = np.array([[0, 1], [2, 255]], np.uint8)
    write_mask(tmp_path / "new" / "a.png", mask, ClassScheme(body="fish", diseases=("ulcer",)))
    image = Image.open(tmp_path / "new" / "a.png")
    assert image.mode == "P" and np.array_equal(image, mask)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_never_keeps_a_photo_from_being_read(tmp_path):
    exif, random, path = Image.Exif(), np.random.default_rng(0), tmp_path / "photo.jpg"
    exif[0x0112] = 1
    exif.get_ifd(0x8769)[0x9003] = "2026:11:03 10:00:00"
    times = set()
    for _ in range(300):
        damaged = bytearray(exif.tobytes())
        damaged[random.integers(6, len(damaged))] = random.choice([0, 1, 7, 12, 255])
        Image.new("RGB", (8, 8)).save(path, exif=bytes(damaged))
        assert read_photo(path).shape == (8, 8, 3)
        times.add(time_taken(path))
    assert times >= {None, datetime(2026, 11, 3, 10)}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_a_colour_profile_is_applied_unless_it_is_damaged(tmp_path, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"gXYZ", b"rXYZ").replace(b"----", b"gXYZ")
    for profile, expected in ((srgb, COLOUR), (swapped, (60, 200, 30)), (swapped[:200], COLOUR)):
        photo = save(tmp_path / f"a.{suffix}", Image.new("RGB", SIZE, COLOUR), icc_profile=profile)
        assert read_photo(photo).mean((0, 1)) == pytest.approx(expected, abs=3)
