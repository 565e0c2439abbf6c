"""`edgefish train`: start or resume a run, and see it through."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from edgefish.core.errors import InputError
from edgefish.core.model_file import STARTER, model_path
from edgefish.core.parallel import Progress, no_progress
from edgefish.data.cache import kept_in
from edgefish.data.splits import earliest
from edgefish.train.backend import open_run
from edgefish.train.batches import TrainingPictures
from edgefish.train.config import TrainConfig, make_config
from edgefish.train.hardware import keep_freed_memory, make_accelerator
from edgefish.train.loop import Trainer
from edgefish.train.networks import check_size
from edgefish.train.plan import Plan, make_plan, stage_pictures
from edgefish.train.plots import draw_curves, draw_samples
from edgefish.train.run_folder import RunFolder, RunRecord, epochs_done
from edgefish.train.start import starting_network
from edgefish.train.warm_start import Trained, open_parent, open_trained

Note = Callable[[str], None]


def train(
    data: Sequence[Path],
    out: Path,
    settings: dict[str, Any],
    *,
    source: object = "settings",
    resume: bool = False,
    overwrite: bool = False,
    synthetic: bool = False,
    note: Note = lambda message: None,
    progress: Progress = no_progress,
) -> RunFolder | None:
    """`settings` are keys of TrainConfig. Under torchrun, all processes but the main one return None."""
    run = RunFolder(out)
    earlier = _earlier_record(run, resume, overwrite)
    resuming = earlier is not None and resume
    config = _resumed_config(earlier, settings, source) if earlier and resuming else make_config(settings, source)
    if config.size:
        check_size(config.size, config)
    for option, model in (("--init", config.init), ("--teacher", config.teacher)):
        if model and model_path(model).resolve() == out.resolve():
            raise InputError(f"{out} is also the {option}, and would be lost if this run failed. Choose another --out.")
    accelerator = make_accelerator(config)
    main = accelerator.is_main_process
    if resuming and epochs_done(run.history()) == config.epochs and not run.pictures("cache").exists():
        note(f"{out} had already finished.")
        return run if main else None
    if resume and not earlier and main:
        note(f"{out} holds no run to resume, so a new one begins.")
    keep_freed_memory()

    continuing = resuming and run.checkpoint.is_file()
    with tempfile.TemporaryDirectory() as scratch:
        with accelerator.main_process_first():
            parent = open_parent(config.init, config) if config.init else None
            config = _at_its_sizes(config, parent, settings) if parent and not resuming else config
            mentor = open_trained(config.teacher) if config.teacher else None
            for earlier_model in filter(None, (parent, mentor)):
                earlier_model.network.to(accelerator.device)
            known = _first_met([each.splits for each in (parent, mentor, earlier) if each])
            tell = note if main else lambda message: None
            plan = make_plan(data, config, known, parent, mentor, Path(scratch), tell, progress)
            torch.manual_seed(config.seed)
            network = starting_network(plan, parent, continuing, tell)
        spec, config = plan.record.spec, plan.record.config
        if main:
            made_up = synthetic or any(each.spec.synthetic for each in (parent, mentor) if each)
            plan.record.spec = spec.model_copy(update={"synthetic": made_up})
            _prepare_folder(run, plan, earlier if resuming else None, progress)
            extra = f" and {len(plan.unlabelled)} that the teacher labelled" * bool(plan.unlabelled)
            names = ", ".join(filter(None, (spec.classes.body, *spec.classes.diseases)))
            note(
                f"Training {config.model} at {spec.photo_size} for {config.epochs} epochs on {len(plan.training)} "
                f"pictures{extra} ({len(plan.validation)} to validate), on {accelerator.device.type} with "
                f"{accelerator.mixed_precision.replace('no', 'fp32')}. Classes: {names}."
            )
    accelerator.wait_for_everyone()

    cache = run.pictures("cache")
    pictures = TrainingPictures(kept_in(cache), config, spec, kept_in(cache / "unlabelled"))
    trainer = Trainer(run, network, pictures, accelerator, plan.teacher)
    if not main:
        list(trainer.epochs_left(no_progress))
        accelerator.end_training()
        return None
    try:
        _follow(trainer, note, progress)
    except KeyboardInterrupt:
        note(f"Stopped. The same command with --resume continues after epoch {epochs_done(run.history())}.")
        raise
    accelerator.end_training()
    draw_curves(run.history(), out / "curves.png")
    draw_samples(open_run(out), trainer.validation, out / "samples.jpg")
    shutil.rmtree(cache)
    run.checkpoint.unlink(missing_ok=True)
    return run


def _at_its_sizes(config: TrainConfig, parent: Trained, settings: dict[str, Any]) -> TrainConfig:
    """Unless others are given. The starter's suit its own small photos, not the user's."""
    if config.init and model_path(config.init).resolve() == model_path(STARTER).resolve():
        return config
    sizes = {"size": parent.config.size or parent.spec.photo_size, "frame_size": parent.config.frame_size}
    return config.model_copy(update={key: size for key, size in sizes.items() if key not in settings})


def _first_met(histories: Sequence[dict[str, str]]) -> dict[str, str]:
    """A picture that any of these models has learnt from cannot test the new one."""
    return {key: earliest(each[key] for each in histories if key in each) for splits in histories for key in splits}


def _earlier_record(run: RunFolder, resume: bool, overwrite: bool) -> RunRecord | None:
    if run.record_path.is_file():
        if not (resume or overwrite):
            raise InputError(f"{run.path} already holds a run. Add --resume or --overwrite, or choose another --out.")
        return run.record()
    # A start that was killed early leaves only its cache.
    foreign = [path for path in run.path.glob("[!.]*") if not (path.name == "pictures" and (path / "cache").is_dir())]
    if run.path.is_file() or foreign:
        raise InputError(f"{run.path} is not empty and is not a run. Choose a new folder for --out.")
    return None


def _resumed_config(earlier: RunRecord, settings: dict[str, Any], source: object) -> TrainConfig:
    asked = make_config(earlier.config.model_dump() | settings, source)
    if changed := [key for key in settings if getattr(asked, key) != getattr(earlier.config, key)]:
        was = ", ".join(f"{key} = {getattr(earlier.config, key)}" for key in changed)
        raise InputError(f"The run began with {was}. Resume it unchanged, or start a new run from it with --init.")
    return earlier.config


def _prepare_folder(run: RunFolder, plan: Plan, resumed: RunRecord | None, progress: Progress) -> None:
    plan.record.data_digest = stage_pictures(run, plan, progress)  # before anything is replaced: it may refuse
    if resumed:
        if (resumed.data_digest, resumed.spec.classes) != (plan.record.data_digest, plan.record.spec.classes):
            raise InputError(
                f"The photos or labels differ from those that {run.path} began with. Restore them, "
                f"or start a new run with --init {run.path}."
            )
        return
    run.clear()
    for kind in ("validation", "calibration"):
        (run.pictures("cache") / kind).replace(run.pictures(kind))
    run.write_record(plan.record)


def _follow(trainer: Trainer, note: Note, progress: Progress) -> None:
    """Run the epochs, with TensorBoard logs, a time estimate and a line for each tenth of the run."""
    first, earlier_rows = epochs_done(trainer.history) + 1, len(trainer.history)
    with SummaryWriter(str(trainer.run.path / "tensorboard"), purge_step=first) as board:
        for count, row in enumerate(trainer.epochs_left(progress)):
            epoch = row["epoch"]
            for part in ("training", "validation"):
                for name, value in row[part].items():
                    if isinstance(value, float):
                        board.add_scalar(f"{part}/{name}", value, epoch)
            before = epochs_done(trainer.history[:-1])
            if count < 2 or 10 * epoch // trainer.epochs > 10 * before // trainer.epochs:
                of_segmenter = "lesion_iou" if trainer.pictures.spec.classes.diseases else "body_iou"
                key = "accuracy" if "accuracy" in row["validation"] else of_segmenter
                recent = [row["seconds"] for row in trainer.history[earlier_rows + 1 :][-10:]] or [row["seconds"]]
                minutes = (trainer.epochs - epoch) / (epoch - before) * sum(recent) / len(recent) / 60
                note(
                    f"Epoch {epoch}/{trainer.epochs}: loss {row['training']['loss']:.3f}, validation "
                    f"{key.replace('_iou', ' IoU')} {row['validation'][key] or 0:.3f}; about {minutes:.1f} min left."
                )
