import json
import socket
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edgefish.core.errors import InputError
from edgefish.core.files import validated
from edgefish.monitor.history import open_history
from edgefish.monitor.settings import MonitorSettings
from tests.loop.servers import wait_until
from tests.monitor.commands import child, edgefish, report
from tests.monitor.records import (
    DAY,
    MONDAY,
    closed,
    count,
    evidence,
    frame,
    monitor_on,
    opened,
    passage,
    passages,
    query,
    read_csv,
    send,
    store,
    stretch,
)

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def clip(frames=3, lesions=1, complete=True, recording="clip"):
    return [opened(recording=recording), *map(frame, range(frames)), *passages(lesions, 4), closed(complete=complete)]


def test_a_run_on_files_leaves_both_tables(tmp_path):
    fish = replace(passage(verdict="lesion"), share_of_body=np.float32(0.25), lesion_count=np.int64(3))
    monitor = store(
        tmp_path, opened(recording="a"), frame(0), frame(1, state="dark"), fish, closed(), time_zone="Asia/Seoul"
    )
    assert [path.name for path in monitor.written] == ["edgefish.db", "frames.csv", "passages.csv"]
    seen, dark = read_csv(tmp_path / "frames.csv")
    expected = {"lesion_area": "120.0", "share_of_body": "0.03", "lesion_count": "2", "irregularity": "1.4"}
    assert seen.items() >= (expected | {"disease": "ulcer", "confidence": "0.9"}).items()
    assert seen["time"] == "2026-03-02T09:00:00.000+09:00"
    assert (dark["state"], dark["lesion_area"], dark["lesion_count"]) == ("dark", "", "")
    [row] = read_csv(tmp_path / "passages.csv")
    assert (row["share_of_body"], row["lesion_count"]) == ("0.25", "3")
    assert [view["share_of_body"] for view in json.loads(row["per_view"])] == [0.03, 0.03]


def test_a_second_run_of_a_file_replaces_the_first_and_another_file_adds(tmp_path):
    store(tmp_path, *clip(lesions=1))
    store(tmp_path, *clip(lesions=2))
    assert (count(tmp_path, "passages"), count(tmp_path, "frames")) == (6, 3)
    store(tmp_path, *clip(recording="other"))
    assert len(read_csv(tmp_path / "passages.csv")) == 11 and len(read_csv(tmp_path / "frames.csv")) == 3


@pytest.mark.parametrize("was_closed", [True, False])
def test_an_interrupted_second_run_leaves_the_first_in_force(tmp_path, was_closed):
    store(tmp_path, *clip(frames=9, lesions=3))
    store(tmp_path, *clip(frames=2, lesions=0, complete=False)[: None if was_closed else -1])
    assert len(read_csv(tmp_path / "frames.csv")) == 9
    assert report(tmp_path)[0]["tanks"][0]["latest"]["with_lesions"] == 3


def test_records_are_committed_without_being_asked(tmp_path):
    with monitor_on(tmp_path) as monitor:
        monitor.write(opened())
        monitor.write(passage())
        wait_until(lambda: count(tmp_path, "passages") == 1)


def test_live_frames_are_trimmed_across_restarts_but_passages_and_files_stay(tmp_path):
    limits = {"retention": {"frames_per_camera": 10}}
    store(tmp_path, opened("file", recording="a"), *(frame(i, "file") for i in range(30)), closed("file"), **limits)
    store(tmp_path, opened(), *map(frame, range(30)), passage(), **limits)
    store(tmp_path, opened(), *map(frame, range(100, 104)), passage(), **limits)
    live = query(tmp_path, "SELECT frame FROM frames JOIN sources ON id = source WHERE camera = 'cam' ORDER BY 1")
    assert [index for (index,) in live] == [*range(24, 30), *range(100, 104)]
    assert (count(tmp_path, "frames"), count(tmp_path, "passages")) == (40, 2)


def test_a_run_with_no_limits_of_its_own_deletes_nothing_that_a_site_file_kept(tmp_path):
    def pictured(recording):
        return opened("file", recording=recording), passage(verdict="lesion", picture=evidence(), camera="file")

    store(tmp_path, opened(), frame(0), *pictured("a"), retention={"frames_per_camera": 10**7, "pictures_mb": 10**4})
    with closing(sqlite3.connect(tmp_path / "edgefish.db")) as database, database:
        database.executescript("UPDATE sources SET frames = 600000; UPDATE pictures SET bytes = 3000000000")
    store(tmp_path, opened("trial", "Trial"), retention={"frames_per_camera": 0})
    store(tmp_path, opened(), *pictured("b"))
    assert (count(tmp_path, "frames"), count(tmp_path, "pictures")) == (1, 2)
    store(tmp_path, opened(), *pictured("c"), retention={"frames_per_camera": 500_000, "pictures_mb": 2000})
    assert count(tmp_path, "frames") == 0 and query(tmp_path, "SELECT max(bytes) < 1e9 FROM pictures") == [(1,)]


def test_a_runs_limits_leave_other_tanks_alone(tmp_path):
    days = [record for day in range(6) for record in (stretch(MONDAY + day * DAY), passage(MONDAY + day * DAY))]
    store(tmp_path, opened(), frame(0), *days)
    store(tmp_path, opened("trial", "Trial"), retention={"history_days": 1, "frames_per_camera": 0})
    assert (count(tmp_path, "passages"), count(tmp_path, "frames")) == (6, 1)


def test_each_site_file_adds_its_tanks_stock(tmp_path):
    store(tmp_path, opened(), stock={"A": 10, "B": 20})
    store(tmp_path, opened(), stock={"B": 25})
    with open_history([tmp_path]) as history:
        assert history.settings.stock == {"A": 10, "B": 25}


def test_history_days_keeps_the_latest_days(tmp_path):
    days = [record for day in range(6) for record in (stretch(MONDAY + day * DAY), passage(MONDAY + day * DAY))]
    store(tmp_path, opened(), *days, retention={"history_days": 2})
    assert query(tmp_path, "SELECT min(start), count(*) FROM passages") == [(MONDAY + 3 * DAY, 3)]


def test_the_picture_cap_spares_the_worst_case_and_every_passage(tmp_path):
    picture = evidence(width=64)
    fish = [passage(MONDAY + i, "lesion", share=0.9 if i == 150 else 0.01, picture=picture) for i in range(300)]
    store(tmp_path, opened(recording="a"), *fish, retention={"pictures_mb": 0.2})
    [(size, worst)] = query(
        tmp_path, "SELECT sum(bytes), max(share_of_body) FROM pictures JOIN passages ON id = passage"
    )
    assert 190_000 < size <= 200_000
    assert (worst, count(tmp_path, "passages")) == (0.9, 300)


def test_a_nearly_full_disk_is_left_to_the_records(tmp_path):
    fish = passage(verdict="lesion", picture=evidence(), doubtful=True)
    monitor = store(tmp_path, opened(), fish, retention={"min_free_mb": 1e12})
    assert (count(tmp_path, "passages"), count(tmp_path, "pictures")) == (1, 0)
    assert not (tmp_path / "doubtful").exists()
    assert "nearly full" in monitor.status.as_json()["problems"][0]


def test_coverage_is_merged_without_losing_time(tmp_path):
    states = ["ok"] * 300 + ["dark"] * 10 + ["ok"] * 50
    store(tmp_path, opened(), *(stretch(MONDAY + 5 * i, state=state) for i, state in enumerate(states)))
    rows = query(tmp_path, "SELECT state, stop - start, frames FROM coverage")
    assert rows == [("ok", 900, 9000), ("ok", 600, 6000), ("dark", 50, 0), ("ok", 250, 2500)]


@pytest.mark.parametrize("step", [-MONDAY + 10, -3600, 70 * 365 * DAY])
def test_a_stepped_clock_loses_nothing_and_invents_no_coverage(tmp_path, step):
    before = [opened(), frame(0), *passages(1, 3), stretch(MONDAY)]
    after = [stretch(MONDAY + 5, step), stretch(MONDAY + step), frame(1, time=MONDAY + step), passage(MONDAY + step)]
    store(tmp_path, *before, *after, retention={"history_days": 2})
    assert (count(tmp_path, "frames"), count(tmp_path, "passages")) == (2, 5)
    [tank] = report(tmp_path)[0]["tanks"]
    assert sum(week["assessed"] for week in tank["weeks"]) == 5
    assert tank["cameras"][0]["seconds"]["ok"] == 10
    assert (len(tank["days"]), tank["latest"]["start"]) == (2, "2026-03-02")


def test_kill_9_loses_nothing_that_was_committed(tmp_path):
    script = """
with monitor_on(folder) as monitor:
    send(monitor, opened())
    for batch in range(1, 10**6):
        send(monitor, *map(frame, range(50)), *passages(2, 3, pictures=True))
        print(batch * 5)
"""
    with child(script, tmp_path) as process:
        for _ in range(12):
            committed = int(process.stdout.readline())
        process.kill()
        committed = max([committed, *map(int, process.stdout.read().split())])
    assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    kept = count(tmp_path, "passages")
    assert kept >= committed
    store(tmp_path, opened(), passage())
    assert count(tmp_path, "passages") == kept + 1


FULL_DISK = """
import resource
from edgefish.core.errors import EdgefishError
def room(limit): resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
"""


@posix
def test_a_live_run_outlasts_a_full_disk_and_keeps_its_passages(tmp_path):
    script = """
with monitor_on(folder) as monitor:
    send(monitor, opened(), *passages(1, 4))
    room(0)
    for batch in range(3):
        send(monitor, frame(batch), stretch(MONDAY + 5 * batch), *passages(2, 8, pictures=True))
    print(monitor.status.as_json()["status"], count(folder, "passages"))
    room(resource.RLIM_INFINITY)
    monitor.flush()
    print(monitor.status.as_json()["status"])
"""
    assert child(FULL_DISK + script, tmp_path).communicate()[0].split() == ["failing", "5", "ok"]
    assert count(tmp_path, "passages") == 35
    assert query(tmp_path, "SELECT stop - start FROM coverage") == [(15,)]


@posix
def test_a_run_on_files_stops_at_a_full_disk_and_the_store_opens(tmp_path):
    script = """
try:
    with monitor_on(folder) as monitor:
        send(monitor, opened(recording="a"), *passages(1, 4))
        room(400_000)
        send(monitor, *map(frame, range(20_000)))
except EdgefishError as error:
    print(error)
"""
    assert "free space" in child(FULL_DISK + script, tmp_path).communicate()[0]
    assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    assert report(tmp_path)[0]["tanks"][0]["latest"]["assessed"] == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 2", "Upgrade edgefish"), ("application_id = 0", "another program"), (None, "damaged")],
)
def test_newer_foreign_and_damaged_stores_are_refused_untouched(tmp_path, change, message):
    [path] = store(tmp_path, opened()).written
    if change:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(f"PRAGMA {change}")
    else:
        path.write_bytes(path.read_bytes()[:5000])
    content = path.read_bytes()
    for use in (store, report):
        with pytest.raises(InputError, match=message):
            use(tmp_path)
    assert path.read_bytes() == content


def test_a_snapshot_of_a_live_store_is_one_whole_file(tmp_path):
    awkward = "수조 #1%20" + "?" * (sys.platform != "win32")
    live, copy = tmp_path / awkward, tmp_path / "copies" / "jetson.db"
    with monitor_on(live) as monitor:
        send(monitor, opened(), *passages(2, 8))
        edgefish("snapshot", live, "--out", copy)
        assert (count(copy, "passages"), list(copy.parent.iterdir())) == (10, [copy])
        with pytest.raises(InputError, match="--overwrite"):
            edgefish("snapshot", live, "--out", copy)
        with pytest.raises(InputError, match="a run or a review has opened"):
            edgefish("snapshot", copy, "--out", live / "edgefish.db", "--overwrite")


@posix
def test_only_records_feed_the_watchdog(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("sd")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", str(folder / "notify"))
        with monitor_on(folder) as monitor:
            send(monitor, opened())
            assert systemd.recv(100).split() == [b"READY=1", b"WATCHDOG=1"]
            monitor.flush()
            with pytest.raises(BlockingIOError):
                systemd.recv(100)


@pytest.mark.parametrize(
    "values",
    [
        {"time_zone": "Europe"},
        {"area_bands": [5, 10]},
        {"retention": {"picture_mb": 1}},
        {"serve": {"token": "hunter2"}},
        {"alerts": {"webhook": "file:///hunter2"}},
        {"alerts": {"prevalence": 5}},
    ],
)
def test_bad_settings_are_named_without_their_secrets(values):
    with pytest.raises(InputError, match=f"site.toml: {next(iter(values))}") as refusal:
        validated(MonitorSettings, values, "site.toml")
    assert "hunter2" not in str(refusal.value)


def test_a_fish_in_a_photo_keeps_its_lot_when_another_is_found_before_it(tmp_path):
    def lots(*lefts):
        fish = [replace(passage(), end=MONDAY, seen_at=((0.0, (left, 0.0, left + 0.2, 1.0)),)) for left in lefts]
        store(tmp_path, opened(recording="photo"), *fish, closed())
        return query(tmp_path, "SELECT lot FROM passages ORDER BY id")

    (alone,), (other, same) = lots(0.5), lots(0.1, 0.5)
    assert alone == same != other


@pytest.mark.parametrize("runs", [1, 10])
def test_a_recorders_clips_share_one_days_quota_of_lasting_pictures(tmp_path, runs):
    def clip(number):
        fish = passages(10, 40, start := MONDAY + 300 * number, pictures=True)
        return opened(recording=f"clip{number}", time=start), *fish, closed()

    for numbers in np.split(np.arange(10), runs):
        store(tmp_path, *(record for number in numbers.tolist() for record in clip(number)))
    [(kept, lasting)] = query(tmp_path, f"SELECT count(*), sum(rank > {time.time() + DAY}) FROM pictures")
    assert 300 < kept < 400 and 80 < lasting < 180  # of 500; each clip alone would keep all, and give 440 longer


def test_a_file_that_is_run_again_keeps_as_many_pictures(tmp_path):
    query_kept, kept = f"SELECT count(*), sum(rank > {time.time() + DAY}) FROM pictures", []
    for _ in range(2):
        store(tmp_path, opened(recording="clip"), *passages(30, 200, pictures=True), closed())
        kept += query(tmp_path, query_kept)
    assert kept[0] == kept[1]
