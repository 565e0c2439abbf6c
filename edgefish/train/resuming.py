"""What --out already holds, and whether a run may go on from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgefish.core.errors import InputError
from edgefish.core.locks import exclusive
from edgefish.core.model_file import model_path
from edgefish.core.outputs import RUN_PICTURES_NOTE
from edgefish.train.config import TrainConfig, make_config
from edgefish.train.run_folder import RunFolder, RunRecord


def earlier_record(run: RunFolder, resume: bool, overwrite: bool) -> RunRecord | None:
    if run.record_path.is_file():
        if not (resume or overwrite):
            raise InputError(f"{run.path} already holds a run. Add --resume or --overwrite, or choose another --out.")
        return run.record()
    # A start that was killed early leaves only its cache.
    foreign = [path for path in run.path.glob("[!.]*") if not (path / RUN_PICTURES_NOTE).is_file()]
    if run.path.is_file() or foreign:
        raise InputError(f"{run.path} is not empty and is not a run. Choose a new folder for --out.")
    return None


def state_of(run: RunFolder) -> list[bool]:
    return [path.is_file() for path in (run.record_path, run.checkpoint, run.weights("best"))]


@contextmanager
def claimed(run: RunFolder, seen: list[bool]) -> Iterator[None]:
    """`seen` is the state that this process planned for. Another may have finished the run meanwhile."""
    refusal = f"{run.path} is in use by another process. Wait for it to end, or choose another --out."
    with exclusive(run.path / ".lock", refusal):
        if state_of(run) != seen:
            raise InputError(refusal)
        yield


def resumed_config(earlier: RunRecord, settings: dict[str, Any], source: object) -> TrainConfig:
    asked = make_config(earlier.config.model_dump() | settings, source)
    moved = {key: getattr(asked, key) for key in settings if _may_have_moved(key, earlier.config, asked)}
    config = earlier.config.model_copy(update=moved)
    if changed := [key for key in settings if getattr(asked, key) != getattr(config, key)]:
        was = ", ".join(f"{key} = {getattr(earlier.config, key)}" for key in changed)
        raise InputError(f"The run began with {was}. Resume it unchanged, or start a new run from it with --init.")
    return config


def _may_have_moved(key: str, earlier: TrainConfig, asked: TrainConfig) -> bool:
    """`check_same_data` knows the photos and the teacher wherever they lie. Nothing knows the parent."""
    if key == "init":
        return bool(asked.init and earlier.init and not model_path(earlier.init).exists())
    return key in ("healthy", "unlabelled", "teacher") and bool(getattr(asked, key) and getattr(earlier, key))


def check_same_data(run: RunFolder, earlier: RunRecord, now: RunRecord) -> None:
    if (earlier.data_digest, earlier.spec.classes) != (now.data_digest, now.spec.classes):
        what = "photos, labels or teacher" if now.config.teacher else "photos or labels"
        raise InputError(
            f"The {what} differ from those that {run.path} began with. Restore them, "
            f"or start a new run, with --overwrite or with --init {run.path}."
        )
