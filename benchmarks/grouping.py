"""How well and how fast copies of a photo are found.

python benchmarks/grouping.py DATA           # DATA holds fish-classes, fish-classes.csv and leaf-lesions
python benchmarks/grouping.py DATA --growth  # time and memory at one and at ten times that size
"""

import argparse
import csv
import json
import os
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from edgefish.core.folders import find_photos
from edgefish.core.photos import read_photo
from edgefish.data.grouping import group_photos
from edgefish.data.source import Photo

# Each of these groups in fish-classes.csv holds different photos, such as the panels of one figure (model-judged).
MIXED_REFERENCE_GROUPS = {"2", "21", "39", "47", "58", "133", "268"}


def pairs(labels):
    return sum(count * (count - 1) // 2 for count in Counter(labels).values())


def pairwise(found, truth):
    right = pairs(zip(found, truth, strict=True))
    return {"recall": round(right / pairs(truth), 4), "precision": round(right / pairs(found), 4)}


def timed(paths):
    """The groups and what they cost, first with an empty cache and then with a full one."""
    photos, cost = list(map(Photo, paths)), {"photos": len(paths)}
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for name in ("first", "cached"):
            wall, cpu = time.perf_counter(), time.process_time()
            groups = group_photos(photos).groups
            cost |= {f"{name}_s": time.perf_counter() - wall, f"{name}_cpu_s": time.process_time() - cpu}
    cost |= {"groups": len(set(groups)), "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
    return groups, {name: round(value, 2) for name, value in cost.items()}


def accuracy(data):
    with (data / "fish-classes.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    truth = [row["source_photo"] for row in rows]
    groups, cost = timed([data / "fish-classes" / row["path"] for row in rows])
    clean = [pair for pair in zip(groups, truth, strict=True) if pair[1] not in MIXED_REFERENCE_GROUPS]
    return {
        "fish-classes": cost | pairwise(groups, truth) | {"without_mixed_groups": pairwise(*zip(*clean, strict=True))},
        "leaf-lesions": timed(find_photos(data / "leaf-lesions" / "images"))[1],
    }


def write_copies(folder, count, textures, rng):
    """Six edited copies each of new pictures. A picture blends two photos, each bent out of recognition."""
    grid = np.stack(np.meshgrid(*[np.arange(160, dtype=np.float32)] * 2), -1)

    def bent():
        flow = cv2.resize(rng.normal(0, 22, (6, 6, 2)).astype(np.float32), (160, 160), interpolation=cv2.INTER_CUBIC)
        return cv2.remap(textures[rng.integers(len(textures))], grid + flow, None, 1, borderMode=cv2.BORDER_REFLECT)

    paths = [folder / f"{number:05}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        if number % 6 == 0:
            picture = cv2.addWeighted(bent(), 0.6, bent(), 0.6, -25)
        matrix = cv2.getRotationMatrix2D((80, 80), rng.uniform(-40, 40), rng.uniform(0.7, 1))
        matrix[:, 2] += rng.uniform(-36, 4, 2)
        copy = cv2.warpAffine(picture[:, :: rng.choice([-1, 1])], matrix, (128, 128), borderMode=cv2.BORDER_REPLICATE)
        cv2.imwrite(str(path), cv2.convertScaleAbs(copy, alpha=rng.uniform(0.7, 1.3)))
    return paths


def growth(data):
    textures = [cv2.resize(read_photo(path), (160, 160)) for path in find_photos(data / "fish-classes")]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        paths = write_copies(Path(folder), 10 * len(textures), textures, np.random.default_rng(0))
        for count in (len(textures), len(paths)):
            groups, cost = timed(paths[:count])
            results.append(cost | pairwise(groups, [number // 6 for number in range(count)]))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    print(json.dumps((growth if arguments.growth else accuracy)(arguments.data), indent=2))
