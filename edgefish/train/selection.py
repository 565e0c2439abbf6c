"""Which photos a run learns from and is judged on, given those that earlier models have met."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edgefish.core.parallel import Progress
from edgefish.data.loading import load_labelled
from edgefish.data.sample import Dataset
from edgefish.data.splits import first_met
from edgefish.train.config import TrainConfig
from edgefish.train.run_folder import RunRecord
from edgefish.train.warm_start import Trained


def select_photos(
    data: Sequence[Path],
    config: TrainConfig,
    parent: Trained | None,
    mentor: Trained | None,
    earlier: RunRecord | None,
    resuming: bool,
    progress: Progress,
) -> Dataset:
    """`earlier` is the run that --out holds. The result's `splits` also has the photos that only the others met."""
    body_class = None if config.body_class.casefold() == "none" else config.body_class

    def load(known: Mapping[str, str], ratios: Sequence[float] = config.split_ratios) -> Dataset:
        return load_labelled(
            data,
            config.task,
            body_class=body_class,
            inherited_body=parent.spec.classes.body if parent and body_class else None,
            healthy=config.healthy,
            split_by=config.split_by,
            resplit=config.resplit,
            known_splits=known,
            ratios=ratios,
            progress=progress,
        )

    learnt = [each.splits for each in (parent, mentor) if each]
    dealt = earlier.splits if earlier else {}
    labelled = load(known := first_met([*learnt, dealt]))
    # A run that is replaced teaches this one nothing, so its photos may since have been moved to a test folder.
    if not resuming and (moved := {key for key in labelled.leaked if dealt.get(key, "test") != "test"}):
        staying = (dealt.keys() & labelled.splits.keys()) - moved
        labelled = load(known := first_met([*learnt, {key: dealt[key] for key in staying}]))
    if learnt and not labelled.split("val"):
        labelled = _validated_on_learnt_photos(labelled, known, config, load)
    # Stored under their copy's split, those that were left out would now join it.
    left_out = set(earlier.left_out if earlier and resuming else ())
    samples = [sample for sample in labelled.samples if sample.key not in left_out]
    return replace(labelled, samples=samples, splits=known | labelled.splits, left_out=labelled.left_out | left_out)


def _validated_on_learnt_photos(
    strict: Dataset, known: Mapping[str, str], config: TrainConfig, load: Callable[..., Dataset]
) -> Dataset:
    """Validation may take what an earlier model has learnt from. The test split may not."""
    held_out = {key: split for key, split in known.items() if split != "train"}
    loose = load(held_out, (*config.split_ratios[:2], 0))
    tests = {key: strict.splits[key] for key, split in loose.splits.items() if split == "test"}
    caution = "The earlier model has learnt from these photos, so the validation scores will flatter this one."
    return replace(loose, notes=[caution, *loose.notes], splits=loose.splits | tests)
