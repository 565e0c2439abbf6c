"""Live cameras, against real servers on loopback."""

import re
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice, pairwise

import av
import cv2
import numpy as np
import pytest

from edgefish.cli.site import Site, run_site
from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.geometry import Size
from edgefish.core.parallel import no_progress
from edgefish.core.records import SourceClosed
from edgefish.core.video import open_video
from edgefish.runtime import supervision
from edgefish.runtime.loop import Loop
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.sources import gstreamer, live, open_sources
from tests.loop.scenes import ULCER, ByColour, Painted, Records, camera, crossing, film, paint, record, stand_in
from tests.loop.servers import PASSWORD, RtspServer, free_port, wait_until

PLAYLIST = b"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:6,\nclip.ts\n"
needs_gstreamer = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="run .ci/install-servers")


@pytest.fixture
def server(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("run .ci/install-servers")
    with closing(RtspServer(tmp_path)) as server:
        yield server


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return film(tmp_path_factory.mktemp("clip") / "fish.mp4", crossing(spot=ULCER), fps=30)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(live, "LONGEST_RETRY", 0.5)


@contextmanager
def running(*cameras, model=None, inspector=None, **settings):
    loop, records = Loop(model or stand_in(), LoopSettings(**settings), inspector), Records()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(loop.run, open_sources(cameras), records)
        try:
            yield records
        finally:
            loop.stop()
            records.summary = run.result(60)


def more_frames(records, name=None, count=10):
    wanted = len(records.frames(name)) + count
    wait_until(lambda: len(records.frames(name)) >= wanted)


def goes_offline(records, name=None):
    before = len(records.coverage(name, "offline"))
    wait_until(lambda: len(records.coverage(name, "offline")) > before)


def finds_a_lesion(records):
    wait_until(lambda: any(passage.verdict == "lesion" for passage in records.passages()))


def test_a_camera_that_is_down_dies_stalls_and_changes_size_leaves_the_others_alone(server, clip, tmp_path):
    large = film(
        tmp_path / "large.mp4", [paint(Painted(x, 0.5), size=Size(640, 480)) for x in np.linspace(0.3, 0.7, 30)]
    )
    server.publish("steady", clip)
    with running(camera(server.url("steady"), "steady"), camera(server.url("shaky"), "shaky", timeout=1.5)) as records:
        more_frames(records, "steady")
        steady_since = len(records)
        goes_offline(records, "shaky")
        assert not records.frames("shaky")
        for fail, returning in ((signal.SIGKILL, clip), (signal.SIGSTOP, clip), (None, large)):
            publisher = server.publish("shaky", returning)
            more_frames(records, "shaky")
            if fail:
                publisher.send_signal(fail)
                goes_offline(records, "shaky")
                more_frames(records, "steady")
                publisher.kill()

    assert {stretch.state for stretch in Records(records[steady_since:]).coverage("steady")[1:]} == {"ok"}
    assert records.frames("shaky")[-1].measurement.body_area == pytest.approx(np.pi * 80 * 80 / 2.6, rel=0.2)
    stretches = records.coverage("shaky")
    assert all(later.start == pytest.approx(earlier.end, abs=0.6) for earlier, later in pairwise(stretches))
    offline = records.coverage("shaky", "offline")
    assert all(stretch.frames == 0 and stretch.detail for stretch in offline)
    assert sum(stretch.frames for stretch in stretches) == len(records.frames("shaky"))
    assert {closed.camera for closed in records.of(SourceClosed)} == {"steady", "shaky"}


def test_a_server_that_freezes_is_offline_until_it_returns(server, clip):
    server.publish("fish", clip)
    with running(camera(server.url("fish"), timeout=1)) as records:
        finds_a_lesion(records)
        server.process.send_signal(signal.SIGSTOP)
        goes_offline(records)
        frames = len(records.frames())
        goes_offline(records)  # the record goes on while nothing answers
        assert len(records.frames()) == frames
        wait_until(lambda: records.coverage()[-1].detail == "The camera does not answer.")
        server.process.send_signal(signal.SIGCONT)
        server.publish("fish", clip)
        more_frames(records)


def test_with_slow_inference_the_newest_frame_wins_and_cameras_take_turns(server, clip):
    server.publish("fish", clip)
    cameras = [camera(server.url("fish"), name) for name in "abc"]
    with running(*cameras, model=stand_in(ByColour(delay=0.06)), threads=1, every_frame=True) as records:
        for name in "abc":
            more_frames(records, name, 2)
        since = len(records)
        more_frames(records, count=60)
    recent = Records(records[since:])
    assert min(len(recent.frames(name)) for name in "abc") >= 15
    # A queue would by now hold 15 seconds of work.
    assert np.median([frame.age for frame in recent.frames()[-15:]]) < 1
    for name in "abc":
        frames, dropped = records.frames(name), sum(stretch.dropped for stretch in records.coverage(name))
        assert len(frames) + dropped == frames[-1].index + 1
    assert records.summary.dropped > records.summary.frames


def test_with_slow_decoding_the_backlog_is_skipped(server, clip):
    server.publish("fish", clip)
    (source,) = open_sources([camera(server.url("fish"))])
    shots = []
    with closing(source.read(threading.Event())) as stream:
        for shot in (item for item in stream if isinstance(item, live.Shot)):
            shots.append(shot)
            time.sleep(0.1)  # a third of the camera's pace
            if len(shots) == 45:
                break
    assert sum(shot.dropped for shot in shots) > 30
    assert shots[-1].picture.position - shots[0].picture.position > shots[-1].position - shots[0].position - 2


def test_a_slow_inspector_does_not_stall_the_cameras(server, clip, monkeypatch):
    monkeypatch.setattr("edgefish.runtime.watch.LIVE_BACKLOG", 1)
    release, stuck = threading.Event(), ByColour()
    stuck.infer = lambda pictures: release.wait(60) and ByColour().infer(pictures)
    server.publish("fish", clip)
    with running(camera(server.url("fish")), inspector=stand_in(stuck)) as records:
        wait_until(lambda: any(passage.reason == "the inspector was too busy" for passage in records.passages()))
        more_frames(records)
        release.set()
        finds_a_lesion(records)


def test_a_stepped_clock_moves_times_but_not_lengths(server, clip, monkeypatch):
    server.publish("fish", clip)
    with running(camera(server.url("fish"))) as records:
        more_frames(records)
        true_time = time.time
        monkeypatch.setattr(time, "time", lambda: true_time() - 86400)
        more_frames(records, count=45)
    frames = records.frames()
    assert frames[0].time - frames[-1].time == pytest.approx(86400, abs=60)
    assert all(earlier.position < later.position for earlier, later in pairwise(frames))
    assert all(0 <= span.end - span.start < 60 for span in (*records.coverage(), *records.passages()))


def test_a_wrong_password_is_explained_and_no_password_is_recorded(server, clip, caplog):
    server.publish("fish", clip)
    wrong, closed = server.url("fish", "wr#ng/0ne"), f"http://127.0.0.1:{free_port()}/video?pwd={PASSWORD}"
    with running(camera(server.url("fish"), "right"), camera(wrong, "wrong"), camera(closed, "closed")) as records:
        more_frames(records, "right")
        wait_until(
            lambda: any("Check the user name and password" in (s.detail or "") for s in records.coverage("wrong"))
        )
        goes_offline(records, "closed")
    assert records[0].location == f"rtsp://127.0.0.1:{server.port}/fish" and "wrong is offline" in caplog.text
    assert any(re.match("wrong gave no picture.*password", problem) for problem in records.summary.problems)
    assert not any(secret in f"{records} {records.summary} {caplog.text}" for secret in (PASSWORD, "0ne"))


def test_a_camera_is_recorded_into_a_folder_by_one_run_at_a_time(tmp_path):
    address = f"http://127.0.0.1:{free_port()}/video"

    def run(channel, *names, during=no_progress):
        part = {"region": (0, 0.08 * (names != ("north",)), 1, 1)}
        sources = open_sources([camera(f"{address}?ch={channel}", name).model_copy(update=part) for name in names])
        return run_site(Site(), sources, stand_in(), tmp_path, duration=0.1, progress=during).summary

    def others(*_):
        with pytest.raises(InputError, match="Another run is recording the camera 'renamed'"):
            run(1, "renamed")
        finished.append(run(2, "north"))

    finished = []
    run(1, "north", during=others)
    assert finished and run(1, "renamed").stopped
    with pytest.raises(InputError, match="'north' and 'south' would count the same fish"):
        run(1, "north", "south")


@needs_gstreamer
def test_a_decoder_that_does_not_exist_is_refused_at_the_start():
    with pytest.raises(InputError, match="decoder"):
        open_sources([camera("rtsp://cam.example/live", decoder="hardware")])


@pytest.fixture
def web_camera(clip, tmp_path):
    stream = record(tmp_path / "clip.ts")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if self.path == "/clip.mp4":
                self.end_headers()
                return self.wfile.write(clip.read_bytes())
            if self.path != "/video":  # a stream of no stated duration, or a list of such
                content = PLAYLIST if self.path.endswith(".m3u8") else stream.read_bytes()
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                return self.wfile.write(content)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for rgb in cycle(crossing(spot=ULCER)):
                    jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")
                    time.sleep(0.05)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_mjpeg_camera_is_watched_but_a_recording_is_not_replayed_for_ever(web_camera):
    refused = {"clip.mp4": "is a recording", "clip.ts": "is a recording", "live.m3u8": "rtsp://"}
    with running(*(camera(f"{web_camera}/{name}", name) for name in ("video", *refused))) as records:
        finds_a_lesion(records)
        wait_until(lambda: all(records.coverage(name, "offline") for name in refused))
    for name, advice in refused.items():
        assert not records.frames(name) and advice in records.coverage(name)[-1].detail


def test_a_recording_over_rtsp_is_played_once(tmp_path, monkeypatch):
    path, opened = record(tmp_path / "a.mp4"), av.open
    monkeypatch.setattr(av, "open", lambda *_, **__: opened(path))  # MediaMTX plays no recordings over RTSP
    (source,) = open_sources([camera("rtsp://127.0.0.1/playback")])
    with closing(source.read(threading.Event())) as stream:
        *shots, ended, refused = islice(stream, 92)
    assert all(isinstance(shot, live.Shot) for shot in shots) and "ended" in ended.cause
    assert "is a recording" in refused.cause


@needs_gstreamer
def test_rtsp_is_decoded_by_gstreamer_as_on_a_jetson(server, clip):
    publisher = server.publish("fish", clip)
    decoder = "avdec_h264 max-threads=1 ! videoscale ! video/x-raw,width=768,height=432"
    with running(camera(server.url("fish"), decoder=decoder)) as records:
        finds_a_lesion(records)
        publisher.kill()
        goes_offline(records)
        server.publish("fish", clip)
        more_frames(records)
    evidence = next(passage for passage in records.passages() if passage.verdict == "lesion").evidence
    assert evidence.rgb.shape[1] > 200  # enlarged, so the pictures did come through those elements


@needs_gstreamer
def test_gstreamer_pipelines_run_stall_and_fail_on_their_own(monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    pipelines = {
        "green": "videotestsrc is-live=true pattern=checkers-8 ! 'video/x-raw, width=322, height=180, framerate=15/1'",
        "stalls": "videotestsrc is-live=true ! video/x-raw,framerate=1/1000",
        "fails": "videotestsrc pattern=${SECRET}",
    }
    with running(*(camera(f"gst:{text}", name, timeout=2) for name, text in pipelines.items())) as records:
        more_frames(records, "green")
        goes_offline(records, "stalls")
        wait_until(lambda: any("could not set property" in (s.detail or "") for s in records.coverage("fails")))
    assert PASSWORD not in str(records)


@needs_gstreamer
def test_a_pipeline_that_prints_as_nvidias_do_gives_pictures_and_is_ended_gently(tmp_path, monkeypatch):
    (launcher := tmp_path / "gst-launch-1.0").write_text(
        f"""#!/bin/bash
        echo Opening in BLOCKING MODE
        {shutil.which("gst-launch-1.0")} "$@" &
        trap "kill -INT $!" INT
        wait $!; wait $!; echo $? >{tmp_path}/status"""
    )
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(gstreamer, "GRACE", 60)
    with gstreamer.launch(["videotestsrc"], 60, threading.Event()) as video:
        assert next(video.frames()).size == (320, 240)
    assert (tmp_path / "status").read_text() == "0\n"


@needs_gstreamer
def test_gstreamer_keeps_a_full_range_cameras_colours(tmp_path):
    rgb = np.uint8([[15, 15, 15], [180, 60, 60], [235, 235, 235]]).repeat(64, 0)[None].repeat(64, 0)
    with av.open(tmp_path / "full.h264", "w") as file:
        stream = file.add_stream("libx264", 15, width=192, height=64, pix_fmt="yuvj420p")
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(rgb)), *stream.encode()])
    elements = gstreamer.hardware_decoders(camera("", decoder="avdec_h264"))["h264"]
    with (
        open_video(tmp_path / "full.h264") as video,
        gstreamer.decoded(video, video.packets(), elements, 60, threading.Event()) as piped,
    ):
        np.testing.assert_allclose(next(piped.frames()).rgb()[32, 32::64], rgb[32, 32::64], atol=4)


@needs_gstreamer
def test_a_jetson_whose_decoder_fails_decodes_in_software(server, clip, monkeypatch, caplog):
    monkeypatch.setattr(gstreamer, "hardware_decoders", lambda _: {"h264": ["fdsrc", "!", "identity", "error-after=1"]})
    server.publish("fish", clip)
    with running(camera(server.url("fish"))) as records:
        finds_a_lesion(records)
    assert "decoded in software" in caplog.text


@pytest.mark.parametrize(("hanging", "source"), [("model", "camera"), ("inspector", "clip"), ("model", "photo")])
def test_inference_that_hangs_ends_the_run(hanging, source, web_camera, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "PATIENCE", 1)
    released, backend = threading.Event(), ByColour(name="stuck")
    backend.infer = lambda pictures: released.wait()
    models = {"model": stand_in(), "inspector": None, hanging: stand_in(backend)}
    cv2.imwrite(tmp_path / "square.png", paint(Painted(0.5))[:200, :200])
    source = {"camera": f"{web_camera}/video", "clip": clip, "photo": tmp_path / "square.png"}[source]
    with pytest.raises(EdgefishError, match=r"has hung \(stuck"):
        Loop(**models).run(open_sources([camera(source)]), Records())
    released.set()


def test_the_time_before_the_loop_runs_is_no_outage(web_camera):
    sources, records = open_sources([camera(f"{web_camera}/video")]), Records()
    loop, ready = Loop(stand_in()), time.time()
    loop.run(sources, records, duration=0.5)
    assert records[0].time >= ready


def test_a_usb_camera_that_is_not_plugged_in_is_waited_for(tmp_path):
    with running(camera(f"usb:{tmp_path}/video0")) as records:
        goes_offline(records)
    assert not records.frames() and records.coverage()[0].detail
