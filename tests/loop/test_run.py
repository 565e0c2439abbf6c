"""`edgefish run` as a process, with a trained model and the real store."""

import csv
import json
import os
import select
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest

import edgefish
from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size, resize
from edgefish.core.model_file import STARTER_CAUTION
from edgefish.core.outputs import STORE_NAME
from edgefish.core.video import open_video
from edgefish.data.synthetic import write_clip
from tests import command
from tests.command import refusal, succeeds
from tests.loop.scenes import crossing, film
from tests.loop.servers import PASSWORD, RtspServer, wait_until

RUN = sys.executable, "-m", "edgefish", "run"


def run(*arguments):
    return subprocess.run([*RUN, *map(str, arguments)], capture_output=True, text=True, timeout=120)


def rows(out, sql):
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{out / STORE_NAME}?mode=ro", uri=True)) as db,
    ):
        return db.execute(sql).fetchall()
    return []


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    clip = tmp_path_factory.mktemp("tank") / "tank.mp4"
    return clip, write_clip(clip, 8, 500, prevalence=0.5)


def test_a_file_gives_frames_passages_and_an_overlay_and_counts_once(tank_model, tank, tmp_path):
    (clip, truth), out = tank, tmp_path / "out"
    result = json.loads(run(tank_model, clip, "--out", out, "--every-frame", "--overlay", "--json").stdout)
    assert (result["frames"], result["dropped"], result["stages"]["infer"]["count"]) == (120, 0, 120)
    assert result["fps"] > 0 and result["passages"] == pytest.approx(len(truth.passages), rel=0.5)
    with (out / "frames.csv").open(encoding="utf-8-sig") as file:
        frames = list(csv.DictReader(file))
    true_fish = [sum(sighting.visible > 0.2 for sighting in sightings) for sightings in truth.frames]
    assert np.abs(np.array([int(frame["fish"]) for frame in frames]) - true_fish).mean() < 1.5
    (overlay,) = out.glob("overlay-tank-*.mp4")
    with open_video(overlay) as video:
        assert [frame.position for frame in video.frames()] == pytest.approx(np.arange(120) / 15, abs=1e-3)

    again = run(tank_model, shutil.copy(clip, tmp_path / "copy.mp4"), "--out", out, "--every-frame")
    assert "Next: edgefish report" in again.stdout
    assert rows(out, "SELECT count(*) FROM passages") == [(result["passages"],)]


def test_two_tanks_in_one_picture_both_count_until_their_region_is_run_again(tank_model, tank, tmp_path):
    def counted_after(**regions):
        cameras = (
            f"[[cameras]]\nname = '{name}'\ntank = '{name}'\nsource = '{tank[0]}'\nregion = {region}\nfps = 2\n"
            for name, region in regions.items()
        )
        (site := tmp_path / "site.toml").write_text("".join(cameras))
        succeeds("run", tank_model, "--config", site, "--out", tmp_path / "out")
        return sorted(name for (name,) in rows(tmp_path / "out", "SELECT tank FROM sources"))

    assert counted_after(left=[0, 0, 0.55, 1], right=[0.45, 0, 1, 1]) == ["left", "right"]
    assert counted_after(corrected=[0, 0.1, 0.5, 1]) == ["corrected", "right"]
    assert counted_after(whole=[0, 0, 1, 1], repeated=[0, 0.1, 1, 1]) == ["whole"]


def test_video_and_photo_scaling_give_the_same_masks(tank_model, tmp_path):
    """As nearly as noise of one level allows: a briefly trained model has many pixels that could go either way."""
    model, rng = edgefish.load(tank_model), np.random.default_rng(0)
    size = model.spec.frame_size
    write_clip(tmp_path / "hd.mp4", 8, 501, Size(1920, 1080), prevalence=1, fps=1)
    with open_video(tmp_path / "hd.mp4") as video:
        opencv, swscale = np.stack([(resize(f.rgb(), size), f.rgb(size)) for f in video.frames()], 1).astype(int)
    assert np.abs(opencv - swscale).mean() < 0.6
    noisy = (opencv + rng.integers(-1, 2, opencv.shape)).clip(0, 255)
    reference, *others = (
        np.stack([model.predict(np.uint8(rgb)).mask for rgb in way]) for way in (opencv, swscale, noisy)
    )
    for lowest in (1, 2):  # bodies, then lesions
        iou, iou_with_noise = (
            np.sum((reference >= lowest) & (other >= lowest)) / np.sum((reference >= lowest) | (other >= lowest))
            for other in others
        )
        assert iou > max(0.8, iou_with_noise - 0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "MODEL SOURCE"),
        (("model.edgefish", "missing.mp4", "--out", "OUT"), "missing.mp4"),
        ((f"rtsp://vet:{PASSWORD}@127.0.0.1:1/live", "model.edgefish", "--out", "OUT"), "model first"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, tmp_path):
    result = run(*(tmp_path / "out" if word == "OUT" else word for word in arguments))
    assert result.returncode == 2 and message in result.stderr and not (tmp_path / "out").exists()
    assert "Traceback" not in result.stderr and PASSWORD not in result.stderr


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="run .ci/install-servers")
def test_a_site_survives_kill_9_and_ends_cleanly_on_sigterm(tank_model, tank, tmp_path):
    out, log, runs = tmp_path / "out", tmp_path / "run.log", []
    with closing(RtspServer(tmp_path)) as server, log.open("w") as errors:
        server.publish("fish", tank[0])
        source = server.url("fish", "${CAMERA_PASSWORD}")
        site = f"model = '{tank_model}'\nout = 'out'\n[[cameras]]\nname = '<b>'\ntank = '=1+1'\nsource = '{source}'"
        (tmp_path / "site.toml").write_text(site)
        command, environment = [*RUN, "--config", tmp_path / "site.toml", "--json"], {"CAMERA_PASSWORD": PASSWORD}
        try:
            runs.append(subprocess.Popen(command, env=os.environ | environment, stderr=errors))
            committed = wait_until(lambda: rows(out, "SELECT * FROM passages"))
            runs[0].kill()
            runs.append(subprocess.Popen(command, env=os.environ | environment, stderr=errors, stdout=subprocess.PIPE))
            wait_until(lambda: len(rows(out, "SELECT id FROM sources WHERE frames > 0")) == 2)
            runs[1].terminate()
            result = json.loads(runs[1].communicate(timeout=60)[0])
        finally:
            for process in runs:
                process.kill()
                process.wait()
    assert runs[1].returncode == 0 and set(committed) <= set(rows(out, "SELECT * FROM passages"))
    assert rows(out, "SELECT camera, tank, frames FROM sources WHERE closed") == [("<b>", "=1+1", result["frames"])]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in (log, *out.rglob("*")) if path.is_file())


def test_both_models_cautions_are_given(tank_model, few_photos, tmp_path):
    said = command.edgefish("run", tank_model, few_photos, "--inspector", "starter", "--out", tmp_path).err
    assert "trained on the synthetic tank" in said and STARTER_CAUTION in said


def test_the_papers_network_screens_and_inspects_from_its_run_folder(tank_model, paper_run, tank, tmp_path):
    """Its maps are at stride 1, and it is barely trained: this is about the plumbing."""
    inspected = succeeds("run", tank_model, tank[0], "--inspector", paper_run, "--out", tmp_path / "both")
    assert inspected["passages"] == inspected["stages"]["inspect"]["count"] > 0
    assert rows(tmp_path / "both", "SELECT model FROM sources") == [(f"{tank_model.name} + {paper_run.name}",)]
    write_clip(tmp_path / "short.mp4", 1, 502)
    alone = succeeds("run", paper_run, tmp_path / "short.mp4", "--overlay", "--out", tmp_path / "alone")
    assert alone["frames"] == alone["stages"]["measure"]["count"] == 15


def test_a_phones_photos_are_one_tank_and_count_once(few_photos, tmp_path):
    (phone := tmp_path / "phone").mkdir()
    photos = [shutil.copy(photo, phone / f"IMG_{n}.JPG") for n, photo in enumerate(find_photos(few_photos)[:2])]
    film(phone / "IMG_0.MOV", crossing())
    assert succeeds("run", "starter", phone, "--out", tmp_path / "whole")["frames"] == 2
    assert succeeds("run", "starter", *phone.iterdir(), "--out", tmp_path / "globbed")["frames"] == 2
    (other := tmp_path / "other/phone").mkdir(parents=True)
    succeeds("run", "starter", *photos, shutil.copy(find_photos(few_photos)[2], other), "--out", tmp_path / "loose")
    tanks = rows(tmp_path / "loose", "SELECT tank, count(*) FROM sources GROUP BY 1")
    assert tanks == [("phone", 2), ("phone-2", 1)]


def test_a_table_with_a_persons_columns_is_not_replaced(few_photos, tmp_path):
    for _ in range(2):
        succeeds("run", "starter", find_photos(few_photos)[0], "--out", tmp_path)
    (table := tmp_path / "passages.csv").write_bytes(edited := table.read_bytes().replace(b"\r\n", b",note\r\n"))
    assert "columns of your own" in refusal("run", "starter", few_photos, "--out", tmp_path)
    assert table.read_bytes() == edited


def test_a_run_on_files_leaves_the_broker_to_the_live_run(few_photos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as broker:
        (site := tmp_path / "site.toml").write_text(
            f"[alerts.mqtt]\nhost = '127.0.0.1'\nport = {broker.getsockname()[1]}"
        )
        succeeds("run", "starter", find_photos(few_photos)[0], "--config", site, "--out", tmp_path / "out")
        assert not select.select([broker], [], [], 0)[0]
