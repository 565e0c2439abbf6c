import copy

import pytest
import timm
import torch
from torch import nn

from edgefish.models.edge import BACKBONE, Edge, normalised
from edgefish.models.narrowing import narrow

KEPT = [1, 2, 4, 5]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def layers():
    stem = nn.Sequential(nn.Conv2d(3, 6, 3, bias=False), nn.BatchNorm2d(6))
    return nn.Sequential(stem, nn.Conv2d(6, 5, 3, 2, bias=False), nn.BatchNorm2d(5))


def test_channels_that_follow_from_the_others_go_without_a_trace():
    whole, pictures = layers(), torch.randn(2, 8, 3, 40, 40)
    filters = whole[0][0].weight
    filters[0], filters[3] = 0.1 * filters[1] - 0.2 * filters[5], 0
    whole[0][1].bias.normal_()
    narrowed = copy.deepcopy(whole)
    narrow(*narrowed, KEPT, pictures[0])
    assert narrowed.eval()[0](pictures[1]).shape[1] == 4
    torch.testing.assert_close(narrowed(pictures[1]), whole.eval()(pictures[1]), atol=0.01, rtol=0)


def test_blank_examples_leave_the_kept_weights_as_they_were():
    network = layers()
    before = network[1].weight[:, KEPT]
    narrow(*network, KEPT, torch.zeros(2, 3, 20, 20))
    torch.testing.assert_close(network[1].weight, before, atol=1e-3, rtol=0)


def first_stage(examples, pictures):
    """Its features away from the padding: of the narrowed network, and of the whole one."""
    edge, whole = Edge(1, "hub", examples=examples).eval(), timm.create_model(BACKBONE, pretrained=True).eval()
    starts = (edge.stem, edge.stages[0]), (whole.conv_stem, whole.bn1, whole.blocks[0])
    return [nn.Sequential(*start)(normalised(pictures))[..., 1:, 1:] for start in starts]


def mottled():
    return 85 * sum(nn.functional.interpolate(torch.rand(8, 3, cells, cells), 96) for cells in (3, 12, 48))


def test_the_pretrained_features_survive_on_other_pictures():
    ours, theirs = first_stage(mottled(), mottled())
    assert (ours - theirs).square().mean() < 0.1 * theirs.var((0, 2, 3)).mean()


def test_grey_examples_do_not_leave_it_colour_blind():
    examples, coloured = mottled()[:, [0, 0, 0]], mottled()
    pairs = torch.cat([coloured, coloured.mean(1, keepdim=True).expand_as(coloured)])
    ours, theirs = (torch.sub(*features.chunk(2)).std() for features in first_stage(examples, pairs))
    assert 0.7 < ours / theirs < 1.5
