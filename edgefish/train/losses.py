"""Eq. 20, 0.5 cross-entropy + 0.5 Dice: over all classes for the paper's network, lesion first for the compact one.

Where a data set outlines no bodies, what is not lesion counts as "body or background", and is never taught as either.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from edgefish.core.backend import BODY, BORDER, LESION
from edgefish.core.classes import IGNORE, ClassScheme
from edgefish.models.confidence import resized
from edgefish.models.edge import EdgeOutput
from edgefish.train.batches import Batch


def paper_loss(logits: Tensor, batch: Batch, classes: ClassScheme) -> Tensor:
    log_probability = logits.float().log_softmax(1)
    judged = (batch.mask != IGNORE)[:, None]
    truth = batch.mask[:, None] == torch.arange(logits.shape[1], device=logits.device)[:, None, None]
    surprise = -(truth * log_probability).sum(1, keepdim=True)
    weight = judged.expand_as(truth).clone()
    if classes.body:
        either = truth[:, :2].any(1, keepdim=True) & ~batch.body_known[:, None, None, None]
        surprise = torch.where(either, -log_probability[:, :2].logsumexp(1, keepdim=True), surprise)
        weight[:, :2] &= ~either
    return 0.5 * mean(surprise, judged) + 0.5 * dice_loss(log_probability.exp(), truth, weight)


def edge_loss(output: EdgeOutput, batch: Batch, classes: ClassScheme) -> Tensor:
    maps, disease, coarse = (tensor.float().contiguous() for tensor in output)
    mask = batch.mask[:, None]
    judged = mask != IGNORE
    lesion = (mask >= classes.first_disease) & judged
    known = (batch.body_known & (classes.body is not None))[:, None, None, None]

    # Lesions are small, so they are judged on the full-size map that users get. Half of it costs a point of IoU.
    loss = binary_loss(_enlarged(maps[:, LESION, None], mask), lesion.float(), judged.float())
    planes = torch.cat([lesion, (mask > 0) & judged, judged], 1).view(torch.uint8)
    lesion_share, body_share, judged_share = (shares := _sums_of_four(_sums_of_four(planes)) / 16).split(1, 1)
    body_weight = torch.where(known, judged_share, lesion_share)  # a lesion is body, outlined or not
    body_truth = torch.where(known, body_share / judged_share.clamp(1e-6), 1)
    # With pictures as channels each has a Dice of its own, or close-ups would outweigh the small fish of frames.
    loss += 0.7 * binary_loss(*(plane.transpose(0, 1) for plane in (maps[:, BODY, None], body_truth, body_weight)))
    loss += 0.25 * binary_loss(maps[:, BORDER, None], batch.border[:, None].float(), known * judged_share)

    lesion_share, body_share, judged_share = resized(shares, coarse).split(1, 1)
    background, body, sore = coarse.log_softmax(1).split(1, 1)
    sound = torch.where(
        known,
        (judged_share - body_share) * background + (body_share - lesion_share) * body,
        (judged_share - lesion_share) * torch.logaddexp(background, body),
    )
    loss += 0.2 * (-(sound + lesion_share * sore).mean() + dice_loss(sore.exp(), lesion_share, judged_share))

    # Each picture with a lesion has the same say in naming diseases, however small that lesion is.
    ids = torch.arange(disease.shape[1], device=mask.device)[:, None, None] + classes.first_disease
    truth = resized((mask[..., ::2, ::2] == ids).float(), disease)
    area = truth.sum((1, 2, 3))
    return loss + 0.15 * mean(-(truth * disease.log_softmax(1)).sum((1, 2, 3)) / area.clamp(1e-6), area > 0)


def _sums_of_four(planes: Tensor) -> Tensor:
    """Of each 2x2 block. On bytes, this is several times as quick as pooling floats."""
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _enlarged(logits: Tensor, like: Tensor) -> Tensor:
    """With the pictures as the innermost axis, the gradient is vectorised."""
    stacked = logits.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    return F.interpolate(stacked, like.shape[-2:], mode="bilinear").transpose(0, 1).contiguous()


def binary_loss(logits: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return _BinaryLoss.apply(logits, truth, weight)


class _BinaryLoss(torch.autograd.Function):
    """Half cross-entropy and half Dice, with the gradient written out: autograd's takes twice as long on a CPU."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
        bounded = logits.clamp(min=-60)  # or the logarithm could be of zero. PyTorch's own log1p is slow
        probability, wanted, count = bounded.sigmoid(), truth * weight, weight.sum().clamp(1)
        surprise = bounded.sub_(probability.log()).mul_(weight).addcmul_(logits, wanted, value=-1).sum() / count
        found, hit = probability * weight, probability * wanted
        total = _by_channel(found) + _by_channel(wanted) + 1
        dice = (2 * _by_channel(hit) + 1) / total
        # Twice the gradient: first Dice's by the probability, then through the sigmoid, then the cross-entropy's.
        slope = hit.mul_(-2).addcmul_(found, dice).div_(total * dice.numel())
        ctx.save_for_backward(slope.addcmul_(slope, probability, value=-1).addcdiv_(found.sub_(wanted), count))
        return 0.5 * (surprise + 1 - dice.mean())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * (0.5 * gradient), None, None


def _by_channel(values: Tensor) -> Tensor:
    return values.sum((0, 2, 3), keepdim=True)


def dice_loss(probability: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """Soft Dice over the batch, averaged over the channels of (N, C, H, W) maps."""
    weighted = probability * weight
    overlap, total = (weighted * truth).sum((0, 2, 3)), (weighted + truth * weight).sum((0, 2, 3))
    return 1 - ((2 * overlap + 1) / (total + 1)).mean()


def mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(1)
