"""Timestamps that are missing, wrong or out of order, and pictures that were damaged on their way."""

from datetime import datetime, timezone

import av
import numpy as np
import pytest

from edgefish.core import smears
from edgefish.core.errors import InputError
from edgefish.core.timeline import Timeline
from edgefish.core.video import open_video
from tests.loop.scenes import FPS, record, watch

TS_PACKET = 188


def read(path):
    with open_video(path) as video:
        return {round(frame.position * FPS): frame.rgb() for frame in video.frames()}, video.damage


def lose_part_of(path, number):
    content, lost = path.read_bytes(), places(path)[number] + 2 * TS_PACKET
    path.write_bytes(content[:lost] + content[lost + TS_PACKET :])


def places(path):
    with av.open(str(path)) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize(("name", "form"), [("a.avi", None), ("a.asf", None), ("a.mpg", "vob")])
def test_containers_that_lack_timestamps_keep_time(tmp_path, name, form):
    with open_video(record(tmp_path / name, form=form, b_frames=2)) as video:
        numbers = [frame.position * FPS for frame in video.frames()]
        assert not video.damage
    # A program stream stamps few of such small frames, and sometimes the wrong one.
    assert numbers == pytest.approx(range(90), abs=5 if form else 0.05) and numbers[-1] == pytest.approx(89, abs=0.5)
    assert np.diff(numbers).min() > 0


@pytest.mark.parametrize("seed", range(20))
def test_time_only_goes_forward_and_does_not_drift(seed):
    random, timeline, positions = np.random.default_rng(seed), Timeline(1 / FPS), []
    for number in range(600):
        stamps = [None, 100 + (number + random.integers(-3, 4)) / FPS, 100 + number / FPS]
        timeline.advance(stamps[random.integers(3) if number else 2])
        positions.append(timeline.position * FPS)
    assert np.diff(positions).min() > 0 and positions == pytest.approx(range(600), abs=10) and not timeline.gaps


def test_one_wrong_timestamp_moves_no_frame(tmp_path):
    def an_hour_late(number, packet):
        packet.pts += 3600 * FPS * (number == 40)

    frames, damage = read(record(tmp_path / "a.ts", alter=an_hour_late))
    assert list(frames) == list(range(90)) and not damage


def test_a_file_that_begins_between_key_frames_is_whole_and_on_time(tmp_path):
    content = (path := record(tmp_path / "a.ts")).read_bytes()
    starts = places(path)
    path.write_bytes(content[: starts[0]] + content[starts[10] :])
    frames, damage = read(path)
    assert list(frames) == list(range(20, 80)) and "cut short" not in (damage or "")


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_no_frame_that_is_built_on_lost_data_is_measured(tmp_path, codec):
    path = record(tmp_path / "a.ts", codec, grain=60)
    clean, _ = read(path)
    lose_part_of(path, 35)
    frames, damage = read(path)
    assert list(frames) == [*range(35), *range(60, 90)] and damage == "25 frame(s) were damaged and left out"
    assert all(np.array_equal(rgb, clean[number]) for number, rgb in frames.items())
    (gap,) = watch(path).coverage(state="offline")
    assert gap.end - gap.start == pytest.approx(26 / FPS, abs=0.01) and "damaged" in gap.detail


@pytest.mark.parametrize(
    ("options", "packet", "left_out"),
    [
        ({"settings": ":intra-refresh=1"}, 10, range(10, 60)),
        ({"settings": ":keyint=infinite"}, 10, range(10, 70)),
        ({"b_frames": 1}, 10, [9]),
    ],
    ids=["intra refresh", "no more key frames", "a B-frame"],
)
def test_damage_lasts_no_longer_than_it_must(tmp_path, options, packet, left_out, monkeypatch):
    monkeypatch.setattr(smears, "LONGEST_SMEAR", 60)
    lose_part_of(path := record(tmp_path / "a.ts", grain=60, **options), packet)
    assert sorted(set(range(90)) - set(read(path)[0])) == list(left_out)


def test_damage_in_one_part_of_a_joined_file_spares_the_next(tmp_path):
    clean = (path := record(tmp_path / "a.ts", "libx265", grain=60)).read_bytes()
    lose_part_of(path, 35)
    path.write_bytes(path.read_bytes() + clean)
    assert list(read(path)[0]) == [*range(35), *range(60, 180)]


def test_frames_after_one_that_cannot_be_decoded_are_left_out(tmp_path):
    content = bytearray((path := record(tmp_path / "a.mp4", grain=60)).read_bytes())
    start = places(path)[35]
    content[start : start + 4] = b"\x7f\0\0\0"  # its length
    path.write_bytes(content)
    assert list(read(path)[0]) == [*range(35), *range(60, 90)]


@pytest.mark.parametrize(("name", "settings"), [("a.avi", ""), ("a.mp4", ":open-gop=1")])
def test_key_frames_alone_are_all_there_and_on_time(tmp_path, name, settings):
    with open_video(record(tmp_path / name, b_frames=2, settings=f":keyint=10:min-keyint=10{settings}")) as video:
        assert [frame.position * FPS for frame in video.key_frames()] == pytest.approx(range(0, 90, 10))


def test_joined_pieces_of_a_second_keep_time():
    timeline = Timeline(1 / FPS)
    for number in range(10 * FPS):
        timeline.advance(number % FPS / FPS, is_key=number % FPS == 0)
    assert timeline.position == pytest.approx(10 - 1 / FPS)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_joined_files_lose_nothing(tmp_path, codec):
    (path := tmp_path / "joined.ts").write_bytes(record(tmp_path / "a.ts", codec).read_bytes() * 3)
    frames, damage = read(path)
    assert list(frames) == list(range(270)) and not damage


def test_a_packet_with_no_picture_spoils_no_other(tmp_path):
    with open_video(record(tmp_path / "a.h264")) as video:
        packets = list(video.packets())
        packets.insert(5, av.Packet(b"\0\0\0\1\x09\xf0"))  # only a delimiter
        assert len(list(video.frames(packets))) == 90


def test_colours_that_cannot_be_converted_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"odd\.ts is in a colour space"):
        watch(record(tmp_path / "odd.ts", settings=":colormatrix=YCgCo"))


@pytest.mark.parametrize(
    "tags",
    [
        {"creation_time": "2026-12-01T09:00:00Z"},  # which this layout stores twice
        {"creation_time": "2026-12-20T18:00:00Z", "com.apple.quicktime.creationdate": "2026-12-01T10:00:00+0100"},
    ],
)
def test_a_converted_or_shared_clip_keeps_the_time_of_its_recording(tmp_path, tags):
    with av.open(str(path := tmp_path / "a.mov"), "w", options={"movflags": "use_metadata_tags"}) as container:
        container.metadata.update(tags)
        stream = container.add_stream("mpeg4", FPS)
        container.mux(stream.encode(av.VideoFrame(64, 64)) + stream.encode(None))
    with open_video(path) as video:
        assert video.created == datetime(2026, 12, 1, 9, tzinfo=timezone.utc)
