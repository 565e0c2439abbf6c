"""What each value in a set of masks means. One mask cannot tell: 255 is a lesion in one set and ignored in another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgefish.core.classes import IGNORE
from edgefish.core.errors import InputError
from edgefish.core.geometry import Size
from edgefish.data.readers.class_lists import ClassList
from edgefish.data.source import BACKGROUND_NAME, IGNORE_NAME, real_classes, some

COLOUR = 1 << 24  # added to 0xRRGGBB, which keeps colours apart from class ids
MAX_UNNAMED = 16  # more values than this, with no list of classes, are smoothed edges or JPEG noise


class Scan(NamedTuple):
    path: Path
    size: Size
    colours: dict[int, int]  # each value in the mask -> how it looks, 0xRRGGBB
    paletted: bool
    commonest: int  # of a palette's indices
    model_labelled: bool


def _voc_colour(index: int) -> int:
    """The colour that VOC and Labelme give a class id: its bits are dealt in turn to red, green and blue."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


def value_of(colour: Any) -> Any:
    """Of one 0xRRGGBB or an array of them. A grey stands for its level."""
    return np.where(colour % 0x010101 == 0, colour & 255, colour + COLOUR)


def legends(scans: Sequence[Scan], classes: ClassList | None) -> list[dict[int, str]]:
    """For each mask, the class of each of its values."""
    by_colour = _renumbered([scan for scan in scans if scan.paletted])
    meant = [
        {
            own: (int(value_of(colour)) if by_colour and scan.paletted else own, colour)
            for own, colour in scan.colours.items()
        }
        for scan in scans
    ]
    if _has_stray_ones(meant, classes):
        meant = [{own: (min(value, 1), colour) for own, (value, colour) in mask.items()} for mask in meant]
    uses = [scan._replace(colours=dict(mask.values())) for scan, mask in zip(scans, meant, strict=True)]
    legend = _named_legend(uses, classes) if classes else _unnamed_legend(uses)
    return [{value: legend[pair] for value, pair in mask.items()} for mask in meant]


def _renumbered(scans: Sequence[Scan]) -> bool:
    """An editor or an optimiser keeps the colours that a mask uses, and numbers them from 0 in an order of its own."""
    pairs = {pair for scan in scans for pair in scan.colours.items()}
    if any(len(set(scan.colours.values())) < len(scan.colours) for scan in scans):  # its colours tell nothing
        return False
    packed = [scan for scan in scans if max(scan.colours) < len(scan.colours)]
    disagree = len(packed) == len(scans) and len({colour for _, colour in pairs}) < len(pairs)
    on_black = sum(scan.commonest > 0 and not scan.colours[scan.commonest] for scan in packed)
    return disagree or 2 * on_black > len(scans)


def _has_stray_ones(masks: Sequence[dict[int, tuple[int, int]]], classes: ClassList | None) -> bool:
    """Whether they are one class, white on black, but for a few that are 0/1."""
    if classes and (IGNORE in classes.names or len(real_classes(classes.names.values())) != 1):
        return False
    marks = [[pair for pair in mask.values() if pair[0]] for mask in masks]
    white, ones = marks.count([(IGNORE, 0xFFFFFF)]), sum(len(pairs) == 1 and pairs[0][0] == 1 for pairs in marks)
    return white > ones > 0 and white + ones + marks.count([]) == len(marks)


def _first_uses(scans: Sequence[Scan]) -> dict[tuple[int, int], Path]:
    return dict(sorted({pair: scan.path for scan in reversed(scans) for pair in scan.colours.items()}.items()))


def _named_legend(scans: Sequence[Scan], classes: ClassList) -> dict[tuple[int, int], str]:
    """(value, colour) -> class name."""
    uses, names = _first_uses(scans), classes.names
    marks = {value for value, _ in uses} - {0}
    if not classes.numbered and not classes.colours and names[0] != BACKGROUND_NAME:
        if len(names) > 1 and not {len(names), COLOUR + _voc_colour(len(names))} & marks:
            raise InputError(
                f"{classes.path} does not say whether '{names[0]}' is value 0 or 1. Make 'background' its first line."
            )
        names = {index + 1: name for index, name in names.items()}
    by_value = {IGNORE: IGNORE_NAME, 65535: IGNORE_NAME, **names, 0: BACKGROUND_NAME}
    by_value |= {COLOUR + _voc_colour(index): name for index, name in by_value.items() if index < 256}
    by_value |= {128: by_value[7]} if 7 in by_value and max(marks, default=0) > COLOUR else {}  # VOC's one grey
    if len(marks) == 1 and min(marks) >= IGNORE and min(marks) not in names and len(real_classes(names.values())) == 1:
        by_value[min(marks)] = real_classes(names.values())[0]  # white, or any one colour, on black
    elif marks == {IGNORE} and IGNORE not in names and 0xFFFFFF not in classes.colours:
        raise InputError(f"{classes.path} names several classes, but the masks are only 0 and 255. Name the one class.")
    legend = {}
    for (value, colour), path in uses.items():
        name = classes.colours.get(colour) or (None if classes.colours and value > COLOUR else by_value.get(value))
        if not name and colour != _voc_colour(IGNORE):
            what = f"colour {tuple(colour.to_bytes(3, 'big'))}" if value >= COLOUR else f"value {value}"
            fix = "List each class as name:R,G,B" if value >= COLOUR else "Add a line for it"
            raise InputError(f"{path} has the {what}, which {classes.path} does not name. {fix}, or correct the mask.")
        legend[value, colour] = name or IGNORE_NAME
    return legend


def _unnamed_legend(scans: Sequence[Scan]) -> dict[tuple[int, int], str]:
    uses = _first_uses(scans)
    marks = sorted({value for value, _ in uses} - {0})
    ids = [value for value in marks if value not in (IGNORE, 65535) and value < COLOUR]
    if len(marks) > MAX_UNNAMED or max(ids, default=0) > MAX_UNNAMED * 2:
        value, path = next((value, path) for (value, _), path in reversed(uses.items()) if value in (ids or marks))
        raise InputError(
            f"{path} has values that are not class ids or 0/255, such as {value}: the masks use {some(marks, 8)}. "
            "Save them as PNG without smoothing, or name the values in a classes.txt, as in '128 ulcer'."
        )
    names = {value: f"class_{value}" if value < COLOUR else f"rgb_{value - COLOUR:06x}" for value in marks}
    if ids:
        names |= {IGNORE: IGNORE_NAME, 65535: IGNORE_NAME}
    names |= {0: BACKGROUND_NAME, COLOUR + _voc_colour(IGNORE): IGNORE_NAME}
    single = len(real_classes(names.values())) == 1
    return {pair: "lesion" if single and real_classes([names[pair[0]]]) else names[pair[0]] for pair in uses}
