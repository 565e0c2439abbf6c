"""The store and the report at scale: python benchmarks/report_scale.py [--passages N] [--folder DIR]

It fills a store through the loop's own sink (four cameras, two tanks, twelve weeks, a tenth with lesions), and times
`edgefish report` on it from start to exit. A --folder that is already filled is used again.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from edgefish.core.outputs import STORE_NAME
from edgefish.core.prediction import Measurement
from edgefish.core.records import Coverage, Evidence, FrameRecord, Passage, SourceOpened
from edgefish.data.synthetic import CLASSES, Tank
from edgefish.monitor.settings import MonitorSettings
from edgefish.monitor.sinks import Monitor

TARGET_SECONDS = 5  # for a million passages
START, STRETCH, STRETCHES = 1767564000.0, 300, 12 * 7 * 288
CAMERAS = {"a": "Tank 1", "b": "Tank 1", "c": "Tank 2", "d": "Tank 2"}
VIEW = Measurement(120.5, 4000.25, 0.03, 0.002, 2, 1.4, "ulcer", 0.9)


def opened(camera: str) -> SourceOpened:
    return SourceOpened(camera, CAMERAS[camera], camera, START, None, "edge", "0" * 16, {}, True, True)


def fill(folder: Path, total: int) -> None:
    rng, scene = np.random.default_rng(0), Tank(10, 0).render(5)
    picture = Evidence(scene.rgb[100:420, 200:680].copy(), scene.mask[100:420, 200:680].copy(), CLASSES)
    sick = Passage("", 0, 0, "lesion", None, 3, "ulcer", 0.03, 2, 1.4, 0.9, (VIEW,) * 3, False, None)
    well = replace(sick, verdict="healthy", disease=None, share_of_body=0.0, lesion_count=0, irregularity=None)
    counts = rng.multinomial(total, np.full(STRETCHES * 4, 1 / STRETCHES / 4)).reshape(-1, 4)
    with closing(Monitor(folder, MonitorSettings(time_zone="Europe/Oslo"))) as monitor:
        for camera in CAMERAS:
            monitor.write(opened(camera))
        for index, row in enumerate(counts):
            start, evidence = START + index * STRETCH, picture if index % 50 == 0 else None
            for camera, count in zip(CAMERAS, row, strict=True):
                monitor.write(Coverage(camera, start, start + STRETCH, "ok", 4500, 0))
                for offset, draw in rng.random((count, 2)).tolist():
                    fish = replace(sick, share_of_body=draw * 2) if draw < 0.1 else well
                    moment = start + offset * STRETCH
                    monitor.write(replace(fish, camera=camera, start=moment, end=moment + 2, evidence=evidence))


def time_frames(folder: Path, count: int = 20_000) -> None:
    frames = [FrameRecord("a", index, START + index / 15, index / 15, "ok", 3, VIEW, 0.02) for index in range(count)]
    with closing(Monitor(folder, MonitorSettings())) as monitor:
        monitor.write(opened("a"))
        started = time.perf_counter()
        for frame in frames:
            monitor.write(frame)
        queued = time.perf_counter()
        monitor.flush()
        stored = time.perf_counter()
    print(
        f"a frame: {(queued - started) / count * 1e6:.2f} us to queue, {(stored - started) / count * 1e6:.1f} us in all"
    )


def time_report(folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "edgefish", "report", folder], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)) / str(options.passages)
        if not (folder / STORE_NAME).exists():
            fill(folder, options.passages)
        seconds = median(time_report(folder) for _ in range(3))
        time_frames(Path(scratch, "frames"))
        store, page = ((folder / name).stat().st_size / 1e6 for name in (STORE_NAME, "report.html"))
    print(f"{options.passages:,} passages, {store:.0f} MB: report in {seconds:.2f} s, {page:.1f} MB page")
    if seconds > TARGET_SECONDS * max(1, options.passages / 1e6):
        sys.exit(f"Slower than {TARGET_SECONDS} s a million passages.")


if __name__ == "__main__":
    main()
