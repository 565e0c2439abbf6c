"""Pretrained timm networks, with a clear refusal in place of a silent random start."""

from pathlib import Path
from typing import Any

import timm
from huggingface_hub import constants

from edgefish.core.errors import InputError

RANDOM = "none"
# Some sites set this to years, to mean no limit. From httpcore2 2.19 on, connecting then overflows.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86400)


def timm_network(name: str, weights: str, **options: Any) -> Any:
    """`weights` is "hub" for the weights that `name` names, "none" for a random start, or a local file."""
    if weights == RANDOM:
        return timm.create_model(name, **options)
    local: dict[str, Any] = {} if weights == "hub" else {"pretrained_cfg_overlay": {"file": weights}}
    if local and not Path(weights).is_file():
        raise InputError(f"{weights}: no such weights file. Give --weights a file, 'hub' or 'none'.")
    try:
        return timm.create_model(name, pretrained=True, **local, **options)
    except Exception as error:  # the hub client, safetensors and torch each raise their own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"Cannot load the pretrained weights of {name} ({cause}). Connect to huggingface.co, or download "
            f"timm/{name} elsewhere and pass --weights FILE, or pass --weights none for a (much weaker) random start."
        ) from None
