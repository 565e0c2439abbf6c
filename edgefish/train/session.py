"""`edgefish train`: start or resume a run, and see it through."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter

from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.files import write_atomically
from edgefish.core.model_file import model_path
from edgefish.core.outputs import RUN_PICTURES_NOTE
from edgefish.core.parallel import Note, Progress, no_progress
from edgefish.data.cache import kept_in
from edgefish.train.backend import open_run
from edgefish.train.batches import TrainingPictures
from edgefish.train.config import make_config
from edgefish.train.hardware import keep_freed_memory, make_accelerator
from edgefish.train.loop import Trainer
from edgefish.train.networks import Network, check_size
from edgefish.train.plan import Plan, make_plan, stage_pictures
from edgefish.train.plots import draw_curves, draw_samples
from edgefish.train.resuming import check_same_data, claimed, earlier_record, resumed_config, state_of
from edgefish.train.run_folder import RunFolder, RunRecord, epochs_done
from edgefish.train.selection import select_photos
from edgefish.train.start import starting_network
from edgefish.train.warm_start import continued_config, open_trained, with_parents_model


def train(
    data: Sequence[Path],
    out: Path,
    settings: dict[str, Any],
    *,
    source: object = "settings",
    resume: bool = False,
    overwrite: bool = False,
    note: Note = lambda message: None,
    progress: Progress = no_progress,
) -> RunFolder | None:
    """`settings` are keys of TrainConfig. Under torchrun, all processes but the main one return None."""
    run = RunFolder(out)
    seen, earlier = state_of(run), earlier_record(run, resume, overwrite)
    resuming = earlier is not None and resume
    if earlier and resuming:
        config = resumed_config(earlier, settings, source)
    else:
        config = make_config(with_parents_model(settings), source)
    if config.size:
        check_size(config.size, config)
    for option, model in (("--init", config.init), ("--teacher", config.teacher)):
        if model and model_path(model).resolve() == out.resolve():
            raise InputError(f"{out} is also the {option}, and would be lost if this run failed. Choose another --out.")
    accelerator = make_accelerator(config)
    main = accelerator.is_main_process
    tell = note if main else lambda message: None
    if resume and not earlier:
        tell(f"{out} holds no run to resume, so a new one begins.")
    keep_freed_memory()

    continuing = resuming and run.checkpoint.is_file()
    finished = resuming and not continuing and epochs_done(run.history()) == config.epochs
    with ExitStack() as held:
        with tempfile.TemporaryDirectory() as scratch:
            with accelerator.main_process_first():
                parent = open_trained(config.init) if config.init else None
                config = continued_config(config, parent, settings) if parent and not resuming else config
                mentor = open_trained(config.teacher) if config.teacher else None
                for earlier_model in filter(None, (parent, mentor)):
                    earlier_model.network.to(accelerator.device)
                labelled = select_photos(data, config, parent, mentor, earlier, resuming, progress)
                plan = make_plan(data, config, labelled, parent, mentor, Path(scratch), tell, progress)
                if earlier and finished:
                    return _confirmed(run, earlier, plan, Path(scratch), note, progress) if main else None
                torch.manual_seed(config.seed)
                network = starting_network(plan, parent, continuing, tell)
            if main:
                held.enter_context(claimed(run, seen))
                write_atomically(run.pictures(RUN_PICTURES_NOTE), "Copies of the run's photos, which export needs.\n")
                plan.record.data_digest = stage_pictures(run.pictures("cache"), plan, progress)  # first: it may refuse
                if earlier and resuming:
                    check_same_data(run, earlier, plan.record)
                    # Folders may have moved, and another device compresses to other layer sizes.
                    now = {"config": plan.record.config, "data": plan.record.data}
                    run.write_record(earlier.model_copy(update=now))
                else:
                    _replace_earlier_run(run, plan.record)
        tell(_summary(plan, accelerator))
        _train(run, plan, network, accelerator, note, progress)
    return run if main else None


def _confirmed(
    run: RunFolder, earlier: RunRecord, plan: Plan, scratch: Path, note: Note, progress: Progress
) -> RunFolder:
    """A finished run, if it is of these photos. Nothing in its folder is touched."""
    plan.record.data_digest = stage_pictures(scratch / "cache", plan, progress)
    check_same_data(run, earlier, plan.record)
    note(f"{run.path} had already finished.")
    return run


def _replace_earlier_run(run: RunFolder, record: RunRecord) -> None:
    run.clear()
    for kind in ("validation", "calibration"):
        (run.pictures("cache") / kind).replace(run.pictures(kind))
    run.write_record(record)


def _summary(plan: Plan, accelerator: Accelerator) -> str:
    spec, config = plan.record.spec, plan.record.config
    extra = f" and {len(plan.unlabelled)} that the teacher labelled" * bool(plan.unlabelled)
    names = ", ".join(filter(None, (spec.classes.body, *spec.classes.diseases)))
    return (
        f"Training {config.model} at {spec.photo_size} for {config.epochs} epochs on {len(plan.training)} "
        f"pictures{extra} ({len(plan.validation)} to validate), on {accelerator.device.type} with "
        f"{accelerator.mixed_precision.replace('no', 'fp32')}. Classes: {names}."
    )


def _train(
    run: RunFolder, plan: Plan, network: Network, accelerator: Accelerator, note: Note, progress: Progress
) -> None:
    accelerator.wait_for_everyone()
    cache, record = run.pictures("cache"), plan.record
    pictures = TrainingPictures(kept_in(cache), record.config, record.spec, kept_in(cache / "unlabelled"))
    trainer = Trainer(run, network, pictures, accelerator, plan.teacher)
    if not accelerator.is_main_process:
        list(trainer.epochs_left(no_progress))
        accelerator.end_training()
        return
    try:
        _follow(trainer, note, progress)
    except KeyboardInterrupt:
        note(f"Stopped. The same command with --resume continues after epoch {epochs_done(run.history())}.")
        raise
    except torch.OutOfMemoryError:
        raise EdgefishError(
            "The GPU is out of memory. Close other programs that use it and add --resume, "
            "or start again with --overwrite and a lower --size, or a lower micro_batch in a recipe."
        ) from None
    accelerator.end_training()
    draw_curves(run.history(), run.path / "curves.png")
    draw_samples(open_run(run.path), trainer.validation, run.path / "samples.jpg")
    shutil.rmtree(cache)
    run.checkpoint.unlink(missing_ok=True)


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
                score = "-" if row["validation"][key] is None else f"{row['validation'][key]:.3f}"
                recent = [row["seconds"] for row in trainer.history[earlier_rows + 1 :][-10:]] or [row["seconds"]]
                minutes = (trainer.epochs - epoch) / (epoch - before) * sum(recent) / len(recent) / 60
                note(
                    f"Epoch {epoch}/{trainer.epochs}: loss {row['training']['loss']:.3f}, validation "
                    f"{key.replace('_iou', ' IoU')} {score}; about {minutes:.1f} min left."
                )
