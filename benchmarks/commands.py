"""Every everyday command on small and large inputs, from start to exit, as a Markdown table.

    python benchmarks/commands.py MODEL --photos DIR --video CLIP

The large inputs are made from these. `report` has a benchmark of its own, report_scale.py.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import av
import numpy as np
from PIL import Image
from tables import markdown

import edgefish
from edgefish.core.folders import find_photos
from edgefish.core.photos import read_photo


def timed(*arguments):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "edgefish", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started, done.stdout


def recoded(source, path, size, skip=0, count=150):
    with av.open(source) as clip, av.open(path, "w") as out:
        stream = out.add_stream("libx264", 30, {"preset": "veryfast"}, width=size[0], height=size[1])
        for index, frame in enumerate(islice(clip.decode(video=0), skip, skip + count)):
            frame = frame.reformat(*size)
            frame.pts, frame.time_base, frame.pict_type = index, 1 / stream.average_rate, 0
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def rows(options, folder):
    model, photos = options.model, find_photos(options.photos)
    (many := folder / "many").mkdir()
    for index, photo in enumerate(islice(cycle(photos), 2000)):
        shutil.copyfile(photo, many / f"{index}{photo.suffix}")
    Image.fromarray(read_photo(photos[0])).resize((8000, 6000)).save(large := folder / "large.jpg")

    for words in (["--help"], ["doctor"], ["build", model], ["data", "check", options.photos]):
        yield f"`{words[0]}`", f"{median(timed(*words)[0] for _ in range(3)):.2f} s"
    yield "`eval`, the test split", f"{timed('eval', model, options.photos)[0]:.2f} s"
    for name, path in {"one photo": photos[0], "2,000 photos": many, "48 megapixels": large}.items():
        yield f"`predict`, {name}", f"{timed('predict', model, path, '--out', folder / name)[0]:.2f} s"

    loaded = edgefish.load(model)
    for name, rgb in {"a small photo": read_photo(photos[0]), "48 megapixels": read_photo(large)}.items():
        clock = [time.perf_counter()]
        for _ in range(9):
            result = loaded.predict(rgb)
            _ = result.mask, result.lesions
            clock.append(time.perf_counter())
        yield f"`load().predict` with mask and lesions, {name}", f"{1000 * np.median(np.diff(clock)):.1f} ms"

    clips = {
        "the clip": [options.video],
        "1080p": [recoded(options.video, folder / "hd.mp4", (1920, 1080))],
        "4K": [recoded(options.video, folder / "4k.mp4", (3840, 2160), count=90)],
        "eight 360p files": [recoded(options.video, folder / f"{n}.mp4", (640, 360), 40 * n) for n in range(8)],
    }
    for name, sources in clips.items():
        seconds, out = timed("run", model, *sources, "--every-frame", "--json", "--out", folder / name)
        yield (
            f"`run --every-frame`, {name}",
            "{fps:.0f} frames a second; {frames} frames in {0:.1f} s".format(seconds, **json.loads(out)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--photos", type=Path, required=True, help="a labelled folder")
    parser.add_argument("--video", type=Path, required=True)
    with tempfile.TemporaryDirectory() as scratch:
        print(markdown(["Command", "Takes"], list(rows(parser.parse_args(), Path(scratch)))))
