"""Months in which devices, names, models and clocks change."""

import time
from contextlib import closing
from datetime import date

import pytest

from edgefish.monitor.history import open_history
from edgefish.monitor.report.summary import summarise
from edgefish.monitor.retention import trim_pictures
from edgefish.monitor.review import list_samples, next_question, save_answer
from edgefish.monitor.store import open_store
from tests.monitor.records import DAY, HOUR, MONDAY, closed, count, opened, passages, query, store, stretch

UNSET = 30.0  # a boot in 1970


def watched(day, days, camera="cam", start=MONDAY, **source):
    begin, seconds = start + day * DAY, round(days * DAY)
    stretches = (stretch(begin + offset, 300, camera=camera) for offset in range(0, seconds, 300))
    return [opened(camera, time=begin, **source), *stretches, *passages(1, 3, begin, camera)]


def tanks(folder, **span):
    with open_history([folder]) as history:
        return [tank.as_json() for tank in summarise(history, **span).tanks]


def days_not_running(folder, **span):
    cameras = (camera for tank in tanks(folder, **span) for camera in tank["cameras"])
    return round(sum(camera["seconds"].get("not running", 0) for camera in cameras) / DAY, 1)


@pytest.mark.parametrize(
    ("runs", "missing"),
    [
        ([("a", watched(0, 1)), ("spare", watched(1, 1)), ("a", watched(2, 2))], 0),
        ([("a", watched(0, 1)), ("added", watched(1, 3)), ("a", watched(2, 2))], 1),
        ([("a", watched(0, 1.01)), ("b", watched(1, 3))], 0),
        ([("a", watched(0, 2)), ("b", watched(1, 3))], 2),
        ([("a", watched(0, 1)), ("b", [opened(time=UNSET), stretch(UNSET), *watched(1, 3)[1:]])], 0),
        ([("a", watched(0, 1, per_fish=False)), ("a", watched(1, 3))], 0),
        ([("a", watched(0, 1)), ("a", watched(1, 3, tank="Smolt"))], 0),
        ([("a", watched(0, 1)), ("b", watched(1, 3, tank="Smolt"))], 3),
        ([("a", watched(0, 1)), ("added", watched(1, 1)), ("a", watched(2, 2)), ("added", watched(2.001, 2))], 1),
        ([("a", watched(0, 3)), ("b", watched(0, 1)), ("spare", watched(1, 1)), ("b", watched(3.5, 1.5))], 3.5),
        (
            [
                *[("a", watched(0, 1)), ("spare", watched(1, 1)), ("a", watched(2, 3))],
                *[("b", watched(0, 3)), ("spare", watched(3, 1)), ("b", watched(4, 1))],
            ],
            0,
        ),
        ([("a", watched(0, 2)), ("b", watched(0, 1, tank="Smolt")), ("a", watched(2, 2, tank="Smolt"))], 1),
        ([("a", watched(0, 1)), ("a", watched(1, 1, tank="Smolt")), ("c", watched(1.5, 0.5)), ("a", watched(2, 2))], 0),
        ([("a", watched(day, 0.01, camera)) for day in (0, 1) for camera in ("left", "right")], 2),
    ],
)
def test_a_camera_is_missed_only_while_none_has_taken_its_place(tmp_path, runs, missing):
    for device, records in runs:
        store(tmp_path, *records, device=device)
    assert days_not_running(tmp_path) == missing


def test_a_fallow_season_is_not_seen(tmp_path):
    for day in 0, 200:
        store(tmp_path, *watched(day, 1))
    assert days_not_running(tmp_path) == 199


@pytest.mark.parametrize("wrong", [-500, 9000])
def test_a_clock_that_jumps_during_a_run_is_no_outage(tmp_path, wrong):
    store(tmp_path, *watched(0, 1))
    store(tmp_path, opened(time=MONDAY + DAY), stretch(MONDAY + wrong * DAY), *watched(1, 1)[1:])
    assert len(tanks(tmp_path)[0]["days"]) == 3


def test_a_camera_whose_days_are_all_deleted_is_still_missed(tmp_path):
    store(tmp_path, *watched(0, 1, "left"), *watched(0, 5, "right"), retention={"history_days": 1})
    assert days_not_running(tmp_path) == 2


def test_cloned_devices_do_not_relieve_each_other(tmp_path):
    store(tmp_path / "1", *watched(0, 1))
    store(tmp_path / "2", *watched(1, 2, tank="Tank 2"))
    with open_history([tmp_path / "1", tmp_path / "2"]) as history:
        assert [tank.weeks[0].coverage for tank in summarise(history).tanks] == pytest.approx([1 / 3, 1])


def test_deleted_days_and_days_to_come_are_no_outage(tmp_path):
    store(tmp_path / "old", *watched(0, 5), retention={"history_days": 1})
    assert days_not_running(tmp_path / "old", since=date(2026, 3, 2)) == 0
    store(tmp_path / "now", *watched(-1, 1, start=(now := time.time())))
    store(tmp_path / "now", *watched(9, 0.01, "clip", now, tank="Tank 2", recording="ahead"), closed("clip"))
    assert days_not_running(tmp_path / "now") == 0


def test_what_is_recorded_on_an_unset_clock_is_not_the_first_to_go(tmp_path, monkeypatch):
    limits = {"history_days": 1, "pictures_mb": 0.02}
    store(tmp_path, *watched(0, 3), *passages(40, 0, MONDAY + 2 * DAY, pictures=True), retention=limits)
    assert 3 < count(tmp_path, "pictures") < 40
    monkeypatch.setattr(time, "time", lambda: UNSET)
    store(tmp_path, opened(time=UNSET), stretch(UNSET), *passages(3, 0, UNSET, pictures=True), retention=limits)
    assert query(tmp_path, f"SELECT count(*) FROM pictures JOIN passages ON id = passage WHERE start < {DAY}") == [(3,)]


def test_a_review_that_fell_behind_does_not_come_to_count_when_its_pictures_go(tmp_path):
    store(tmp_path, opened(), *passages(30, 30, pictures=True))
    for _ in range(30):
        with open_history([tmp_path]) as history:
            save_answer(tmp_path, next_question(history, list_samples(history)[0]).lot, "healthy")
    assert tanks(tmp_path)[0]["latest"]["corrected"] == 0
    store(tmp_path, opened(), *passages(90, 90, MONDAY + HOUR, pictures=True))
    with closing(open_store(tmp_path)) as connection:
        trim_pictures(connection, 0)
    assert tanks(tmp_path)[0]["latest"]["corrected"] is None


def test_only_the_starters_own_weeks_are_marked(tmp_path):
    store(tmp_path, *watched(0, 0.1, model="starter"), *watched(7, 0.1, model="own"))
    assert [week["starter_model"] for week in tanks(tmp_path)[0]["weeks"]] == [True, False]
