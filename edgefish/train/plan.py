"""From the user's folders and settings to a run's record and pictures."""

import hashlib
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from edgefish.core.classes import UNCERTAIN
from edgefish.core.errors import InputError
from edgefish.core.parallel import Note, Progress
from edgefish.core.spec import ModelSpec
from edgefish.core.subsets import at_random
from edgefish.data.cache import AnySample, keep
from edgefish.data.sample import Dataset, Sample
from edgefish.data.source import some
from edgefish.data.unlabelled import unlabelled_photos
from edgefish.train.batches import training_window
from edgefish.train.config import TrainConfig
from edgefish.train.distillation import Teacher
from edgefish.train.experience import with_experience
from edgefish.train.networks import make_spec
from edgefish.train.run_folder import RunRecord, weights_bytes
from edgefish.train.warm_start import Trained, is_starter, with_found_bodies

CALIBRATION_PICTURES = 64  # of each shape
VALIDATION_PICTURES = 500
# With no --epochs, a run sees about this many pixels: under ten minutes' work for two CPU cores.
DEFAULT_PIXELS = 40_000 * 224 * 224
DEFAULT_EPOCHS = (10, 150)


@dataclass(frozen=True)
class Plan:
    record: RunRecord
    training: list[Any]  # Samples, or a classifier's ClassSamples
    validation: list[Any]
    unlabelled: list[Any]  # with the teacher's labels
    teacher: Teacher | None
    found_bodies: frozenset[str]  # the keys of the photos whose fish the parent outlined


def make_plan(
    data: Sequence[Path],
    config: TrainConfig,
    labelled: Dataset,
    parent: Trained | None,
    mentor: Trained | None,
    scratch: Path,
    note: Note,
    progress: Progress,
) -> Plan:
    for message in labelled.notes:
        note(message)
    training, validation = labelled.split("train"), labelled.split("val")
    if not training or not validation:
        raise InputError(
            f"{', '.join(map(str, data))} gives {len(training)} training and {len(validation)} validation pictures. "
            "Training needs both: add more photos that are not copies of one another."
        )
    if not labelled.classes.diseases and (not labelled.classes.body or config.network != "edge"):
        raise InputError(f"{', '.join(map(str, data))} outlines no lesions. Add photos with lesions outlined.")
    spec = make_spec(config, labelled.classes, [sample.size for sample in training])
    drawn = fmean(isinstance(sample, Sample) and sample.synthetic for sample in training)
    synthetic = drawn > 0.5 or any(each.spec.synthetic for each in (parent, mentor) if each)
    spec = spec.model_copy(update={"synthetic": synthetic})
    if config.epochs is None:
        epochs = math.ceil(DEFAULT_PIXELS / (len(training) * training_window(config, spec).area))
        config = config.model_copy(update={"epochs": int(np.clip(epochs, *DEFAULT_EPOCHS))})
    for message in _cautions(config, spec, training, validation, parent):
        note(message)
    found_bodies = []
    if parent and config.task == "segment" and spec.classes.body:
        found_bodies = [sample.key for sample in training if not sample.body_known]
        training = with_found_bodies(training, parent)
    spec = with_experience(spec, training)
    splits, teacher, unlabelled = labelled.splits, Teacher(mentor, spec) if mentor else None, []
    if teacher and config.unlabelled:
        if teacher.unknown:
            note(f"The teacher does not know {some(teacher.unknown)}, so keep fish with that out of --unlabelled.")
        paths = {sample.key: sample.path for sample in labelled.samples}
        unlabelled = teacher.labelled(unlabelled_photos(config.unlabelled, paths, splits, scratch, note, progress))
    record = RunRecord(
        config=config,
        spec=spec,
        data=[path.resolve() for path in data],
        splits=splits | {sample.key: "train" for sample in unlabelled},
        left_out=sorted(labelled.left_out),
        has_test=bool(labelled.split("test")),
        data_digest="",
    )
    return Plan(
        record, training, at_random(validation, VALIDATION_PICTURES), unlabelled, teacher, frozenset(found_bodies)
    )


def stage_pictures(folder: Path, plan: Plan, progress: Progress) -> str:
    """Decode and reduce every picture once, into `folder`. Returns a digest of the photos, labels and teacher."""
    spec = plan.record.spec
    shutil.rmtree(folder, ignore_errors=True)
    training = keep(folder, plan.training, spec, lossless=False, progress=progress)
    keep(folder / "unlabelled", plan.unlabelled, spec, lossless=False, progress=progress)
    validation = keep(folder / "validation", plan.validation, spec, lossless=True)
    keep(folder / "calibration", _calibration(plan.training, spec), spec, lossless=False)
    digest = hashlib.sha256(
        "".join(sample.key for sample in plan.training + plan.validation + plan.unlabelled).encode()
    )
    for sample, kept in zip(plan.training + plan.validation, training + validation, strict=True):
        planes = kept.read_planes()
        if sample.key in plan.found_bodies:  # another machine's differ by a pixel
            planes = planes[..., 0] * spec.classes.is_lesion(planes[..., 0])
        digest.update(f"{kept.body_known} {kept.label}".encode() + planes.tobytes())
    if plan.teacher:
        digest.update(weights_bytes(plan.teacher.network.state_dict()))
    return digest.hexdigest()


def _cautions(
    config: TrainConfig, spec: ModelSpec, training: list[Any], validation: list[Any], parent: Trained | None
) -> Iterator[str]:
    if not spec.classes.diseases:
        yield "No lesions are outlined, so this model will find fish but judge none. Run it with an --inspector."
    elif config.task == "segment":
        if not any(sample.diseases for sample in validation):
            yield "No validation picture has a lesion, so nothing will show whether lesions are found. Add photos."
        if all(sample.diseases for sample in training):
            yield "Every training picture has lesions, so expect false alarms. Add healthy fish with --healthy."
    if UNCERTAIN in spec.classes.diseases:
        yield f"'{UNCERTAIN}' will be learnt as a disease of its own. `edgefish data check` names those outlines."
    if config.lpfa and config.lpfa_warmup >= (config.epochs or 0):
        yield f"LPFA will not be used, since it begins after {config.lpfa_warmup} epochs. Set lpfa_warmup in a recipe."
    if parent and config.init and not is_starter(config.init):
        shown = (name for sample in training for name in sample.diseases)
        names = shown if config.task == "segment" else spec.classes.diseases
        taught = {name.casefold() for name in (*names, UNCERTAIN)}
        if lost := [name for name in parent.spec.classes.diseases if name.casefold() not in taught]:
            yield f"No training photo shows {', '.join(lost)}, which the new model will forget. Add some that do."
    if parent and parent.config.healthy and not config.healthy:
        yield f"{config.init} also learnt from --healthy {some(parent.config.healthy)}. Add it, or expect false alarms."


def _calibration(samples: list[AnySample], spec: ModelSpec) -> list[AnySample]:
    by_shape = ([sample for sample in samples if spec.shape_for(sample.size) == shape] for shape in spec.shapes)
    return [sample for group in by_shape for sample in at_random(group, CALIBRATION_PICTURES)]
