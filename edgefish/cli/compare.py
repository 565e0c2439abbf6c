"""`edgefish compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgefish.cli.evaluate import SplitOption
from edgefish.cli.output import JsonFlag, finish, note, percent, progress, table
from edgefish.core.errors import InputError
from edgefish.core.imports import importing_torch

if TYPE_CHECKING:
    from edgefish.core.spec import ModelSpec

AGAINST = "--against"
# The parser gives an option one value, so --against stays among the runs and divides them.
CONTEXT = {"ignore_unknown_options": True}


def compare(
    runs: Annotated[list[str], typer.Argument(metavar=f"RUN [{AGAINST} RUN]", help="Runs that differ in seed.")],
    data: Annotated[list[Path] | None, typer.Option(help="Default: what the first run was trained with.")] = None,
    healthy: Annotated[list[Path] | None, typer.Option(help="Default: what the runs were trained with.")] = None,
    split: SplitOption = "test",
    as_json: JsonFlag = False,
) -> None:
    """Compare runs over seeds. It gives the mean, deviation and interval, and a paired bootstrap against others."""
    words = [part for word in runs for part in (word.split("=", 1) if word.startswith(f"{AGAINST}=") else [word])]
    first_other = words.index(AGAINST) if AGAINST in words else len(words)
    ours, others = words[:first_other], [word for word in words[first_other:] if word != AGAINST]
    if not ours or (AGAINST in words and not others):
        raise InputError(f"Give at least one run before {AGAINST} and one after it.")
    with importing_torch("compare"):
        from edgefish.bench import comparison
        from edgefish.data.sample import groups_of
        from edgefish.data.scoring import class_probabilities, held_out, pixel_counts
        from edgefish.data.splits import first_met
        from edgefish.train.backend import open_run
        from edgefish.train.run_folder import RunFolder

    records = {name: RunFolder(Path(name)).record() for name in (*ours, *others)}
    first, scored = records[ours[0]], {}
    by_classes: dict[object, list[Any]] = {}  # labels are drawn with each run's own order of classes
    if not healthy:
        folders = sorted({folder for record in records.values() for folder in record.config.healthy})
        healthy = [folder for folder in folders if folder.is_dir()]
        for folder in sorted(set(folders) - set(healthy)):
            note(f"{folder} is gone, so its healthy photos are not scored. Give their new place as --healthy.")
    splits = first_met([record.splits for record in records.values()])
    if any(record.splits != splits for record in records.values()):
        note("The runs met different pictures. Those that any run trained on count as train for all, and so for val.")
    for name, record in records.items():
        if (record.config.split_by, record.config.resplit) != (first.config.split_by, first.config.resplit):
            raise InputError(f"{name} and {ours[0]} split the data differently. Compare runs with the same split.")
        if _subject(record.spec) != _subject(first.spec):
            raise InputError(f"{name} and {ours[0]} have different classes. Compare runs on the same data.")
        model = open_run(Path(name))
        with progress(name) as advance:
            if record.spec.classes not in by_classes:
                config, tell = first.config, (lambda message: None) if by_classes else note
                by_classes[record.spec.classes] = held_out(
                    replace(model, splits=splits),
                    data or first.data,
                    split,
                    config.split_by,
                    healthy,
                    tell,
                    advance,
                )
            samples = by_classes[record.spec.classes]
            if record.spec.task == "classify":
                labels, probabilities = class_probabilities(model, samples, advance)
                scored[name] = comparison.resampled_classification(labels, probabilities, groups_of(samples))
            else:
                counts = pixel_counts(model, samples, progress=advance)
                scored[name] = comparison.resampled_segmentation(counts, groups_of(samples), record.spec.classes)

    result: dict[str, Any] = {"split": split, "images": len(samples)}
    lines = [f"{len(samples)} pictures of split '{split}'."]
    groups = {key: [scored[name] for name in names] for key, names in (("runs", ours), ("against", others)) if names}
    for (key, group), names in zip(groups.items(), (ours, others), strict=False):
        result[key] = comparison.over_seeds(group)
        rows = ((name, percent(row["mean"]), percent(row["std"]), _span(row)) for name, row in result[key].items())
        lines += [f"\n{', '.join(names)}", table(("figure", "mean", "deviation", "95% interval"), rows)]
    if others:
        telling = comparison.count_telling(samples)
        result["paired"] = paired = comparison.paired_bootstrap(groups["runs"], groups["against"], telling)
        rows = ((name, percent(row["difference"]), _span(row), f"{row['p']:.4f}") for name, row in paired.items())
        lines += ["\nPaired bootstrap, 10,000 resamples", table(("figure", "difference", "95% interval", "p"), rows)]
        if min(len(ours), len(others)) == 1:
            lines.append("It draws pictures, not seeds. Give several runs on each side to see what a seed changes.")
    finish(result, as_json, lines)


def _subject(spec: "ModelSpec") -> tuple[object, ...]:
    return spec.task, bool(spec.classes.body), set(spec.classes.diseases)


def _span(row: dict[str, Any]) -> str:
    return " to ".join(map(percent, row["interval"])) if row["interval"] else "-"
