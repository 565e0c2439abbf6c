"""`edgefish data check`, `convert`, `join` and `frames`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edgefish.cli.output import DataArgument, JsonFlag, Refusals, command, finish, note, percent, progress, table
from edgefish.core.errors import InputError

app = typer.Typer(help="Check, convert and gather labelled photos.", no_args_is_help=True, rich_markup_mode=None)

BodyOption = Annotated[str | None, typer.Option(metavar="NAME|none", help="The class of whole bodies. Default: fish.")]


@app.command()
def check(
    data: DataArgument,
    healthy: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Photos with no lesions.")] = None,
    body_class: BodyOption = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.jpg", help="The contact sheet. Default: in the cache folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file at --sheet.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Count photos, classes and copies, and list problems and fixes."""
    from platformdirs import user_cache_path

    from edgefish.data.audit import audit_class_folders, audit_outlines
    from edgefish.data.class_folders import load_class_folders
    from edgefish.data.contact_sheet import write_contact_sheet
    from edgefish.data.dataset import OnlyClassFolders, survey
    from edgefish.data.scheme import is_fish

    if sheet and sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"{sheet} is no name for a picture. End --sheet with .jpg or .png.")
    if sheet and sheet.exists() and not overwrite:
        raise InputError(f"{sheet} exists. Give another --sheet, or add --overwrite.")
    options: list[object] = [word for folder in healthy or () for word in ("--healthy", folder)]
    options += ["--body-class", body_class] if body_class else []
    samples: list[Any]
    with progress("Checking") as advance:
        try:
            found = survey(data, _body(body_class), healthy or (), progress=advance)
            report, samples, classes = audit_outlines(found, advance), found.samples, found.classes
            options += ["--init", "starter"] * (not body_class and is_fish(classes.body or "fish"))
        except OnlyClassFolders:
            if options:
                raise
            folders = load_class_folders(data, progress=advance)
            report, samples = audit_class_folders(folders), folders.samples
            classes, options = folders.classes, ["--model", "classifier"]
    sheet = sheet or user_cache_path("edgefish", appauthor=False) / "contact-sheet.jpg"
    try:
        write_contact_sheet(sheet, samples, classes)
    except OSError as error:
        note(f"No contact sheet: {sheet} cannot be written ({error.strerror}). Give another place as --sheet.")
        sheet = None
    report["sheet"] = sheet
    finish(report, as_json, _summary(report), command("train", *data, *options, "--out", Path("runs", "fish")))


@app.command()
def convert(
    data: DataArgument,
    to: Annotated[Literal["labelme", "masks", "coco"], typer.Option(help="The format to write.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    body_class: BodyOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the photos and their labels in another format."""
    from edgefish.data.convert import convert as write
    from edgefish.data.dataset import survey

    with progress("Converting") as advance:
        found = survey(data, _body(body_class), split_by="file", progress=advance)
        write(found, to, out, advance)
    notes = [*found.notes, *(str(problem) for problem in found.problems if problem.kind != "split_by_file")]
    finish(
        {"out": out, "format": to, "images": len(found.samples), "classes": found.classes.names, "notes": notes},
        as_json,
        [*notes, f"Wrote {len(found.samples):,} photos and their labels to {out}."],
        command("data", "check", out),
    )


@app.command()
def join(
    polygons: Annotated[Path, typer.Argument(metavar="POLYGONS.json", help="Such as train/starter-polygons.json.")],
    folders: Annotated[list[Path], typer.Argument(metavar="DIR", help="Your copy of the photos and clips.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Join published outlines to your own copy of their photos. The result is a Labelme folder."""
    from edgefish.data import polygons as published

    with progress("Looking") as advance:
        written, missing = published.join(polygons, folders, out, advance)
    lines = [f"{missing} of its pictures were not found, and are left out."] * bool(missing)
    lines.append(f"Wrote {written} pictures and their model-labelled outlines to {out}.")
    finish({"out": out, "images": written, "missing": missing}, as_json, lines, command("data", "check", out))


@app.command()
def frames(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO", help="Video files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Frames are added to it; nothing there is replaced.")],
    count: Annotated[int, typer.Option(min=1, help="At most this many from each video.")] = 30,
    as_json: JsonFlag = False,
) -> None:
    """Save the most varied sharp frames of each video, for labelling."""
    from edgefish.core.folders import find_files
    from edgefish.core.media import is_video
    from edgefish.data.video_frames import sample_frames

    def videos_in(folder: Path) -> list[Path]:
        if found := list(filter(is_video, find_files(folder))):
            return found
        raise InputError(f"{folder} holds no videos. Check the path.")

    videos = [video for path in videos for video in (videos_in(path) if path.is_dir() else [path])]
    written, refused = list[Path](), Refusals()
    for video in videos:
        with progress(f"Sampling {video.name}") as advance:
            try:
                sampled = sample_frames(video, out, count, advance)
            except InputError as error:
                refused.add(str(error))
                continue
            except OSError as error:
                raise InputError(f"{out} cannot be written: {error.strerror}. Give another folder as --out.") from None
        written += sampled.written
        if sampled.damage:
            note(f"{video} is damaged: {sampled.damage}.")
        if len(sampled.written) < count:
            note(f"{video} has only {len(sampled.written)} new frame(s) that differ enough to be worth labelling.")
    if len(refused) < len(videos):
        finish(
            {"out": out, "frames": len(written), "files": written},
            as_json,
            [f"Wrote {len(written)} frame(s) to {out}. Outline the fish and their lesions in Labelme."],
            command("data", "check", out),
        )
    refused.fail_if_any(len(videos), "videos")


def _body(option: str | None) -> str | None:
    return None if option and option.lower() == "none" else option or "auto"


def _summary(report: dict[str, Any]) -> Iterator[str]:
    from edgefish.data.source import Problem, counted

    splits = ", ".join(f"{count:,} {name}" for name, count in report["splits"].items())
    yield (
        f"{counted(report['images'], 'photo')} ({', '.join(report['formats'])}), {report['healthy']:,} healthy, "
        f"in {counted(report['groups'], 'group')} of copies."
    )
    yield f"Split: {splits}. Groups that cross splits: {report['leaks']:,}."
    yield from report["notes"]
    rows, header = [], ["Class", *report["splits"]]
    for name, counts in report["class_images"].items():
        rows.append([name, *counts.values()])
        if report["lesion_area"]:
            area = report["lesion_area"][name] or {}
            mean, std, median, least, most = (percent(area.get(key)) for key in ("mean", "std", "median", "min", "max"))
            rows[-1] += [mean, std, median, f"{least} to {most}" if area else None]
    if rows:
        yield "\n" + table(header + ["Mean area", "Std", "Median", "Range"] * bool(report["lesion_area"]), rows)
    yield f"\n{counted(len(report['problems']), 'problem')}{':' if report['problems'] else '.'}"
    yield from (f"- {Problem(**problem)}" for problem in report["problems"])
    if report["sheet"]:
        yield f"\nWrote {report['sheet']}: see that the labels fit the photos."
