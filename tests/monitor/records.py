"""Records as the camera loop sends them, and short ways to store and query them."""

import csv
from contextlib import closing

import cv2
import numpy as np

from edgefish.core.classes import ClassScheme
from edgefish.core.prediction import Measurement
from edgefish.core.records import Coverage, Evidence, FrameRecord, Passage, SourceClosed, SourceOpened
from edgefish.monitor.settings import MonitorSettings
from edgefish.monitor.sinks import Monitor
from edgefish.monitor.store import snapshot

MONDAY = 1772409600.0  # 2 March 2026, 00:00 UTC
HOUR, DAY = 3600, 86400
CLASSES = ClassScheme(body="fish", diseases=("ulcer",))
ULCER = Measurement(120.0, 4000.0, 0.03, 0.002, 2, 1.4, "ulcer", 0.9)


def evidence(lesion=True, seed=0, width=320):
    rng = np.random.default_rng(seed)
    mask = np.zeros((160, 320), np.uint8)
    cv2.ellipse(mask, (145, 80), (115, 42), 0, 0, 360, 1, -1)
    cv2.fillPoly(mask, [np.array([[240, 80], [305, 40], [305, 120]])], 1)
    if lesion:
        cv2.circle(mask, (int(rng.integers(90, 200)), 80), int(rng.integers(8, 22)), 2, -1)
    rgb = np.array([(20, 70, 80), (150, 155, 145), (190, 90, 85)])[mask] + rng.integers(0, 14, (160, 320, 1))
    rgb, mask = (cv2.resize(a.astype(np.uint8), (width, width // 2), interpolation=0) for a in (rgb, mask))
    return Evidence(rgb, mask, CLASSES)


def opened(camera="cam", tank="Tank 1", recording=None, model="edge", time=MONDAY, synthetic=False, per_fish=True):
    accuracy = {"sensitivity": 0.93, "false_alarm_rate": 0.012}
    return SourceOpened(
        camera, tank, f"{camera}.mp4", time, recording, model, f"{model}-1", accuracy, synthetic, per_fish
    )


def frame(index, camera="cam", state="ok", time=MONDAY):
    measurement = ULCER if state == "ok" else None
    return FrameRecord(camera, index, time + index / 10, index / 10, state, 1, measurement, 0.02, "t" * index)


def passage(start=MONDAY, verdict="healthy", camera="cam", share=0.03, picture=None, doubtful=False, disease="ulcer"):
    figures = {
        "lesion": (disease, share, 2, 1.4, 0.9),
        "healthy": (None, 0.0, 0, None, 0.95),
        "not_assessable": (None,) * 5,
    }[verdict]
    reason = "too small" if verdict == "not_assessable" else None
    return Passage(camera, start, start + 2, verdict, reason, 2, *figures, (ULCER, ULCER), doubtful, picture)


def passages(lesions, healthy, start=MONDAY, camera="cam", pictures=False):
    """One a second, in shuffled order."""
    flags = np.random.default_rng(0).permutation(lesions + healthy) < lesions
    drawn = {flag: evidence(flag, width=64) if pictures else None for flag in (False, True)}
    return [
        passage(start + index, "lesion" if flag else "healthy", camera, picture=drawn[flag])
        for index, flag in enumerate(flags.tolist())
    ]


def stretch(start, seconds=5, state="ok", camera="cam", detail=None):
    return Coverage(camera, start, start + seconds, state, 50 * (state == "ok"), 0, detail)


def closed(camera="cam", complete=True):
    return SourceClosed(camera, MONDAY + HOUR, complete)


def monitor_on(folder, serve=False, serving=None, **settings):
    defaults = {"device": "jetson", "time_zone": "UTC", "serve": serving or {}}
    return closing(Monitor(folder, MonitorSettings(**defaults | settings), serve=serve))


def send(monitor, *records):
    for record in records:
        monitor.write(record)
    monitor.flush()


def store(folder, *records, **settings):
    with monitor_on(folder, **settings) as monitor:
        send(monitor, *records)
    return monitor


def query(folder, sql):
    with snapshot(folder) as connection:
        return connection.execute(sql).fetchall()


def count(folder, table):
    return query(folder, f"SELECT count(*) FROM {table}")[0][0]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
