"""The files in which mask and YOLO data sets name their classes."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import yaml

from edgefish.core.errors import InputError
from edgefish.core.files import read_text
from edgefish.data.readers.folder import Folder, malformed
from edgefish.data.source import class_name

_TEXT_LISTS = ("classes.txt", "class_names.txt", "labelmap.txt", "label_names.txt", "labels.txt", "_classes.csv")
_COLOURED = re.compile(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?")  # CVAT's labelmap.txt
_NUMBERED = re.compile(r"(\d+)(?:\s*[,:;=]\s*|\s+)(.+)")


class ClassList(NamedTuple):
    path: Path
    names: dict[int, str]
    colours: dict[int, str]  # by 0xRRGGBB, where the file gives them
    numbered: bool  # whether the file states the ids, or only an order


def find_class_list(labels: Path, folder: Folder) -> ClassList | None:
    """The list that is nearest above the folder `labels`."""
    for listing in folder.nearby(labels):
        for name in sorted((name for name in listing if name.endswith((".yaml", ".yml"))), key="data.yaml".__ne__):
            if found := _read_yaml(listing[name]):
                return found
        if text := next(filter(None, map(listing.get, (*_TEXT_LISTS, "obj.names"))), None):
            return _read_lines(text)
    return None


def _read_yaml(path: Path) -> ClassList | None:
    try:
        document = yaml.load(read_text(path), yaml.BaseLoader)  # all text: a class called `no` stays a name
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct that line.") from None
    if not isinstance(document, dict) or not isinstance(names := document.get("names"), dict | list):
        return None
    with malformed(path, "YOLO data"):
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return ClassList(path, dict(sorted((int(index), class_name(name)) for index, name in pairs)), {}, True)


def _read_lines(path: Path) -> ClassList:
    lines = [line for line in map(str.strip, read_text(path).splitlines()) if line and line[0] != "#"]
    if path.suffix.lower() == ".csv":
        header, *rows = [*csv.reader(lines, skipinitialspace=True)] or [[]]
        kept = 2 if len(header) > 2 else None  # with no third column, a further comma is part of the name
        lines = [", ".join(row[:kept]).strip(", ") for row in rows if any(row)]
        if bad := next((line for line in lines if not _NUMBERED.fullmatch(line)), None):
            raise InputError(f"{path} has the row '{bad}'. Under one header, write each as a value and a class name.")
    lines = [line for line in lines if line != "__ignore__"]  # Labelme numbers that one -1
    if not lines:
        raise InputError(f"{path} names no classes. Write one on each line, or remove the file.")
    if len(coloured := list(filter(None, map(_COLOURED.fullmatch, lines)))) == len(lines):
        colours = {int(line[2]) << 16 | int(line[3]) << 8 | int(line[4]): class_name(line[1]) for line in coloured}
        return ClassList(path, dict(enumerate(class_name(line[1]) for line in coloured)), colours, False)
    if len(numbered := list(filter(None, map(_NUMBERED.fullmatch, lines)))) == len(lines):
        return ClassList(path, dict(sorted((int(line[1]), class_name(line[2])) for line in numbered)), {}, True)
    return ClassList(path, dict(enumerate(map(class_name, lines))), {}, False)
