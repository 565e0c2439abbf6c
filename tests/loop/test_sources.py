"""Sources that are empty, repeated, oddly named or gone."""

import os
import shutil
import threading
from datetime import datetime, timezone
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from edgefish.cli.site import Site, run_files, run_site, shared_tanks
from edgefish.core.errors import InputError
from edgefish.core.geometry import Fit, Size
from edgefish.core.records import SourceClosed
from edgefish.monitor.history import open_history
from edgefish.monitor.review import list_samples, next_question, read_reviews, save_answer
from edgefish.monitor.rows import SourceRows
from edgefish.runtime.inspection import Case, Inspector
from edgefish.runtime.jobs import End, Inbox, in_batches
from edgefish.runtime.loop import Loop
from edgefish.runtime.screening import prepare
from edgefish.runtime.settings import LoopSettings, Thresholds
from edgefish.runtime.sources import cameras_for, open_sources
from edgefish.runtime.timing import Timings
from edgefish.runtime.workers import MOST_IN_BATCH
from tests.loop.scenes import ULCER, ByColour, Painted, Records, camera, crossing, film, paint, stand_in, watch


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("source", ["", " ", "${CAMERA}"])
def test_an_empty_source_is_not_the_current_folder(source, monkeypatch):
    monkeypatch.setenv("CAMERA", "")
    Image.fromarray(paint()).save("holiday.png")
    with pytest.raises(InputError, match=r"is empty|variable CAMERA"):  # Windows has no empty variables
        open_sources(cameras_for([source]))


@pytest.mark.parametrize("address", ["admin:hush@cam.example/live", "'rtsp://admin:hush@cam.example/live'"])
def test_a_mistyped_address_in_a_variable_is_not_shown(address, monkeypatch):
    monkeypatch.setenv("CAMERA", address)
    with pytest.raises(InputError, match="CAMERA") as refusal:
        open_sources([camera("${CAMERA}")])
    assert "hush" not in str(refusal.value)


def test_a_pipeline_that_would_replay_a_file_for_ever_is_refused(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    for pipeline in "filesrc location=clip.mp4 ! decodebin", "uridecodebin uri=file:///clip.mp4":
        with pytest.raises(InputError, match="Give the file itself"):
            open_sources([camera(f"gst:{pipeline}")])


@pytest.mark.parametrize("name", ["~clip.mp4", "2027-01-02T10:00.mp4"])
def test_a_name_is_neither_a_home_folder_nor_a_protocol(name):
    assert watch(film(Path(name), crossing(5))).summary.frames == 5


def test_a_recorders_clips_in_a_folder_are_all_read(tmp_path):
    for frames, name in enumerate(["a.m2ts", "b.ts", "c.mp4"], 5):
        film(tmp_path / name, crossing(frames))
    assert watch(tmp_path).summary.frames == 18


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".avif"])
@pytest.mark.parametrize(
    ("clock", "expected"),
    [("2026:11:03 10:00:00", 1793692800), ("0000:00:00 00:00:00", 1e9), ("2000:01:01 00:00:00", 1e9)],
)
def test_a_photo_is_timed_by_its_camera_if_that_clock_was_set(suffix, clock, expected):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {ExifTags.Base.DateTimeOriginal: clock, ExifTags.Base.OffsetTimeOriginal: "+02:00"}
    )
    Image.fromarray(paint()).save(path := Path(f"fish{suffix}"), exif=exif.tobytes())
    os.utime(path, (1e9, 1e9))
    assert [frame.time for frame in watch(path).frames()] == [expected]


def test_a_photo_that_was_tagged_counts_once_and_a_dead_link_stops_nothing():
    Path("photos").mkdir()
    Path("photos/gone.jpg").symlink_to("nowhere.jpg")
    for comment in ("", "seen by the vet"):
        Image.fromarray(paint(Painted(0.5))).save("photos/fish.jpg", comment=comment)
        assert "gone.jpg" in run_files(stand_in(), [Path("photos")], Path("out")).summary.problems[0]
    with open_history([Path("out")]) as history:
        assert len(history.sources) == 1


def test_a_recorders_channels_are_tanks_of_their_own_and_nothing_else_of_a_query_is_shown():
    tanks = [cameras_for([f"rtsp://recorder.example/live?channel={number}&key=123"])[0].tank for number in (1, 2)]
    assert tanks == ["recorder.example/live channel=1", "recorder.example/live channel=2"]


def test_channels_whose_paths_are_too_long_to_show_keep_their_own_tanks_in_any_order():
    addresses = [f"rtsp://admin:hush@recorder.example/h264Preview_0{number}_main" for number in (1, 2)]
    first, second = (camera.tank for camera in cameras_for(addresses))
    assert first != second and "Preview" not in first
    assert cameras_for([addresses[1].replace("hush", "changed")])[0].tank == second


@pytest.mark.parametrize(
    "form",
    [
        "http://cam.example/video?ch={}&pwd=hush",
        "http://cam.example/zm/cgi-bin/nph-zms?monitor={}&token=hush",
        "rtsp://cam.example/user=admin_password=hush_channel={}_stream=0.sdp",
        "http://cam.example/video?channel={}&user=hush@farm.example",
        "http://cam.example/video?ch={}&src=hush8e7d6c5b4a39281706f5",
        "rtsp://cam.example/upwelling/{}",
        "rtsps://cam.example/${{KEY{}}}",
        "gst:nvarguscamerasrc sensor-id={} ! nvvidconv",
        "gst:v4l2src device=/dev/video{}",
    ],
)
def test_channels_are_told_apart_by_name(form):
    first, second = (cameras_for([form.format(number)])[0].tank for number in (1, 2))
    assert first != second and "hush" not in first


def test_cameras_that_only_a_secret_tells_apart_need_names():
    addresses = [f"http://cam.example/video?token=hush{number}" for number in (1, 2)]
    with pytest.raises(InputError, match=r"would be called 'cam\.example/video'"):
        cameras_for(addresses)
    assert len(cameras_for(addresses, "Tank 1")) == 2


@pytest.mark.parametrize("name", ["clip.mp4", "photo.png"])
def test_a_copy_with_a_new_file_time_keeps_its_day(name):
    film(Path(name), crossing(5)) if name == "clip.mp4" else Image.fromarray(paint(Painted(0.5))).save(name)
    for changed in (1e5, 1.5e9, 1.7e9):  # the first is from a clock that was never set
        os.utime(name, (changed, changed))
        run_files(stand_in(), [Path(name)], Path("out"))
    with open_history([Path("out")]) as history:
        assert [source.opened for source in history.sources] == [pytest.approx(1.5e9, abs=1)]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("ch01_20261215100000_20261215110000.mp4", datetime(2026, 12, 15, 10)),
        ("2026-12-15_10-00-07.mp4", datetime(2026, 12, 15, 10, 0, 7)),
        ("20261215T100000Z.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("2026-12-15T10-00-00.123Z.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("20261215-120000+0200.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("20261215T050000-0500.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("2026-12-15T06-30-00-0330.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("20261215T100000-0001.mp4", datetime(2026, 12, 15, 10)),
        ("20261215-100000-0500.mp4", datetime(2026, 12, 15, 10)),
        ("2026-12-15 03.20.00 PM.mp4", datetime(2026, 12, 15, 15, 20)),
        ("cam_2026-12-15_12-05-00_am.mp4", datetime(2026, 12, 15, 0, 5)),
        ("Video 2026-12-15 at 10.00.07.mp4", datetime(2026, 12, 15, 10, 0, 7)),
        ("2026-12-15_03-20-00PM001.mp4", datetime(2026, 12, 15, 15, 20)),
        ("Rec 2026-12-15 at 10.20.00 p.m..mp4", datetime(2026, 12, 15, 22, 20)),
        ("2026-12-15_12-10-00_am_Steg.mp4", datetime(2026, 12, 15, 12, 10)),
        ("2026-12-15_03-00-00_amberjack.mp4", datetime(2026, 12, 15, 3)),
        ("2026-12-15T10-00-00.123456Z.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("2026-12-15T05-00-00.250-0500.mp4", datetime(2026, 12, 15, 10, tzinfo=timezone.utc)),
        ("tank1_2026-12-16_10-30.mp4", datetime(2026, 12, 16, 10, 30)),
        ("ch01_202612181030.mp4", datetime(2026, 12, 18, 10, 30)),
        ("vlc-record-2026-12-17-10h30m07s-rtsp.mp4", datetime(2026, 12, 17, 10, 30, 7)),
        ("20261215-0001_ch01_20261215140000.mp4", datetime(2026, 12, 15, 14)),
        ("tank_2026-12-15_1920x1080.mp4", None),
        ("tank1_20261215_0058.mp4", None),
        ("serial-20261315100000.mp4", None),
        ("20000101000000.mp4", None),
        ("raw.h264", None),
    ],
)
def test_an_untagged_clip_starts_when_its_name_says_or_ends_at_its_file_time(name, start):
    os.utime(film(Path(name), crossing(50), fps=25), (1e9, 1e9))
    (source,) = open_sources(cameras_for([name]))
    assert source.start == pytest.approx(start.timestamp() if start else 1e9 - 2, abs=0.1)


def test_a_time_with_no_zone_is_in_the_sites_also_when_only_the_folder_knows_that():
    Image.fromarray(paint(Painted(0.5))).save(photo := Path("20261214020000.png"))
    run_files(stand_in(), [photo], Path("out"), time_zone="America/Santiago")
    run_files(stand_in(), [film(Path("ch01_20261214020000.mp4"), crossing(5))], Path("out"))
    with open_history([Path("out")]) as history:
        starts = [source.opened for source in history.sources]
    assert starts == [datetime(2026, 12, 14, 5, tzinfo=timezone.utc).timestamp()] * 2


def test_joining_a_tank_of_the_same_name_is_announced():
    for folder, frames in ("a", 5), ("b", 6):
        Path(folder).mkdir()
        film(Path(folder, "monday.mp4"), crossing(frames))
    run_files(stand_in(), [Path("a/monday.mp4")], Path("out"))
    again, other = (list(shared_tanks(open_sources(cameras_for([f"{name}/monday.mp4"])), Path("out"))) for name in "ab")
    assert not again and "'monday'" in other[0] and "--tank" in other[0]


def test_a_folder_of_the_same_name_is_told_apart_from_another_current_folder(tmp_path, monkeypatch):
    for tank, spot in (("a", None), ("b", ULCER)):
        (tmp_path / tank / "DCIM").mkdir(parents=True)
        Image.fromarray(paint(Painted(0.5, spot=spot))).save(tmp_path / tank / "DCIM/1.png")
    monkeypatch.chdir(tmp_path / "a")
    run_files(stand_in(), [Path("DCIM")], tmp_path / "out")
    monkeypatch.chdir(tmp_path / "b")
    assert list(shared_tanks(open_sources(cameras_for(["DCIM"])), tmp_path / "out"))


def test_a_file_that_leaves_its_tank_is_warned_of():
    clip = str(film(Path("card.mp4"), crossing()))
    outcomes = (run_site(Site(), open_sources(cameras_for([clip], tank)), stand_in(), Path("out")) for tank in "112")
    assert ["no longer count in '1'" in str(each.summary.problems) for each in outcomes] == [False, False, True]


def test_answers_that_a_rerun_voids_are_warned_of():
    clip, out = film(Path("card.mp4"), crossing()), Path("out")
    run_files(stand_in(), [clip], out)
    with open_history([out]) as history:
        assert save_answer(out, next_question(history, list_samples(history)[0]).lot, "lesion")
    assert not run_files(stand_in(), [clip], out).summary.problems
    changed = run_files(stand_in(), [clip], out, thresholds={"lesion": 0.6})
    assert "1 answer(s) of the review no longer count" in changed.summary.problems[0]
    assert not run_files(stand_in(), [clip], out).summary.problems
    with open_history([out]) as history:
        assert [review.answer for review in read_reviews(history)] == ["lesion"]


def test_a_file_whose_fish_were_left_unjudged_is_not_complete():
    inspector, records = Inspector(stand_in().spec, ByColour(), Thresholds(), Timings()), []
    for item in (SourceClosed("a", 1, True), Case("a", 0, 1, [], 2), *(SourceClosed(name, 1, True) for name in "ab")):
        inspector.submit(item)
    inspector.close(grace=-1)
    inspector.work(records.append)
    assert [record.complete for record in records if isinstance(record, SourceClosed)] == [True, False, True]


def test_a_stopped_run_leaves_the_whole_overlay_alone():
    clip = film(Path("tank.mp4"), crossing(60))
    whole = run_files(stand_in(), [clip], Path("out"), overlay=True).written[-1]
    content = whole.read_bytes()
    site, sources = Site(every_frame=True, threads=1), open_sources(cameras_for([str(clip)]))
    stopped = run_site(site, sources, stand_in(ByColour(delay=0.1)), Path("out"), overlay=True, duration=1)
    assert stopped.summary.stopped and whole.read_bytes() == content


def test_a_copy_of_a_photo_is_counted_once(tmp_path):
    Image.fromarray(paint(Painted(0.5, spot=ULCER))).save("fish.png")
    shutil.copy("fish.png", "fish (1).png")
    summary = watch(tmp_path, tmp_path / "fish.png").summary
    assert summary.passages == 1 and sum("repeats" in problem for problem in summary.problems) == 2


def test_a_folder_that_is_given_twice_is_warned_of_briefly(tmp_path):
    for index in range(8):
        Image.fromarray(paint(Painted(0.3 + index / 20))).save(f"{index}.png")
    summary = watch(tmp_path, tmp_path).summary
    assert summary.passages == 8 and len(summary.problems) < 8
    assert sum(int(problem.split()[0]) if "more photo" in problem else 1 for problem in summary.problems) == 8


def test_a_clip_that_is_removed_before_its_turn_leaves_the_others_alone():
    gone, kept = film(Path("gone.mp4"), crossing(5)), film(Path("kept.mp4"), crossing())
    sources, records = open_sources([camera(gone), camera(kept)]), Records()
    gone.unlink()
    summary = Loop(stand_in()).run(sources, records)
    assert summary.passages == 1 and "gone.mp4" in summary.problems[0]
    assert {record.camera for record in records} == {sources[1].camera.name}  # so its earlier results stay


@pytest.fixture(scope="module")
def pictures():
    """Noise, of which a few frames fill a megabyte."""
    return np.random.default_rng(0).integers(0, 256, (40, 270, 480, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "part", "kept"),
    [
        pytest.param("tank.mkv", np.s_[:40], [40], id="grown"),
        pytest.param("out/finished.mp4", np.s_[:40], [40], id="grown, then moved and remuxed"),
        pytest.param("tank.mkv", np.s_[:25], [30], id="a stale copy"),
        pytest.param("tank.mkv", np.s_[5:], [30, 35], id="another clip under its name"),
        pytest.param("tank.mkv", np.r_[:20, 39:19:-1], [30, 40], id="another clip with its name and opening"),
    ],
)
def test_a_file_that_has_grown_counts_once_and_no_other_replaces_it(pictures, name, part, kept):
    run_files(stand_in(), [film(Path("tank.mkv"), pictures[:30])], Path("out"))
    snapshot = shutil.copytree("out", Path("snapshot"))
    run_files(stand_in(), [film(Path(name), pictures[part])], Path("out"))
    with open_history([Path("out"), snapshot]) as history:
        assert [source.frames for source in history.sources] == kept
        assert history.stores[0].execute("SELECT count(*) FROM frames").fetchone() == (sum(kept),)


def test_a_killed_run_is_not_hidden_by_another_clip_with_its_opening(pictures, monkeypatch):
    run_files(stand_in(), [film(Path("first.mkv"), pictures[:30])], Path("out"))
    monkeypatch.setattr(SourceRows, "closing", lambda rows, closed: rows.progress())
    run_files(stand_in(), [film(Path("killed.mkv"), pictures[np.r_[:20, 39:34:-1]])], Path("out"))
    with open_history([Path("out")]) as history:
        assert [(source.frames, source.complete) for source in history.sources] == [(30, True), (25, False)]


@pytest.mark.parametrize("names", [("a.mkv", "b.mp4"), ("a.mp4", "b.mkv")])
def test_of_the_same_video_in_two_containers_the_later_run_counts(pictures, names):
    for name in names:
        run_files(stand_in(), [film(Path(name), pictures[:29])], Path("out"))
    with open_history([Path("out")]) as history:
        assert [source.location for source in history.sources] == [str(Path(names[1]).resolve())]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("names", [("a.ts", "b.mp4"), ("a.mp4", "b.ts")])
def test_a_remuxed_video_counts_once_and_another_still_counts(pictures, codec, names):
    for name, part in (names[0], pictures[:24]), (f"other-{names[0]}", pictures[16:]):
        with av.open(name, "w") as file:
            stream = file.add_stream(codec, 25, {"preset": "ultrafast", "qp": "10"}, width=480, height=270)
            for frame in (*(av.VideoFrame.from_ndarray(rgb) for rgb in part), None):
                file.mux(stream.encode(frame))
    with av.open(names[0]) as source, av.open(names[1], "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            target.mux(packet)
    summary = run_files(stand_in(), [Path(name) for name in (*names, f"other-{names[0]}")], Path("out")).summary
    assert summary.frames == 48 and ["repeats" in problem for problem in summary.problems] == [True]
    run_files(stand_in(), [Path(names[1])], Path("out"))
    with open_history([Path("out")]) as history:
        assert [source.frames for source in history.sources] == [24, 24]


def test_a_copy_or_a_part_that_is_left_out_gives_the_clip_its_date(pictures):
    film(Path("part_20261215100000.mkv"), pictures[:25])
    film(Path("whole.mkv"), pictures[:30])
    (source,) = open_sources(cameras_for(["."]))
    assert (source.path.name, source.start) == ("whole.mkv", datetime(2026, 12, 15, 10).timestamp())


def test_the_longer_of_two_files_is_kept_even_between_two_checksums(pictures, monkeypatch):
    monkeypatch.setattr("edgefish.runtime.sources.identity.TRAIL_STEP", 2)
    names = [str(film(Path(f"{length}.mkv"), pictures[:length])) for length in (25, 30)]
    assert [source.path.name for source in open_sources(cameras_for(names))] == ["30.mkv"]


def test_a_cut_short_file_that_is_run_again_at_a_lower_rate_is_replaced(pictures):
    whole = film(Path("rec.mkv"), pictures).read_bytes()
    Path("rec.mkv").write_bytes(whole[: len(whole) * 11 // 20])
    for fps in None, 12.5:
        watched = camera(Path("rec.mkv")).model_copy(update={"fps": fps})
        summary = run_site(Site(), open_sources([watched]), stand_in(), Path("out")).summary
    with open_history([Path("out")]) as history:
        assert [(source.frames, source.complete) for source in history.sources] == [(summary.frames, False)]


def test_a_longer_file_wins_at_any_frame_rate(pictures):
    for length, fps in (30, None), (40, 5):
        watched = camera(film(Path("rec.mkv"), pictures[:length])).model_copy(update={"fps": fps})
        run_site(Site(), open_sources([watched]), stand_in(), Path("out"))
    with open_history([Path("out")]) as history:
        assert [source.frames for source in history.sources] == [14]


@pytest.mark.parametrize("suffix", [".ts", ".mkv"])
def test_a_recording_counts_once_wherever_the_recorder_had_got_to(pictures, suffix):
    whole = film(Path(f"finished{suffix}"), pictures).read_bytes()
    for index, share in enumerate([*np.sort(np.random.default_rng(0).uniform(0.5, 1, 5)), 1]):
        (part := Path(f"part-{index}{suffix}")).write_bytes(whole[: round(share * len(whole))])
        run_files(stand_in(), [part], Path("out"))
        with open_history([Path("out")]) as history:
            assert len(history.sources) == 1
    assert history.sources[0].frames == len(pictures)


def test_beside_a_camera_a_file_has_one_picture_in_each_turn(monkeypatch):
    sizes, put = [], Inbox.put
    monkeypatch.setattr(Inbox, "put", lambda *arguments: (sizes.append(len(arguments[2])), put(*arguments)))
    sources = open_sources([camera(film(Path("tank.mp4"), crossing(90))), camera("usb:99", "unplugged")])
    loop, records = Loop(stand_in()), Records()
    loop.run(sources, records, progress=lambda done, _: done == 90 and loop.stop(), duration=60)
    assert len(records.frames()) == 90 and max(sizes) == 1


def test_a_files_batches_keep_its_order_and_stay_small_in_memory():
    film(Path("tank.mp4"), crossing(90))
    (source,) = open_sources(cameras_for(["tank.mp4"]))
    jobs = list(prepare(source, stand_in().spec, LoopSettings(), threading.Event(), Timings()))
    batches = list(in_batches(source, jobs, MOST_IN_BATCH))
    assert [job.index for batch in batches[:-1] for job in batch] == list(range(90)) and len(batches[0]) == 1
    assert max(map(len, batches)) == 8 and isinstance(batches[-1][-1], End)
    for job in jobs:
        job.fit = Fit(Size(3840, 2160), job.fit.canvas)
    assert max(map(len, in_batches(source, jobs, MOST_IN_BATCH))) == 1
