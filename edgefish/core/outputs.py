"""What edgefish writes, so that it never takes its own pictures for new photos."""

from pathlib import Path

STORE_NAME = "edgefish.db"
PREDICTIONS_TABLE = "predictions.csv"
PREDICTIONS_FOLDERS = ("masks", "overlays", "confidence")
RUN_PICTURES_NOTE = "reduced-by-edgefish.txt"
_BESIDE = {  # each of these files marks a folder of results
    PREDICTIONS_TABLE: PREDICTIONS_FOLDERS,
    STORE_NAME: ("doubtful", "overlay-*.mp4"),
    "best.safetensors": ("curves.png", "samples.jpg"),
    RUN_PICTURES_NOTE: ("*",),
}
_CORRECTABLE = ("masks", "doubtful")  # people mend these, and train on them


def without_outputs(files: list[Path], keep_labels: bool) -> list[Path]:
    """Of all the files under a folder, those that no earlier command wrote."""
    own = {path for file in files for pattern in _BESIDE.get(file.name, ()) for path in file.parent.glob(pattern)}
    own = {path for path in own if not (keep_labels and path.name in _CORRECTABLE)}
    return [file for file in files if own.isdisjoint((file, *file.parents))] if own else files
