"""Fish, not frames."""

import os
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from edgefish.core.backend import BODY, BORDER
from edgefish.core.errors import InputError
from edgefish.core.frames import Still
from edgefish.core.geometry import PAD_VALUE, Size
from edgefish.core.records import FrameRecord, Passage, SourceClosed, SourceOpened
from edgefish.runtime.loop import Loop
from edgefish.runtime.sources import open_sources
from edgefish.runtime.splitting import find_fish
from edgefish.runtime.verdict import Finding, judge
from tests.loop.scenes import GLINT, ULCER, ByColour, Painted, Records, camera, crossing, film, paint, stand_in, watch


@pytest.fixture
def clip(tmp_path):
    return lambda pictures, name="clip", **options: film(tmp_path / f"{name}.mp4", pictures, **options)


def verdicts(records):
    return [passage.verdict for passage in records.passages()]


@pytest.mark.parametrize(("fps", "frames", "warnings"), [(1, 4, 1), (2, 10, 0), (15, 4, 0)])
def test_fish_that_pass_between_frames_are_warned_of(clip, fps, frames, warnings):
    """At 15 frames a second, what shows in only two is a flicker."""
    lanes = [crossing(frames, y=y) + [paint()] * fps for y in (0.2, 0.8) * 4]
    records = watch(clip([picture for lane in lanes for picture in lane], fps=fps))
    assert ["under three frames" in problem for problem in records.summary.problems] == [True] * warnings
    assert len(records.passages()) == (8 if frames > 4 else 0)


@pytest.mark.parametrize("every_frame", [False, True])
def test_a_slow_camera_whose_frames_are_repeated_counts_each_fish_once(clip, every_frame):
    pictures = [rgb for rgb in crossing(9, spot=ULCER) + crossing(9) for _ in range(10)]
    assert verdicts(watch(clip(pictures, fps=30), every_frame=every_frame)) == ["lesion", "healthy"]


def test_a_quick_fish_that_stops_for_a_moment_is_one_passage(clip):
    pictures = crossing(40)
    assert len(watch(clip(pictures[:20] + [pictures[20]] * 14 + pictures[21:], fps=30)).passages()) == 1


def test_a_still_fish_is_recorded_although_single_frames_miss_it(clip):
    assert verdicts(watch(clip(([paint(Painted(0.5, spot=ULCER))] * 59 + [paint()]) * 3, fps=30))) == ["lesion"]


def test_each_fish_is_one_passage_with_its_figures(clip):
    records = watch(clip(crossing() + crossing(spot=ULCER)))
    healthy, diseased = records.passages()
    assert (healthy.verdict, healthy.lesion_count, healthy.share_of_body, healthy.disease) == ("healthy", 0, 0, None)
    assert (diseased.verdict, diseased.lesion_count, diseased.disease) == ("lesion", 1, "ulcer")
    assert diseased.share_of_body == pytest.approx((1 / 12) ** 2 / (0.5 * 0.5 / 2.6), rel=0.25)
    assert diseased.irregularity < 1.3 and diseased.confidence > 0.8 and not diseased.doubtful
    assert diseased.views == len(diseased.per_view) >= 3
    assert healthy.end < diseased.start and diseased.end - diseased.start == pytest.approx(1.8, abs=0.4)
    rgb, mask = diseased.evidence.rgb, diseased.evidence.mask
    assert rgb.shape[1] == pytest.approx(128 * 1.2, abs=16)  # the source's pixels: twice the network's
    assert rgb[mask == 2].mean(0) == pytest.approx(ULCER, abs=40)


def test_a_portrait_clip_gives_the_same_passages_upright(clip):
    pictures = crossing(length=0.18, y=0.3) + crossing(length=0.18, y=0.3, spot=ULCER)
    wide, tall = watch(clip(pictures)), watch(clip([rgb.swapaxes(0, 1).copy() for rgb in pictures], "tall"))
    assert verdicts(tall) == verdicts(wide) == ["healthy", "lesion"]
    for one, other in zip(tall.passages(), wide.passages(), strict=True):
        assert one.end - one.start == pytest.approx(other.end - other.start, abs=0.07)
        assert all((left + right) / 2 == pytest.approx(0.3, abs=0.02) for _, (left, _, right, _) in one.seen_at)


def test_a_small_photo_is_not_blurred_by_being_enlarged(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(90, size=(8, 8, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    assert [stretch.state for stretch in watch(tmp_path).coverage()] == ["ok"]


def test_records_come_in_order_and_a_file_loses_nothing(clip):
    records = watch(clip(crossing()), model=stand_in(ByColour(delay=0.01)), every_frame=True, threads=3)
    assert isinstance(records[0], SourceOpened) and records[-1] == replace(records[-1], complete=True)
    assert [frame.index for frame in records.frames()] == list(range(30))
    assert (records.summary.frames, records.summary.dropped, records.summary.passages) == (30, 0, 1)
    assert sum(stretch.frames for stretch in records.coverage()) == 30 and records.closed
    assert sum(stretch.end - stretch.start for stretch in records.coverage()) == pytest.approx(29 / 15, abs=1e-3)


def test_touching_fish_are_separate_and_keep_their_own_lesions(clip):
    pair = [paint(Painted(x, 0.43), Painted(x + 0.05, 0.57, spot=ULCER)) for x in np.linspace(-0.2, 1.15, 40)]
    records = watch(clip(pair))
    assert records.frames()[20].fish == 2
    assert sorted(verdicts(records)) == ["healthy", "lesion"]
    for passage in records.passages():  # the healthy fish is the upper one
        above, middle, below = passage.evidence.neighbours[[0, len(passage.evidence.rgb) // 2, -1]].mean(1)
        assert middle < 0.2 and (below - above if passage.verdict == "healthy" else above - below) > 0.5


@pytest.mark.parametrize("offset", [0.0, 0.08])
def test_a_fish_that_passes_behind_another_is_counted_once(clip, offset):
    way = np.linspace(-0.2, 1.2, 60)
    records = watch(clip([paint(Painted(x, 0.5 + offset, 0.22, ULCER), Painted(1 - x, length=0.3)) for x in way]))
    assert sorted(verdicts(records)) == ["healthy", "lesion"]
    assert all(passage.end - passage.start > 3 for passage in records.passages())


class Rimless(ByColour):
    """Fish that touch run together."""

    def infer(self, pictures):
        scores = super().infer(pictures)
        scores.maps[:, BORDER] = -9
        return scores


@pytest.mark.parametrize(("length", "offset", "frames"), [(0.2, 0.05, 75), (0.2, 0.1, 110), (0.3, 0.1, 110)])
def test_a_fish_that_brushes_past_a_resting_one_is_one_passage_without_its_lesion(clip, length, offset, frames):
    resting, way = Painted(0.5, length=length, spot=ULCER), np.linspace(-0.3, 1.2, frames)
    pictures = [paint(resting, Painted(x, 0.5 + offset, length)) for x in way]
    assert sorted(verdicts(watch(clip(pictures), model=stand_in(Rimless())))) == ["healthy", "lesion"]


def test_a_resting_fish_is_recorded_although_larger_ones_come_in_past_it(clip):
    pictures = [paint(Painted(0.72, 0.62, 0.18, ULCER), Painted(x, length=0.4)) for x in np.linspace(1.7, -0.3, 70)]
    assert sorted(verdicts(watch(clip(pictures), model=stand_in(Rimless())))) == ["healthy", "lesion"]


def test_a_fish_that_rests_far_off_is_judged_when_it_comes_near(clip):
    lengths = np.interp(range(80), [70, 76], [0.12, 0.25])
    pictures = [paint(Painted(0.5 + 0.005 * (n % 2), length=each, spot=ULCER)) for n, each in enumerate(lengths)]
    assert verdicts(watch(clip(pictures, fps=1))) == ["lesion"]


def test_a_fish_that_enters_where_another_leaves_is_a_new_passage(clip):
    there = crossing(spot=ULCER)[:-1]
    assert verdicts(watch(clip(there + crossing()[::-1][1:]))) == ["lesion", "healthy"]


def test_a_glint_in_one_frame_is_no_lesion(clip):
    pictures = crossing()
    pictures[8] = crossing(spot=GLINT)[8]
    records = watch(clip(pictures))
    assert records.frames()[8].measurement.lesion_count == 1 and verdicts(records) == ["healthy"]


@pytest.mark.parametrize(
    ("spots", "verdict"),
    [
        ([None, 0.1, None, None, None], "healthy"),
        ([0.1, None, None, 0.1, None], "healthy"),
        ([None, -0.2, 0.2, None, None], "healthy"),
        ([-0.2, 0.0, 0.2, None, None], "healthy"),
        ([None, None, None, 0.1, 0.1], "lesion"),
        ([0.1, None, 0.1, None, -0.2], "lesion"),
        ([0.2, -0.2], "lesion"),
    ],
)
def test_views_must_bear_each_other_out(spots, verdict):
    findings = []
    for place in spots:
        rgb = paint(Painted(0.5, 0.5, 0.8, None if place is None else ULCER, place or 0), size=Size(128, 64))
        prediction = stand_in().predict(rgb)
        findings.append(Finding(Still(rgb, Size.of(rgb)), prediction, prediction.measurement, place is not None))
    passage = judge("camera", 0, 1, findings)
    assert passage.verdict == verdict and (passage.evidence.mask.max() == 2) == (verdict == "lesion")


def test_scenery_that_looks_like_a_fish_now_and_then_is_not_counted_again_and_again(clip):
    stone = [paint(Painted(0.5))] * 20 + [paint()] * 15
    assert len(watch(clip(stone * 4)).passages()) == 1
    assert not watch(clip(crossing()), thresholds={"fish": 0.999999}).passages()


def test_a_lesion_on_a_flank_that_is_shown_for_less_than_half_of_the_time_counts(clip):
    assert verdicts(watch(clip(crossing(60, spot=ULCER)[:21] + crossing(60)[21:]))) == ["lesion"]


@pytest.mark.parametrize("shown", [range(15), range(40, 100)], ids=["early", "late"])
def test_a_fish_that_lingers_is_looked_at_throughout(clip, shown):
    stay = [paint(Painted(0.5 + 0.25 * np.sin(step / 8), spot=ULCER if step in shown else None)) for step in range(100)]
    assert verdicts(watch(clip(stay, fps=5))) == ["lesion"]


def test_the_tail_of_a_large_fish_that_is_leaving_is_no_second_fish(clip):
    leaving = [paint(Painted(x, length=0.6, spot=ULCER)) for x in np.arange(-0.3, 1.35, 0.02)]
    assert verdicts(watch(clip(leaving))) == ["lesion"]


def test_a_fish_that_enters_along_the_edge_as_another_leaves_is_no_tail(clip):
    back = [paint(Painted(x, 0.05), Painted(2.2 - x, 0.05, spot=ULCER)) for x in np.arange(-0.2, 2.4, 0.02)]
    assert verdicts(watch(clip(back))) == ["healthy", "lesion"]


def test_a_fish_that_lies_still_is_recorded_although_others_hide_it(clip):
    lying = Painted(0.5, spot=ULCER)
    passing = [paint(lying, Painted(x, length=0.3)) for x in np.arange(-0.15, 1.2, 0.03)]
    records = watch(clip([paint(lying)] * 20 + passing * 8 + [paint(lying)] * 5, fps=10))
    assert sorted(verdicts(records)) == ["healthy"] * 8 + ["lesion"]


def test_a_fish_that_passes_behind_a_pipe_is_counted_once(clip):
    pictures = crossing(80)
    for rgb in pictures:
        rgb[:, 244:268] = 60
    assert len(watch(clip(pictures)).passages()) == 1


def test_a_flicker_and_a_snout_at_the_edge_are_no_passages(clip):
    snout = [paint(Painted(-0.1))] * 30
    assert not watch(clip([paint(), paint(Painted(0.5)), *[paint()] * 15, *snout])).passages()


def test_a_fish_that_stays_is_recorded_once_without_waiting_for_it_to_leave(clip):
    records = watch(clip([paint(Painted(0.5 + 0.01 * (second % 2))) for second in range(150)], fps=1))
    (passage,) = records.passages()
    assert passage.end - passage.start == pytest.approx(61)


def test_small_and_blurred_fish_are_not_assessable(clip):
    small = crossing(length=0.12, spot=ULCER)
    smeared = [cv2.blur(rgb, (25, 1)) for rgb in crossing(spot=ULCER)]
    for rgb in smeared:
        rgb[:60] = np.arange(512)[:, None] // 16 % 2 * (0, 0, 255)  # the tank itself stays sharp
    records = watch(clip(small + smeared))
    assert [(p.verdict, p.reason) for p in records.passages()] == [
        ("not_assessable", "too small"),
        ("not_assessable", "blurred"),
    ]


def test_a_sharp_fish_is_not_blurred_by_a_large_inspector(clip):
    large = stand_in()
    large.spec = large.spec.model_copy(update={"photo_size": Size(768, 768)})
    assert verdicts(watch(clip(crossing(spot=ULCER)), inspector=large)) == ["lesion"]


def test_a_model_that_knows_no_disease_calls_no_fish_healthy(clip):
    path, finder = clip(crossing(spot=ULCER)), stand_in(diseases=())
    records = watch(path, model=finder)
    assert verdicts(records) == ["not_assessable"]
    assert records.frames()[15].fish == 1 and not any(frame.measurement for frame in records.frames())
    assert verdicts(watch(path, model=finder, inspector=stand_in())) == ["lesion"]
    assert set(verdicts(watch(path, model=stand_in(body=None, diseases=())))) == {"not_assessable"}


def test_another_threshold_is_another_model_whose_accuracy_is_unknown(clip):
    video, model = clip(crossing(3)), replace(stand_in(), accuracy={"sensitivity": 0.9})
    own, same, other = (
        watch(video, model=model, thresholds={"lesion": lesion}).of(SourceOpened)[0] for lesion in (None, 0.5, 0.9)
    )
    assert own.model_fingerprint == same.model_fingerprint != other.model_fingerprint
    assert (same.model_accuracy, other.model_accuracy) == (model.accuracy, {})
    lenient = watch(video, model=model, thresholds={"min_lesion_share": 0.2}).of(SourceOpened)[0]
    assert lenient.model_fingerprint != own.model_fingerprint and not lenient.model_accuracy


def test_a_blank_picture_is_not_seen(clip):
    records = watch(clip([np.full_like(paint(), 128)] * 20), model=stand_in(body=None))
    assert records.summary.not_seen == {"blurred": 20} and not records.passages()


def test_fish_that_only_the_closer_look_tells_apart_are_not_judged_as_one(clip):
    class Joining(ByColour):
        def infer(self, pictures):
            scores = super().infer(pictures)
            for maps in scores.maps:
                maps[BODY], maps[BORDER] = cv2.dilate(maps[BODY], np.ones((7, 7), np.uint8)), -9
            return scores

    pair = [paint(Painted(x, 0.39), Painted(x, 0.61, spot=ULCER)) for x in np.linspace(-0.15, 1.15, 30)]
    (passage,) = watch(clip(pair), model=stand_in(Joining()), inspector=stand_in()).passages()
    assert (passage.verdict, passage.reason) == ("not_assessable", "no single fish on a closer look")


@pytest.mark.parametrize("size", [Size(512, 288), Size(512, 384)])
@pytest.mark.parametrize(("length", "canvas"), [(0.2, (256, 144)), (0.9, (128, 128))])
def test_the_size_of_its_fish_chooses_a_photos_shape_in_run_as_in_predict(tmp_path, size, length, canvas):
    Image.fromarray(rgb := paint(Painted(0.5, length=length, spot=ULCER), size=size)).save(tmp_path / "a.png")
    prediction, records = stand_in().look_at_whole(rgb), watch(tmp_path / "a.png")
    assert prediction.fit.canvas == canvas and records.frames()[0].measurement == prediction.measurement
    assert verdicts(records) == ["lesion"]


def test_an_inspector_with_no_body_class_judges_the_crops(clip):
    screen, close_up = ByColour(), ByColour()
    inspector = stand_in(close_up, body=None, diseases=("boil",), name="full")
    records = watch(clip(crossing(spot=ULCER)), model=stand_in(screen), inspector=inspector)
    (passage,) = records.passages()
    assert passage.disease == "boil" and passage.share_of_body == pytest.approx(0.072, rel=0.3)
    assert set(screen.calls) == {(1, 144, 256, 3)} and close_up.calls == [(passage.views, 128, 128, 3)]
    assert records[0].model_name == "stand-in + full"
    with pytest.raises(InputError, match="no body class"):
        watch(clip(crossing()), model=inspector, inspector=stand_in())


@pytest.mark.parametrize(("body", "graph"), [("fish", "photo"), (None, "frame")])
def test_the_error_rates_on_record_are_those_of_the_graph_that_judges(clip, body, graph):
    model = stand_in(body=body)
    model.accuracy, model.frame_accuracy = {"of": "photo"}, {"of": "frame"}
    assert watch(clip(crossing(3)), model=model).of(SourceOpened)[0].model_accuracy == {"of": graph}


def test_a_model_with_no_body_class_reports_pictures(clip):
    pictures = [paint(Painted(0.5))] * 15 + [paint(Painted(0.5, spot=ULCER))] * 15
    pictures[14] = paint(Painted(0.5, spot=GLINT))
    records = watch(clip(pictures), model=stand_in(body=None))
    assert not records[0].per_fish and not records.summary.per_fish
    assert [(p.verdict, p.share_of_body) for p in records.passages()] == [("healthy", None), ("lesion", None)]


def test_unchanged_scenes_are_skipped_without_missing_a_slow_fish(clip):
    path = clip([paint()] * 60 + [paint(Painted(0.3 + step / 3000, spot=ULCER)) for step in range(90)])
    skipping, always = ByColour(), ByColour()
    records, reference = watch(path, model=stand_in(skipping)), watch(path, model=stand_in(always), every_frame=True)
    assert len(skipping.calls) < 100 and len(always.calls) == 151
    assert [frame.fish for frame in records.frames()] == [frame.fish for frame in reference.frames()]
    assert verdicts(records) == ["lesion"]


@pytest.mark.parametrize(
    ("state", "spoil"),
    [
        ("dark", lambda rgb, first: rgb // 12),
        ("blurred", lambda rgb, first: cv2.GaussianBlur(rgb, (0, 0), 14)),
        ("frozen", lambda rgb, first: first),
        ("grey", lambda rgb, first: rgb.max(2, keepdims=True).repeat(3, 2)),
    ],
)
def test_pictures_that_cannot_be_judged_are_not_seen(clip, state, spoil):
    pictures = crossing()
    spoiled = [spoil(rgb, pictures[0]) for rgb in pictures]
    records = watch(clip(spoiled + pictures), thresholds={"frozen_after": 0.5})
    unseen = [frame for frame in records.frames() if frame.state != "ok"]
    assert {frame.state for frame in unseen} == {state} and all(frame.measurement is None for frame in unseen)
    assert records.summary.not_seen == {state: len(unseen)} and records.coverage(state=state)
    assert records.frames()[40].state == "ok" and verdicts(records) == ["healthy"]


@pytest.mark.parametrize(("noise", "state"), [(0, "frozen"), (4, "ok")])
def test_a_picture_that_freezes_under_a_running_encoder_is_frozen_but_a_calm_tank_is_not(clip, noise, state):
    rng = np.random.default_rng(0)
    still = cv2.resize(paint(Painted(0.5)), (256, 144)) * 0.8 + rng.normal(20, 4, (144, 256, 3))
    pictures = [np.uint8((still + rng.normal(0, noise, still.shape)).clip(0, 255)) for _ in range(300)]
    records = watch(clip(pictures), thresholds={"frozen_after": 5})  # a key frame comes every 2 seconds
    assert {frame.state for frame in records.frames()[-30:]} == {state}


def test_output_that_is_not_finite_is_a_fault(clip):
    broken, path = stand_in(ByColour(fault=True)), clip(crossing())
    assert {frame.state for frame in watch(path, model=broken).frames()} == {"fault"}
    assert verdicts(watch(path, inspector=broken)) == ["not_assessable"]


def test_a_failing_backend_ends_the_run_with_its_error(clip):
    with pytest.raises(TypeError):
        watch(clip(crossing()), model=stand_in(ByColour(delay="broken")))


def test_a_region_and_a_frame_rate_narrow_what_is_watched(clip):
    pictures = [paint(Painted(x, 0.25), Painted(x, 0.75, spot=ULCER)) for x in np.linspace(-0.15, 1.15, 60)]
    records = watch(camera(clip(pictures), region=(0, 0.5, 1, 1), fps=5))
    assert verdicts(records) == ["lesion"]
    assert [frame.index for frame in records.frames()] == list(range(0, 60, 3)) and not records.summary.dropped


@pytest.mark.parametrize(("size", "columns_used"), [(Size(512, 288), 64), (Size(288, 1024), 256)])
def test_a_tall_region_is_turned_only_with_its_whole_frame(clip, size, columns_used):
    backend, seen = ByColour(), []
    backend.infer = lambda pictures: seen.append(pictures[0]) or ByColour().infer(pictures)
    watch(camera(clip([paint(size=size)]), region=(0, 0, 0.25, 1)), model=stand_in(backend))
    assert (seen[0] != PAD_VALUE).any((0, 2)).sum() == columns_used


def test_several_files_keep_their_own_records_and_a_copy_is_read_once(clip):
    paths = [clip(crossing(20 + index) * index, f"clip{index}") for index in (1, 2, 3)]
    records = watch(*paths, clip(crossing(21), "copy"))
    assert [len(records.passages(path.stem)) for path in paths] == [1, 2, 3] and records.summary.passages == 6
    assert "copy.mp4 repeats" in records.summary.problems[0]


def test_each_photo_is_a_recording_and_each_fish_in_it_a_passage(tmp_path):
    two = paint(Painted(0.25, spot=ULCER), Painted(0.7))
    for taken, (name, rgb) in enumerate({"b.png": two, "a.jpg": paint(Painted(0.5), size=Size(600, 600))}.items()):
        Image.fromarray(rgb).save(tmp_path / name)
        os.utime(tmp_path / name, (0, 1e9 + taken))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:2000])
    records = watch(tmp_path)
    assert [(p.start, p.verdict) for p in records.passages()] == [
        (1e9, "lesion"),
        (1e9, "healthy"),
        (1e9 + 1, "healthy"),
    ]
    kinds = [
        type(record) for record in records if isinstance(record, SourceOpened | FrameRecord | Passage | SourceClosed)
    ]
    assert kinds[:6] == [SourceOpened, Passage, Passage, FrameRecord, SourceClosed, SourceOpened]
    assert len({opened.recording for opened in records.of(SourceOpened)}) == 2
    assert "cut.jpg" in records.summary.problems[0]


def test_results_inside_a_watched_folder_are_not_read_back(tmp_path):
    (tmp_path / "results").mkdir()
    for name in "photo.png", "results/doubtful.png":
        Image.fromarray(paint(Painted(0.5))).save(tmp_path / name)
    assert open_sources([camera(tmp_path)], out=tmp_path / "results")[0].frame_count == 1
    with pytest.raises(InputError, match="folder of their own"):
        open_sources([camera(tmp_path)], out=tmp_path)


def test_a_file_that_is_stopped_early_is_not_complete(clip):
    loop, records = Loop(stand_in(ByColour(delay=0.2))), Records()
    summary = loop.run(open_sources([camera(clip(crossing()))]), records, progress=lambda done, _: done and loop.stop())
    assert 0 < summary.frames < 30 and not records[-1].complete and "stopped before the end" in summary.problems[0]


@pytest.mark.parametrize("seed", range(20))
def test_without_rims_the_fish_are_the_connected_bodies(seed):
    body = np.random.default_rng(seed).random((18, 32)) < 0.5
    maps = np.stack([-np.ones(body.shape), body - 0.5, -np.ones(body.shape)]).astype(np.float32)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(body.view(np.uint8), connectivity=4)
    found = find_fish(maps, np.zeros((*body.shape, 3), np.uint8))
    expected = {(x, y, x + w, y + h): label for label, (x, y, w, h, area) in enumerate(stats) if label and area >= 6}
    assert sorted(fish.box for fish in found) == sorted(expected)
    for fish in found:
        left, top, right, bottom = fish.box
        assert np.array_equal(fish.mask, labels[top:bottom, left:right] == expected[fish.box])
        assert fish.area == fish.mask.sum()


@pytest.mark.parametrize("still", [True, False])
def test_only_a_fish_from_a_photo_is_inspected_without_flat_padding(clip, tmp_path, still):
    backend, seen = ByColour(), []
    backend.infer = lambda pictures: seen.append(pictures[0]) or ByColour().infer(pictures)
    Image.fromarray(paint(Painted(0.5))).save(tmp_path / "a.png")
    watch(tmp_path / "a.png" if still else clip(crossing()), inspector=stand_in(backend))
    assert (seen[-1][-1] == PAD_VALUE).all() != still


def with_spec(**fields):
    model = stand_in()
    model.spec = model.spec.model_copy(update=fields)
    return model


@pytest.mark.parametrize(("least", "verdict"), [(0, "healthy"), (250, "lesion")])
def test_a_lesion_in_dim_light_is_seen_on_the_closer_look(clip, least, verdict):
    video = clip([cv2.convertScaleAbs(rgb, alpha=0.75) for rgb in crossing(spot=(185, 210, 0))])
    assert verdicts(watch(video, model=with_spec(least_brightness=least))) == [verdict]


def test_the_least_lesion_is_the_models_own_unless_the_site_sets_one(clip):
    video, model = clip(crossing(spot=ULCER)), with_spec(min_lesion_share=0.2)
    assert verdicts(watch(video, model=model)) == ["healthy"]
    assert verdicts(watch(video, model=model, thresholds={"min_lesion_share": 0})) == ["lesion"]


def test_a_near_fishs_snout_does_not_outvote_its_flank(clip):
    pictures = [paint(Painted(x, length=0.95, spot=ULCER)) for x in np.linspace(-0.45, 1.45, 30)]
    assert verdicts(watch(clip(pictures))) == ["lesion"]


def test_a_near_fish_does_not_take_over_a_small_ones_track(clip):
    small = [paint(Painted(x, 0.15, length=0.15)) for x in np.linspace(0.15, 0.4, 20)]
    near = [paint(Painted(x, 0.6, length=0.7)) for x in np.linspace(0.5, 1.3, 20)]
    assert len(watch(clip(small + near)).passages()) == 2
