"""`edgefish run` on four RTSP cameras while cameras, their server and the run itself are killed and stalled.

    python -m benchmarks.soak MODEL [--minutes 15] [--size 1920x1080] [--fps 15]

It needs mediamtx (.ci/install-servers), sends to loopback only and stops by itself. The cameras and their server
run on the same cores as the loop. The exit status is 1 if a target is missed.
"""

import argparse
import json
import signal
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import psutil

from edgefish.core.geometry import Size
from edgefish.core.machine import cpu_name
from edgefish.core.model_file import model_path
from edgefish.core.outputs import STORE_NAME
from edgefish.data.synthetic import Tank
from tests.loop.servers import PASSWORD, RtspServer, wait_until

CAMERAS = ("north", "south", "east", "west")
OUTAGE = 8.0  # seconds: longer than a camera's timeout
CLIP_SECONDS = 20


def film(path, size, fps):
    """As a camera encodes: H.264 High at 4 Mbit/s for 1080p, with sensor noise and a key frame every two seconds."""
    tank, noise = Tank(CLIP_SECONDS, 1, size), np.random.default_rng(0).integers(0, 7, (4, *size[::-1], 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "superfast", "bf": "0", "g": str(2 * fps)})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = *size, 2 * size.area
        for index in range(CLIP_SECONDS * fps):
            rgb = cv2.add(tank.render(index / fps).rgb, noise[index % len(noise)])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(stream.encode(None))


class Soak:
    def __init__(self, folder, server, model):
        self.folder, self.server = folder, server
        cameras = "".join(f"[[cameras]]\nname='{c}'\ntank='{c}'\nsource='{server.url(c)}'\n" for c in CAMERAS)
        site = f"model='{model_path(model).resolve()}'\nout='out'\n[serve]\nenabled=true\nport=0\n{cameras}"
        (folder / "site.toml").write_text(site)
        self.publishers, self.unplugged = {}, set()
        self.returned = {}  # camera -> when it came back, and how many frames were stored by then
        self.recoveries, self.memory, self.lost, self.committed = [], [], None, None
        self.keep_publishing()
        self.start_run()

    def start_run(self):
        command = sys.executable, "-m", "edgefish", "run", "--config", self.folder / "site.toml", "--json"
        with (self.folder / "run.log").open("a") as log:
            self.run = psutil.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: (self.folder / "out" / f"{STORE_NAME}-wal").exists())

    def query(self, sql):
        with closing(sqlite3.connect(f"{(self.folder / 'out' / STORE_NAME).as_uri()}?mode=ro", uri=True)) as store:
            return store.execute(sql).fetchall()

    def stored_frames(self):
        return dict(self.query("SELECT camera, sum(frames) FROM sources GROUP BY camera"))

    def keep_publishing(self):
        for camera in set(CAMERAS) - self.unplugged:
            if camera not in self.publishers or self.publishers[camera].poll() is not None:
                self.publishers[camera] = self.server.publish(camera, self.folder / "camera.mp4")

    def fail(self, camera, how):
        """`camera` is None for the server."""
        self.unplugged |= {camera} if camera else set(CAMERAS)
        (self.publishers[camera] if camera else self.server.process).send_signal(how)

    def restore(self, camera, how):
        frames = self.stored_frames()
        self.returned |= {name: (time.monotonic(), frames[name]) for name in self.unplugged}
        self.unplugged = set()
        if how == signal.SIGSTOP:
            (self.publishers[camera] if camera else self.server.process).send_signal(signal.SIGCONT)
        elif not camera:
            self.server.start()

    def kill_run(self):
        keys = (
            "SELECT source, number FROM frames",
            "SELECT id, start FROM passages",
            "SELECT source, start FROM coverage",
        )
        before = [set(self.query(sql)) for sql in keys]
        self.cores = sum(self.run.cpu_times()[:2]) / (time.time() - self.run.create_time())
        self.run.kill()
        self.run.wait()
        self.first_life = len(self.memory)
        self.start_run()
        self.committed = sum(map(len, before))
        self.lost = lambda: sum(len(rows - set(self.query(sql))) for rows, sql in zip(before, keys, strict=True))

    def observe(self):
        assert self.run.poll() is None, (self.folder / "run.log").read_text()
        self.keep_publishing()
        self.memory.append(self.run.memory_info().rss / 1e6)
        for camera, frames in self.stored_frames().items() if self.returned else ():
            if camera in self.returned and frames > self.returned[camera][1]:
                self.recoveries.append(time.monotonic() - self.returned.pop(camera)[0])

    def endure(self, seconds):
        troubles = [(CAMERAS[0], signal.SIGKILL), (CAMERAS[1], signal.SIGSTOP), (None, signal.SIGKILL)]
        troubles += [(None, signal.SIGSTOP), (CAMERAS[2], signal.SIGKILL), (CAMERAS[3], signal.SIGSTOP)]
        events = []
        for index, start in enumerate(np.arange(8, 0.9 * seconds - 20, max(20, seconds / 15))):
            trouble = troubles[index % len(troubles)]
            events += [(start, partial(self.fail, *trouble)), (start + OUTAGE, partial(self.restore, *trouble))]
        self.outages = len(events) // 2
        events.append((0.9 * seconds, self.kill_run))  # late, so that one process lives long enough to show a leak
        started = time.monotonic()
        while (now := time.monotonic() - started) < seconds:
            if events and now >= events[0][0]:
                events.pop(0)[1]()
            self.observe()
            time.sleep(0.25)
        self.run.terminate()
        self.exit_status = self.run.wait(30)

    def results(self):
        ages = 1000 * np.array(self.query("SELECT age FROM frames"))
        tenths = [round(float(np.median(part))) for part in np.array_split(self.memory[: self.first_life], 10)]
        ((frames, dropped, watched),) = self.query(
            "SELECT sum(frames), sum(dropped), sum(stop - start) FROM coverage WHERE state = 'ok'"
        )
        files = [*(self.folder / "out").rglob("*"), self.folder / "run.log"]
        results = {
            "frames": frames,
            "dropped": dropped,
            "fps_per_camera": round(frames / watched, 2),
            "passages": self.query("SELECT count(*) FROM passages")[0][0],
            "cores_used": round(self.cores, 2),
            "age_ms": {f"p{percent}": round(np.percentile(ages, percent), 1) for percent in (50, 95, 99)},
            "peak_mb": round(max(self.memory)),
            "mb_by_tenth": tenths,
            "outages": self.outages,
            "recoveries": len(self.recoveries),
            "slowest_recovery_s": round(max(self.recoveries), 1),
            "never_recovered": sorted(self.returned),
            "committed_before_kill": self.committed,
            "lost": self.lost(),
            "integrity": self.query("PRAGMA integrity_check")[0][0],
            "password_leaked": any(PASSWORD.encode() in path.read_bytes() for path in files if path.is_file()),
            "exit_status": self.exit_status,
        }
        results["met"] = bool(
            results["peak_mb"] < 500
            and tenths[-1] <= 1.05 * tenths[2]
            and results["age_ms"]["p95"] < 250
            and results["slowest_recovery_s"] < 10
            and results["integrity"] == "ok"
            and not (self.returned or results["lost"] or results["password_leaked"] or self.exit_status)
        )
        return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--minutes", type=float, default=15, help="from 1 to 25")
    parser.add_argument("--size", type=Size.parse, default="1920x1080")
    parser.add_argument("--fps", type=int, default=15)
    arguments = parser.parse_args()
    if not 1 <= arguments.minutes <= 25:  # the cameras stop by themselves after half an hour
        parser.error("--minutes is from 1 to 25")
    with tempfile.TemporaryDirectory() as name, closing(RtspServer(Path(name))) as server:
        film(Path(name, "camera.mp4"), arguments.size, arguments.fps)
        soak = Soak(Path(name), server, arguments.model)
        try:
            soak.endure(60 * arguments.minutes)
        finally:
            if soak.run.poll() is None:
                soak.run.kill()
        results = soak.results()
    setting = {"minutes": arguments.minutes, "size": str(arguments.size), "fps": arguments.fps, "cpu": cpu_name()}
    print(json.dumps(setting | results))
    return 0 if results["met"] else 1


if __name__ == "__main__":
    sys.exit(main())
