import numpy as np
import pytest
import torch
import torch.nn.functional as F

from edgefish.core.classes import IGNORE
from edgefish.core.geometry import Size
from edgefish.models.edge import EdgeOutput
from edgefish.train.batches import AUGMENTATIONS, Batch, fish_border
from edgefish.train.config import make_config
from edgefish.train.losses import binary_loss, dice_loss, edge_loss, paper_loss
from edgefish.train.networks import typical_size
from edgefish.train.optimizer import learning_rate
from tests.train.painted import CLASSES, painted


@pytest.mark.parametrize("size", [Size(300, 300), Size(1280, 720), Size(40, 90)])
@pytest.mark.parametrize("augment", [[], ["warp"], ["warp", "paste"], ["flip-rotate"], ["flips-rotate-20"]])
def test_labels_move_with_their_pixels(tmp_path, size, augment):
    pictures = painted(tmp_path, size, augment)
    views = [pictures[0, place, 0] for place in range(25)]
    rgb, mask = np.stack([view.pictures for view in views]), np.stack([view.mask for view in views])
    pure = (rgb.max(-1) > 150) & (rgb.astype(int).sum(-1) < 215)
    assert pure.mean() > 0.3 and (mask == 2).any()
    assert np.mean(2 - rgb.argmax(-1)[pure] == mask[pure]) > 0.997


def test_a_small_fish_is_kept_in_detail_and_also_learnt_from_close(tmp_path):
    pictures = painted(tmp_path, Size(300, 300), ["warp"], margin=150)
    assert pictures.pictures[0].size.width > 1.5 * 256
    shares = np.array([(pictures[0, place, 0].mask > 0).mean() for place in range(60)])
    assert 0.3 < np.mean(shares > 0.25) < 0.7 and np.mean(shares < 0.12) > 0.15


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_each_augmentation_is_seeded_and_does_something(tmp_path, name):
    plain, pictures = painted(tmp_path, Size(128, 128), ["warp"]), painted(tmp_path, Size(128, 128), ["warp", name])
    keys = [(0, place, 0) for place in range(20)]
    views = [pictures[key] for key in keys]
    assert all(np.array_equal(view.pictures, pictures[key].pictures) for key, view in zip(keys, views, strict=True))
    assert any(not np.array_equal(view.pictures, plain[key].pictures) for key, view in zip(keys, views, strict=True))
    assert all(view.pictures.dtype == np.uint8 and view.mask.max() <= 2 for view in views)


def test_a_school_is_small_whole_fish_and_nothing_of_the_photos_own(tmp_path, monkeypatch):
    monkeypatch.setattr("edgefish.train.school.SHARE", 1)
    monkeypatch.setattr("edgefish.train.school._veiled", lambda rgb, *_: rgb)
    pictures = painted(tmp_path, Size(300, 300), ["warp", "school"])
    views = [pictures[0, place, 0] for place in range(30)]
    rgb, mask = np.stack([view.pictures for view in views]), np.stack([view.mask for view in views])
    pure = (rgb[..., :2].max(-1) > 190) & (rgb.astype(int).sum(-1) < 215)
    assert np.mean(2 - rgb.argmax(-1)[pure] == mask[pure]) > 0.99 and pure[mask > 0].mean() > 0.6
    assert np.array_equal(views[3].pictures, pictures[0, 3, 0].pictures) and 0.02 < np.mean(mask > 0) < 0.4


def test_an_epoch_shows_every_picture_in_full_batches(tmp_path):
    batches = list(painted(tmp_path, Size(64, 64), []).keys(3))
    assert [len(batch) for batch in batches] == [8, 8]
    assert {index for batch in batches for _, _, index in batch} == set(range(11))


def test_the_cheaper_cross_entropy_has_pytorchs_value_and_gradient():
    logits = torch.tensor([-200.0, -3, 0, 0, 0.5, 200]).view(1, 1, 1, -1).requires_grad_()
    truth, weight = torch.tensor([1, 0.25, 0, 1, 1, 0]).view_as(logits), torch.ones_like(logits)
    ours = binary_loss(logits, truth, weight)
    theirs = 0.5 * F.binary_cross_entropy_with_logits(logits, truth) + 0.5 * dice_loss(logits.sigmoid(), truth, weight)
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, logits)) for loss in (ours, theirs)))


@pytest.mark.parametrize("seed", range(5))
def test_the_written_out_gradient_is_autograds_for_any_weights_and_channels(seed):
    random = torch.Generator().manual_seed(seed)
    logits, truth, weight = torch.rand((3, 2, 1 + seed, 5, 7), generator=random)
    logits, weight = (20 * logits - 10).requires_grad_(), weight * (weight > 0.3) * (seed > 0)
    surprise = F.binary_cross_entropy_with_logits(logits, truth, weight, reduction="sum") / weight.sum().clamp(1)
    losses = binary_loss(logits, truth, weight), 0.5 * surprise + 0.5 * dice_loss(logits.sigmoid(), truth, weight)
    torch.testing.assert_close(*((loss, torch.autograd.grad(3 * loss, logits)) for loss in losses))


def test_the_border_runs_between_touching_fish():
    fish = np.zeros((40, 64), np.uint8)
    fish[8:32, 8:32], fish[8:32, 32:56] = 1, 2
    assert np.flatnonzero(fish_border(fish)[5]).tolist() == [2, 7, 8, 13]


def lesion_only(body_known):
    mask = torch.zeros(2, 32, 32, dtype=torch.uint8)
    mask[:, :8, :8], mask[:, -4:] = 2, IGNORE
    return Batch(None, mask, torch.zeros(2, 8, 8, dtype=torch.bool), torch.tensor([body_known] * 2), None)


@pytest.mark.parametrize("known", [False, True])
def test_a_body_that_nobody_outlined_is_not_taught_as_background(known):
    maps, coarse = torch.zeros(2, 3, 8, 8, requires_grad=True), torch.zeros(2, 3, 2, 2, requires_grad=True)
    edge_loss(EdgeOutput(maps, torch.zeros(2, 1, 2, 2), coarse), lesion_only(known), CLASSES).backward()
    logits = torch.zeros(2, 3, 32, 32, requires_grad=True)
    paper_loss(logits, lesion_only(known), CLASSES).backward()

    assert bool(maps.grad[:, 1:, 3:6, 3:].any()) == known
    assert torch.allclose(coarse.grad[:, 0], coarse.grad[:, 1]) != known
    assert torch.allclose(logits.grad[:, 0], logits.grad[:, 1]) != known
    assert (maps.grad[:, 1, :2, :2] < 0).all()  # a lesion is body either way
    assert not logits.grad[..., -4:, :].any()


def test_the_papers_loss_is_eq_20():
    logits, mask = torch.randn(2, 3, 32, 32), torch.randint(0, 3, (2, 32, 32))
    probability, truth = logits.softmax(1), F.one_hot(mask).permute(0, 3, 1, 2)
    dice = (2 * (probability * truth).sum((0, 2, 3)) / (probability + truth).sum((0, 2, 3))).mean()
    loss = paper_loss(logits, Batch(None, mask, None, torch.ones(2, dtype=torch.bool), None), CLASSES)
    torch.testing.assert_close(loss, 0.5 * F.cross_entropy(logits, mask) + 0.5 * (1 - dice), atol=1e-3, rtol=0)


def test_the_papers_schedule_decays_to_its_floor():
    rates = [learning_rate(make_config({"model": "full"}), step, 1000) for step in (0, 500, 999)]
    assert rates == pytest.approx([0.01, 0.01 * 0.5**0.9, 1e-4])


def test_the_default_size_follows_the_photos():
    sizes = [Size(224, 224), Size(2048, 1024), Size(4032, 3024), Size(30, 30)]
    assert [typical_size([size]) for size in sizes] == [(224, 224), (512, 256), (416, 320), (224, 224)]
