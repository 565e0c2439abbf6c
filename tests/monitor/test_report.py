import io
import json
import re
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edgefish.core.errors import InputError
from edgefish.monitor.history import open_history
from edgefish.monitor.review import list_samples, next_question, save_answer
from tests.monitor.commands import edgefish, report
from tests.monitor.records import (
    DAY,
    HOUR,
    MONDAY,
    closed,
    evidence,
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


def counts(periods):
    return [(period["start"], period["with_lesions"], period["assessed"]) for period in periods]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change a process's zone")
@pytest.mark.parametrize(("days", "named"), [([0], "CET"), ([100], "CEST"), ([0, 100], "CET/CEST")])
def test_the_page_names_the_zone_of_its_own_days(tmp_path, monkeypatch, request, days, named):
    store(tmp_path, opened(recording="a"), *(passage(MONDAY + day * DAY) for day in days), time_zone=None)
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        assert f"times in {named}<" in report(tmp_path)[1]


def test_prevalence_bands_and_worst_cases(tmp_path):
    shares = [0.005, 0.01, 0.04, 0.31]
    sick = [passage(MONDAY + 50, "lesion", share=share, picture=evidence()) for share in shares]
    store(tmp_path, opened(), *passages(0, 36), *sick, passage(verdict="not_assessable"), stretch(MONDAY, 60))
    result, page = report(tmp_path)
    week = result["tanks"][0]["latest"]
    assert (week["prevalence"], week["assessed"], week["not_assessable"]) == (0.1, 40, 1)
    assert week["low"] < 0.1 < week["high"]
    assert (week["area_bands"], week["diseases"]) == ([1, 2, 0, 1], {"ulcer": 4})
    assert re.findall(r"<b>([\d.]+)% of the body", page) == ["31.0", "4.0", "1.0", "0.5"]
    assert all(text in page for text in ("4 of 40 passages", "93.0%", "1.2%", "1 too small"))
    assert "ynthetic" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_days_follow_the_sites_clock_through_a_change_to_summer_time(tmp_path):
    midnight = MONDAY + 28 * DAY - 2 * HOUR  # ends Sunday 29 March in Oslo, a day of 23 hours
    times = midnight - 23 * HOUR - 1, midnight - 23 * HOUR, midnight - 1, midnight
    store(tmp_path, opened(), *map(passage, times), time_zone="Europe/Oslo")
    [tank] = report(tmp_path)[0]["tanks"]
    assert counts(tank["days"]) == [("2026-03-28", 0, 1), ("2026-03-29", 0, 2), ("2026-03-30", 0, 1)]
    assert counts(tank["weeks"]) == [("2026-03-23", 0, 3), ("2026-03-30", 0, 1)]
    [tank] = report(tmp_path, "--since", "2026-03-29", "--until", "2026-03-29")[0]["tanks"]
    assert counts(tank["weeks"]) == [("2026-03-23", 0, 2)]


def test_a_stock_given_to_the_report_narrows_its_interval(tmp_path):
    def tanks(*options):
        return [(tank["stock"], tank["latest"]["high"]) for tank in report(tmp_path, *options)[0]["tanks"]]

    store(tmp_path, opened(), *passages(4, 196), opened(tank="Tank 2"), *passages(4, 196), stock={"Tank 2": 10})
    before, after = tanks(), tanks("--stock", "Tank 1 = 900", "--stock", "500")
    assert [stock for stock, _ in before + after] == [None, 10, 900, 500]
    assert after[0][1] < before[0][1]
    for option, message in ("Tank 3=5", "no tank is called 'Tank 3'"), ("0", "not a number"), ("5,000", "not a number"):
        with pytest.raises(InputError, match=message):
            tanks("--stock", option)


def test_not_seen_is_never_healthy(tmp_path):
    dark = stretch(MONDAY + 7 * DAY, 60, "dark"), passage(MONDAY + 7 * DAY, "not_assessable")
    store(tmp_path, opened(), *passages(0, 20), stretch(MONDAY, 216), *dark)
    result, page = report(tmp_path)
    [tank] = result["tanks"]
    assert [day["prevalence"] for day in tank["days"]] == [0, *[None] * 7]
    assert tank["days"][0]["coverage"] == 216 / DAY
    assert tank["cameras"][0]["seconds"] == {"ok": 216, "dark": 60, "not running": 7 * DAY - 216}
    assert ">Not seen<" in page
    assert "not seen" in edgefish("report", tmp_path)


def test_the_weekly_report_of_a_dead_device_says_not_seen(tmp_path):
    then = time.time() - 21 * DAY
    store(tmp_path, opened(time=then), *passages(0, 20, then), stretch(then), *passages(5, 0, time.time() + DAY))
    result, _ = report(tmp_path, "--weeks", 8, "--out", tmp_path / "reports")
    [tank] = result["tanks"]
    assert (tank["latest"]["prevalence"], tank["latest"]["coverage"]) == (None, 0)
    assert sum(week["assessed"] for week in tank["weeks"]) == 20
    assert result["report"].endswith(f"report-{tank['days'][-1]['start']}.html")


def whole_days(first, last, camera="cam"):
    starts = range(int(MONDAY) + first * DAY, int(MONDAY) + last * DAY, 300)
    return opened(camera, time=starts[0]), *(stretch(start, 300, camera=camera) for start in starts)


def test_an_outage_at_the_start_of_the_chosen_days_is_not_seen(tmp_path):
    store(tmp_path, *whole_days(6, 7))
    store(tmp_path, *whole_days(12, 14))
    for days in ((), ("--since", "2026-03-09"), ("--since", "2026-03-09", "--until", "2026-03-15")):
        assert report(tmp_path, *days)[0]["tanks"][0]["latest"]["coverage"] == pytest.approx(2 / 7)
    [dead] = report(tmp_path, "--since", "2026-03-16", "--until", "2026-03-22")[0]["tanks"]
    assert dead["cameras"][0]["seconds"] == {"not running": 7 * DAY}
    assert report(tmp_path, "--since", "2026-03-16")[0]["tanks"][0]["latest"]["coverage"] == 0


def test_days_that_have_not_come_are_not_missed(tmp_path):
    store(tmp_path, opened(time=time.time() - DAY), stretch(time.time() - DAY))
    [tank] = report(tmp_path, "--until", "2999-01-01")[0]["tanks"]
    assert sum(tank["cameras"][0]["seconds"].values()) == pytest.approx(DAY, abs=60)


def test_a_renamed_camera_is_not_missed_but_a_dead_one_beside_another_is(tmp_path):
    store(tmp_path, *whole_days(6, 7, "old"))
    store(tmp_path, *whole_days(7, 9, "new"))
    assert report(tmp_path)[0]["tanks"][0]["latest"]["coverage"] == 1
    store(tmp_path, *whole_days(7, 8, "dies"))
    assert report(tmp_path)[0]["tanks"][0]["latest"]["coverage"] == 0.75


def test_a_new_camera_takes_the_place_of_only_one(tmp_path):
    store(tmp_path, *whole_days(6, 7, "a"), *whole_days(6, 7, "b"))
    store(tmp_path, *whole_days(7, 8, "new"))
    assert report(tmp_path)[0]["tanks"][0]["latest"]["coverage"] == 0.5


def test_a_snapshot_of_an_ended_run_counts_in_either_order(tmp_path):
    days = [one for day in range(4) for one in (stretch(MONDAY + day * DAY), passage(MONDAY + day * DAY))]
    store(live := tmp_path / "live", opened(), *days)
    edgefish("snapshot", live, "--out", archive := tmp_path / "archive.db")
    store(live, opened(), retention={"history_days": 1})
    for inputs, assessed in ((live,), 2), ((live, archive), 4), ((archive, live), 4):
        assert report(*inputs)[0]["tanks"][0]["latest"]["assessed"] == assessed


def test_a_snapshot_supplies_the_days_that_the_store_has_let_go(tmp_path):
    def days(*numbers):
        return [one for day in numbers for one in (stretch(MONDAY + day * DAY), *passages(day, 1, MONDAY + day * DAY))]

    with monitor_on(tmp_path / "live", retention={"history_days": 2}) as live:
        send(live, opened(), *days(0, 1, 2))
        edgefish("snapshot", tmp_path / "live", "--out", tmp_path / "archive.db")
        send(live, *days(3, 4))
    assert report(tmp_path / "live")[0]["tanks"][0]["latest"]["assessed"] == 3 + 4 + 5
    [tank] = report(tmp_path / "live", tmp_path / "archive.db", "--export", tmp_path)[0]["tanks"]
    assert [day["assessed"] for day in tank["days"]] == [1, 2, 3, 4, 5] and tank["cameras"][0]["seconds"]["ok"] == 25
    assert len(read_csv(tmp_path / "passages.csv")) == 15


def test_model_changes_and_synthetic_models_are_marked(tmp_path):
    store(tmp_path, opened(), *passages(1, 9))
    assert 'class="change"' not in report(tmp_path)[1]
    store(tmp_path, opened(model="demo", synthetic=True), *passages(1, 9, MONDAY + DAY))
    result, page = report(tmp_path)
    assert page.count('class="change"') == 1
    assert "model demo" in page and "Synthetic model." in page
    assert [model["synthetic"] for model in result["models"]] == [False, True]


def test_pictures_are_not_pooled_with_fish(tmp_path):
    store(tmp_path, opened(), *passages(1, 9))
    store(tmp_path, opened(per_fish=False), passage(), replace(passage(verdict="lesion"), share_of_body=None))
    result, page = report(tmp_path)
    pictures, fish = result["tanks"]
    assert (fish["unit"], fish["latest"]["prevalence"]) == ("fish", 0.1)
    assert (pictures["unit"], pictures["latest"]["prevalence"], pictures["latest"]["low"]) == ("picture", 0.5, None)
    assert pictures["latest"]["area_bands"] == [1, 0, 0, 0]
    assert "per picture, not per fish" in page


def test_devices_merge_and_nothing_counts_twice(tmp_path):
    first, second, copy = tmp_path / "a", tmp_path / "b", tmp_path / "a.db"
    clip = opened("file", "Tank 2", "clip"), *passages(3, 3, camera="file"), closed("file")
    store(second, opened(), *passages(4, 6), *clip, device="other", stock={"Tank 2": 900})
    with monitor_on(first) as live:
        send(live, opened(), *passages(1, 9), *clip)
        edgefish("snapshot", first, "--out", copy)
        send(live, *passages(0, 10, MONDAY + HOUR))
        one, two = report(first, second, first, copy)[0]["tanks"]
    assert counts(one["weeks"] + two["weeks"]) == [("2026-03-02", 5, 30), ("2026-03-02", 3, 6)]
    assert ([camera["device"] for camera in one["cameras"]], two["stock"]) == (["other", "jetson"], 900)


@pytest.mark.parametrize("name", ["<b>", "=1+1", '수조 "1", é'])
def test_names_stay_text(tmp_path, name):
    fish = passage(verdict="lesion", camera=name, disease=name, picture=evidence())
    store(tmp_path, opened(name, name, "a", name), fish, stretch(MONDAY, 5, "offline", name, name), device=name)
    plain = tmp_path / "plain"
    store(plain, opened("x", "x", "a"), replace(fish, camera="x", disease="x"), stretch(MONDAY, 5, "offline", "x"))
    page = report(tmp_path, "--export", tmp_path / "csv")[1]
    assert re.findall("</?[a-z]+", page) == re.findall("</?[a-z]+", report(plain)[1])
    cell = "'=1+1" if name == "=1+1" else name
    [row] = read_csv(tmp_path / "csv" / "passages.csv")
    assert {row[key] for key in ("device", "tank", "camera", "model", "disease")} == {cell}
    assert read_csv(tmp_path / "csv" / "prevalence.csv")[0]["tank"] == cell
    assert read_csv(tmp_path / "csv" / "coverage.csv")[0]["detail"] == cell
    report(tmp_path, "--export", tmp_path, "--format", "json")
    exported = json.loads((tmp_path / "passages.json").read_text("utf-8"))
    assert (exported["format"], exported["passages"][0]["disease"]) == (1, name)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_an_export_replaces_only_earlier_tables(tmp_path, suffix):
    store(tmp_path, opened(), passage())
    export = "--export", tmp_path / "tables", "--format", suffix
    for days in ([], ["--since", "2040-01-01"], []):
        report(tmp_path, *export, *days)
    (mine := tmp_path / f"tables/prevalence.{suffix}").write_text("tank,lab result")
    with pytest.raises(InputError, match="--overwrite"):
        report(tmp_path, *export)
    assert mine.read_text() == "tank,lab result"


@pytest.mark.parametrize("table", ["prevalence", "passages"])
def test_an_export_keeps_a_column_that_the_user_added(tmp_path, table):
    store(tmp_path, opened(), passage())
    report(tmp_path, "--export", tmp_path)
    mine = tmp_path / f"{table}.csv"
    mine.write_bytes(mine.read_bytes().replace(b"\r\n", b",vet's note\r\n"))
    with pytest.raises(InputError, match="columns of your own"):
        report(tmp_path, "--export", tmp_path)
    assert "vet's note" in read_csv(mine)[0]


def test_an_empty_store_gives_an_honest_page(tmp_path):
    store(tmp_path)
    result, page = report(tmp_path, "--export", tmp_path)
    assert result["tanks"] == [] and "Nothing was recorded" in page


def test_bad_arguments_are_refused_and_no_other_file_is_replaced(tmp_path):
    with pytest.raises(InputError, match=r"holds no edgefish\.db"):
        report(tmp_path)
    store(tmp_path, opened(), passage())
    (tmp_path / "report.html").write_text("mine")
    for arguments in ([], ["--out", "x.pdf"], ["--since", "2026-03-09", "--until", "2026-03-02"]):
        with pytest.raises(InputError):
            report(tmp_path, *arguments)
    assert (tmp_path / "report.html").read_text() == "mine"


def review(folder, judge, answers):
    lots = []
    for _ in range(answers):
        with open_history([folder]) as history:
            lots.append(lot := next_question(history, list_samples(history)[0]).lot)
        [(verdict,)] = query(folder, f"SELECT verdict FROM passages WHERE lot = {lot}")
        assert save_answer(folder, lot, judge(verdict))
    return lots


def test_the_review_samples_fairly_corrects_the_report_and_survives_a_second_run(tmp_path):
    clip = opened(recording="a-short"), *passages(50, 450, pictures=True), closed()
    store(tmp_path, *clip)
    lots = review(tmp_path, lambda verdict: "healthy", 15)
    assert report(tmp_path)[0]["tanks"][0]["latest"]["corrected"] is None
    lots += review(tmp_path, lambda verdict: "healthy", 15)
    for verdict in ("lesion", "healthy"):  # the lowest lots of all, although later healthy pictures are thinned
        everyone = [
            lot for (lot,) in query(tmp_path, f"SELECT lot FROM passages WHERE verdict = '{verdict}' ORDER BY 1")
        ]
        asked = [lot for lot in lots if lot in everyone]
        assert len(asked) >= 10 and asked == everyone[: len(asked)]
    assert query(tmp_path, "SELECT count(*) < 400 FROM pictures") == [(1,)]
    store(tmp_path, opened(recording="a-grown"), *clip[1:])
    result, page = report(tmp_path)
    week = result["tanks"][0]["latest"]
    assert (week["prevalence"], week["corrected"], week["reviewed"]) == (0.1, 0, 30)
    assert "0.0% after review" in page
    store(tmp_path, opened(recording="a-grown", model="better"), *clip[1:])
    assert report(tmp_path)[0]["tanks"][0]["latest"]["corrected"] is None


def test_answers_from_before_an_outbreak_do_not_explain_it_away(tmp_path):
    store(tmp_path, opened(recording="monday"), *passages(15, 85, pictures=True), closed())
    review(tmp_path, lambda verdict: "healthy", 40)
    assert report(tmp_path)[0]["tanks"][0]["latest"]["corrected"] == 0
    store(tmp_path, opened(recording="friday"), *passages(135, 65, MONDAY + 4 * DAY, pictures=True), closed())
    result, page = report(tmp_path)
    assert result["tanks"][0]["latest"]["corrected"] is None and "passages that came later" in page
    review(tmp_path, lambda verdict: verdict, 40)
    assert report(tmp_path)[0]["tanks"][0]["latest"]["corrected"] == pytest.approx(0.45, abs=0.1)


def test_a_second_reviewer_does_not_overwrite_the_first_and_the_worst_case_shows_the_answer(tmp_path):
    store(tmp_path, opened(), *passages(1, 0, pictures=True))
    [lot] = review(tmp_path, lambda verdict: "healthy", 1)
    assert save_answer(tmp_path, lot, "lesion")
    assert "Reviewed: No lesion" in report(tmp_path)[1]
    assert save_answer(tmp_path, lot, "unsure", change=True)
    assert query(tmp_path, "SELECT answer FROM reviews") == [("unsure",)]


def test_the_review_darkens_other_fish(tmp_path):
    picture = replace(evidence(), neighbours=np.tile(np.arange(320) >= 240, (160, 1)))
    store(tmp_path, opened(), passage(verdict="lesion", picture=picture))
    with open_history([tmp_path]) as history:
        question = next_question(history, list_samples(history)[0])
    plain, outlined = (np.array(Image.open(io.BytesIO(jpeg))) for jpeg in question[1:])
    assert np.abs(plain[:, :232] - picture.rgb[:, :232].astype(int)).mean() < 6
    assert max(plain[:, 248:].max(), outlined[:, 248:].max()) < 80 < picture.rgb[:, 248:].max()


def test_tanks_are_listed_by_their_numbers(tmp_path):
    names = ["Tank 1", "Tank 2", "Tank 10"]
    store(tmp_path, *(record for name in names[::-1] for record in (opened(name, name), passage(camera=name))))
    assert [tank["tank"] for tank in report(tmp_path)[0]["tanks"]] == names


def test_the_days_with_pictures_do_not_stand_for_those_without(tmp_path):
    store(tmp_path, opened(recording="a"), *passages(15, 85, pictures=True), *passages(90, 10, MONDAY + DAY), closed())
    review(tmp_path, lambda verdict: verdict, 40)
    result, page = report(tmp_path)
    assert result["tanks"][0]["latest"]["corrected"] is None and "have no picture" in page
    assert report(tmp_path, "--until", "2026-03-02")[0]["tanks"][0]["latest"]["corrected"] == pytest.approx(0.15)


@pytest.mark.parametrize(("old", "new", "marks"), [((0, 1, 2), (1,), ["new", "old"]), ((0, 1), (1, 2), ["new"])])
def test_a_model_that_goes_is_marked_unless_it_was_just_replaced(tmp_path, old, new, marks):
    for model, days in (("old", old), ("new", new)):
        store(tmp_path, opened(model=model), *(passage(MONDAY + day * DAY) for day in days))
    assert re.findall(r'class="named".*>model (.*)</text>', report(tmp_path)[1]) == marks


def test_a_recorders_earlier_clips_share_one_row(tmp_path):
    clips = [(f"clip{hour}", MONDAY + hour * HOUR) for hour in range(60)]
    parts = (
        (opened(name, recording=name, time=start), stretch(start, 60, camera=name), closed(name))
        for name, start in clips
    )
    store(tmp_path, *(record for part in parts for record in part))
    result, page = report(tmp_path)
    assert len(result["tanks"][0]["cameras"]) == 60
    assert re.findall(r"<b>(clip\d+|\d+ earlier files)</b>", page) == ["10 earlier files", *dict(clips[10:])]
    assert "500 frames" in page
