"""What helps edgefish most when it draws a mask, for the peers too."""

import torch


def lesion_first(logits, first_disease):
    """(N, C, H, W) logits whose argmax is a disease wherever all diseases together are likelier than not."""
    groups = logits[:, :first_disease], logits[:, first_disease:]
    return torch.cat([each - each.amax(1, keepdim=True) + each.logsumexp(1, keepdim=True) for each in groups], 1)
