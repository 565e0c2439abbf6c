import numpy as np
import pytest

from edgefish.core.classes import ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import CELL, PAD_VALUE, CropFit, Fit, Size, resize
from edgefish.core.spec import ModelSpec


@pytest.mark.parametrize("seed", range(40))
def test_any_picture_fits_in_proportion_and_unpads_exactly(seed):
    random = np.random.default_rng(seed)
    source = Size(*np.exp(random.uniform(0, 7, 2)).astype(int).tolist())
    canvas = Size(*(32 * random.integers(2, 17, 2)).tolist())
    fit = Fit(source, canvas)
    placed = fit.place(np.full((source.height, source.width, 3), 255, np.uint8))

    assert Size.of(placed) == canvas and placed.flags.c_contiguous
    assert 0 in np.subtract(canvas, fit.content.swapped if fit.turned else fit.content)
    assert np.abs(np.array(fit.content) - np.array(source) * fit.scale).max() <= CELL
    assert np.count_nonzero(placed == 255) == 3 * fit.content.area
    assert np.count_nonzero(placed == PAD_VALUE) == 3 * (canvas.area - fit.content.area)
    cells = fit.unpad(placed[::CELL, ::CELL, 0])
    assert (cells == 255).all() and cells.size * CELL**2 == fit.content.area


@pytest.mark.parametrize(("source", "turned"), [((512, 288), False), ((288, 512), True), ((216, 288), False)])
def test_a_portrait_picture_keeps_its_detail_and_comes_back_upright(source, turned):
    fit = Fit(Size(*source), Size(512, 288))
    rgb = np.random.default_rng(0).integers(256, size=(*source[::-1], 3), dtype=np.uint8)
    assert (fit.turned, fit.content) == (turned, source)
    assert (fit.unpad(fit.place(rgb)[..., 1]) == rgb[..., 1]).all()


@pytest.mark.parametrize("seed", range(20))
def test_a_crop_lies_in_the_middle_of_its_own_surroundings_and_comes_back(seed):
    random = np.random.default_rng(seed)
    fit = CropFit(Size(*random.integers(40, 400, 2).tolist()), Size(*(32 * random.integers(2, 9, 2)).tolist()))
    fish = random.integers(1, 256, (fit.content.height - 2, fit.content.width - 2, 3), np.uint8)
    placed = fit.place(crop := np.pad(fish, [(1, 1), (1, 1), (0, 0)]))
    assert Size.of(placed) == fit.canvas and np.count_nonzero(placed) == fish.size
    assert np.abs(np.argwhere(placed[..., 0]).mean(0)[::-1] - np.divide(fit.canvas, 2)).max() <= CELL
    assert np.array_equal(fit.unpad(placed[::CELL, ::CELL, 0]), crop[::CELL, ::CELL, 0])


def test_reducing_averages_instead_of_sampling():
    stripes = np.tile(np.array([0, 0, 0, 240], np.uint8), (16, 16))
    assert (resize(stripes, Size(16, 4)) == 60).all()


def test_only_long_pictures_take_the_frame_shape():
    classes = ClassScheme(body=None, diseases=("a",))
    spec = ModelSpec(variant="edge", classes=classes, photo_size=(224, 224), frame_size=(512, 288))
    sizes = Size(1920, 1080), Size(3000, 3000), Size(1080, 1920)
    assert [spec.shape_for(size) for size in sizes] == ["frame", "photo", "frame"]
    assert spec.shape_for(Size(224, 110)) == "photo"  # it has no more detail to keep
    assert spec.model_copy(update={"photo_size": Size(1024, 768)}).shape_for(sizes[0]) == "photo"


def test_sizes_as_people_type_them():
    assert [Size.parse(text) for text in ("512x288", " 512 X 288", "224")] == [(512, 288), (512, 288), (224, 224)]
    for text in ("", "0x5", "512x", "-3x4", "big"):
        with pytest.raises(InputError, match="WIDTHxHEIGHT"):
            Size.parse(text)
