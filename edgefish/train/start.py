"""The network that a run begins with: pretrained, inherited, or inherited and compressed."""

import copy
from dataclasses import replace

from edgefish.core.errors import InputError
from edgefish.core.parallel import Note
from edgefish.data.cache import kept_in
from edgefish.models.pretrained import RANDOM
from edgefish.train.compression import compress
from edgefish.train.networks import Network, build_network
from edgefish.train.plan import Plan
from edgefish.train.run_folder import RunFolder, RunRecord
from edgefish.train.warm_start import Trained, inherit

PROBED_PIXELS = 32 * 224 * 224  # compression watches the network on about this much


def starting_network(plan: Plan, parent: Trained | None, continuing: bool, note: Note) -> Network:
    """A parent's layer sizes go into the plan's record. When `continuing`, the checkpoint will supply the weights."""
    record = plan.record
    if continuing or not parent:
        return build_network(record.config, record.spec, RANDOM if continuing else record.config.weights, plan.training)
    slimming = parent.config.slimming
    if record.config.flops:  # a copy, since the whole parent has yet to outline the fish that nobody did
        parent = replace(parent, network=copy.deepcopy(parent.network))
        slimming = _compressed(parent, record, note)
    record.config = record.config.model_copy(update={"dimensions": parent.config.dimensions, "slimming": slimming})
    network = build_network(record.config, record.spec)
    inherit(network, record.spec.classes, parent)
    return network


def _compressed(parent: Trained, record: RunRecord, note: Note) -> dict[str, int]:
    path, fraction, spec = record.config.init, record.config.flops, parent.spec
    assert path and fraction
    if parent.config.network != "transunet":
        raise InputError(
            f"{path} is a '{parent.config.model}' model, and only the paper's networks have room to compress. "
            f"For a smaller segmenter, train --model edge-fast with --teacher {path}."
        )
    if parent.config.slimming or not path.is_dir():
        raise InputError(f"{path} is already compressed or exported. Compress the run that it came from.")
    kept = kept_in(RunFolder(path).pictures("calibration"))
    chosen = kept[:: max(1, len(kept) // max(8, PROBED_PIXELS // spec.photo_size.area))]
    note(f"Measuring what each layer contributes, on {len(chosen)} training pictures.")
    pictures = [spec.fit(picture.size).place(picture.read_photo(picture.size)) for picture in chosen]
    return compress(parent.network, pictures, fraction)
