"""One picture of many photos with their labels: the quickest way to see that they line up."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size
from edgefish.core.overlay import draw_overlay
from edgefish.core.photos import write_photo
from edgefish.data.sample import ClassSample, Sample
from edgefish.data.source import for_each

TILE, CAPTION = Size(256, 192), 18
COLUMNS, ROWS = 6, 6


def write_contact_sheet(path: Path, samples: Sequence[Sample | ClassSample], classes: ClassScheme) -> None:
    """Each kind of photo takes its turn, so that rare classes show too. For class folders, `diseases` names them."""
    kinds: dict[Hashable, dict[int, Sample | ClassSample]] = defaultdict(dict)
    for sample in sorted(samples, key=lambda sample: sample.key):
        kinds[sample.diseases if isinstance(sample, Sample) else sample.label][sample.group] = sample
    turns = zip_longest(*(kinds[kind].values() for kind in sorted(kinds, key=repr)))
    chosen = [sample for turn in turns for sample in turn if sample][: COLUMNS * ROWS]
    tiles = for_each(lambda sample: _tile(sample, classes), chosen)
    width, height = tiles[0].size
    sheet = Image.new("RGB", (width * min(COLUMNS, len(tiles)), height * -(-len(tiles) // COLUMNS)))
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % COLUMNS * width, index // COLUMNS * height))
    write_photo(path, np.asarray(sheet), quality=90)


def _tile(sample: Sample | ClassSample, classes: ClassScheme) -> Image.Image:
    size = sample.size.scaled(sample.size.scale_into(TILE))
    picture = sample.read_photo(size)
    if isinstance(sample, Sample):
        picture = draw_overlay(picture, sample.read_labels(size).mask, classes)
    tile = Image.new("RGB", (TILE.width + 4, TILE.height + 2 * CAPTION))
    tile.paste(Image.fromarray(picture), ((tile.width - size.width) // 2, (TILE.height - size.height) // 2))
    draw, left = ImageDraw.Draw(tile), 4.0
    draw.text((left, TILE.height + CAPTION - 2), sample.path.name, "silver", font_size=12)
    for name in sample.diseases if isinstance(sample, Sample) else [classes.diseases[sample.label]]:
        colour = tuple(classes.palette()[classes.first_disease + classes.diseases.index(name)].tolist())
        draw.text((left, TILE.height), name, colour, font_size=13)
        left += draw.textlength(name, font_size=13) + 10
    return tile
