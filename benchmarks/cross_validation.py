"""The starter's recipe by grouped cross-validation, and on clips whose own frames were left out of training.

    python benchmarks/cross_validation.py DATA --clips CLIP... --out runs/folds

DATA is the folder that `edgefish data join` wrote: one photo for each source photo, so a photo is its own group. Fold N
is tested on every third photo and trained without the frames of the Nth clip. Finished folds are only scored.
"""

import argparse
import hashlib
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from tables import accuracy_cells, accuracy_header, markdown

import edgefish
from edgefish.cli.site import run_files
from edgefish.core.files import read_toml
from edgefish.core.metrics import summarise
from edgefish.data.dataset import load_dataset
from edgefish.data.scoring import pixel_counts
from edgefish.export.config import ExportConfig
from edgefish.export.exporter import export
from edgefish.train.session import train

FOLDS, VALIDATION_EVERY = 3, 8
ROOT = Path(__file__).parents[1]
UNJUDGED = "too small"


def deal(samples, fold, clip, folder):
    """Photos go by disease, so that each fold has its share of each. A frame's name starts with its clip's digest."""
    left_out = hashlib.sha256(clip.read_bytes()).hexdigest()[:16]
    frames = [each for each in samples if "_" in each.path.stem]
    photos = sorted((each for each in samples if each not in frames), key=lambda each: (each.diseases, each.key))
    rest = [each for index, each in enumerate(photos) if index % FOLDS != fold]
    splits = {
        "test": photos[fold::FOLDS],
        "val": rest[::VALIDATION_EVERY],
        "train": [each for index, each in enumerate(rest) if index % VALIDATION_EVERY]
        + [each for each in frames if not each.path.stem.startswith(left_out)],
    }
    for split, members in splits.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        for path in (path for each in members for path in (each.path, each.path.with_suffix(".json"))):
            shutil.copyfile(path, folder / split / path.name)


def clip_row(model, clip):
    with tempfile.TemporaryDirectory() as out:
        summary = run_files(model, [clip], Path(out), every_frame=True).summary
    verdicts, large = Counter(summary.verdicts), summary.passages - summary.not_assessable.get(UNJUDGED, 0)
    return [clip.stem, summary.passages, large, verdicts["lesion"] + verdicts["healthy"], verdicts["lesion"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clips", type=Path, nargs=FOLDS, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--folds", type=int, nargs="+", default=range(FOLDS))
    options = parser.parse_args()

    samples, counts, groups, clips = load_dataset([options.data]).samples, [], [], []
    for fold in options.folds:
        folder, clip = options.out / str(fold), options.clips[fold]
        if not (file := folder / "model.edgefish").exists():
            deal(samples, fold, clip, folder / "data")
            run = train([folder / "data"], folder / "run", read_toml(ROOT / "train/starter.toml"), resume=True)
            export(run, file, ExportConfig(**read_toml(ROOT / "export/starter.toml") | {"target": "cpu"}))
        model = edgefish.load(file)
        tested = load_dataset([folder / "data"], classes=model.spec.classes, known_splits=model.splits)
        counts += pixel_counts(model, tested.split("test"))
        groups += [sample.group * FOLDS + fold for sample in tested.split("test")]  # each fold numbers its own
        clips.append(clip_row(model, clip))
    scores = summarise(counts, model.spec.classes, model.spec.min_lesion_share)
    print(markdown(["Photos", *accuracy_header()], [[len(counts), *accuracy_cells(counts, groups, model.spec)]]))
    named, right = scores["disease_named"] or 0, scores["disease_accuracy"] or 0
    print(f"\nIt names the disease of {named:.0%} of those found, and {right:.0%} of them rightly.\n")
    print(markdown(["Clip", "Passages", "Large enough", "Assessed", "Flagged"], clips))


if __name__ == "__main__":
    main()
