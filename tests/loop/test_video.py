"""Video files as cameras and phones really write them."""

import wave
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from edgefish.core.errors import InputError
from edgefish.core.frames import HLG, PQ, Frame
from edgefish.core.geometry import Size, resize
from edgefish.core.video import open_video
from edgefish.core.video_writer import VideoWriter
from edgefish.runtime.sources import open_sources
from tests.loop.scenes import ULCER, camera, crossing, film, watch

COLOURS = np.array([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (220, 220, 220)]], np.uint8)


def quarters(size):
    return cv2.resize(COLOURS, size, interpolation=cv2.INTER_NEAREST)


def encode(path, pictures, times=None, codec="libx264", pixels="yuv420p", matrix=None, aspect=None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 15, {"g": "15", "preset": "ultrafast"} if codec == "libx264" else {})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *Size.of(pictures[0]), pixels
        encoder.time_base = Fraction(1, 25_000)
        if aspect:
            encoder.sample_aspect_ratio = aspect
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(rgb)
            frame.pts = round(25_000 * (index / 15 if times is None else times[index]))
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    if matrix:  # the track header's, as a phone writes it
        content, (a, b, c, d) = bytearray(path.read_bytes()), matrix
        start = content.index(b"tkhd") + 44
        content[start : start + 20] = (np.array([a, b, 0, c, d]) << 16).astype(">i4").tobytes()
        path.write_bytes(content)
    return path


def read(path):
    with open_video(path) as video:
        return list(video.frames()), video.damage


def corners(rgb):
    return rgb[[[4], [-5]], [4, -5]].astype(int)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("clockwise", [0, 90, 180, 270])
def test_a_phone_clip_is_upright_whole_reduced_and_in_part(tmp_path, clockwise, mirror):
    cos, sin = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}[clockwise]
    matrix = mirror * cos, sin, mirror * -sin, cos
    (_, frame), _ = read(encode(tmp_path / "phone.mp4", [quarters((160, 96))] * 2, matrix=matrix))
    upright = np.rot90(COLOURS, -clockwise // 90)[:, ::mirror]
    assert frame.size == ((96, 160) if clockwise % 180 else (160, 96)) == Size.of(frame.rgb())
    assert corners(frame.rgb()) == pytest.approx(upright, abs=6)
    assert corners(frame.rgb(Size(24, 40))) == pytest.approx(upright, abs=6)
    part = frame.cut((0.5, 0, 1, 0.25))
    assert part.size == (frame.size.width / 2, frame.size.height / 4)
    assert part.rgb().mean((0, 1)) == pytest.approx(upright[0, 1], abs=6)


def test_non_square_pixels_are_put_in_proportion(tmp_path):
    (frame,), _ = read(encode(tmp_path / "wide.mp4", [quarters((120, 90))], aspect=Fraction(4, 3)))
    assert frame.size == Size.of(frame.rgb()) == (160, 90) and frame.cut((0, 0, 0.5, 1)).size == (80, 90)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "bgr0"])
def test_odd_sizes_and_any_pixel_format_can_be_cut_anywhere(tmp_path, pixels):
    (frame,), _ = read(encode(tmp_path / "odd.mkv", [quarters((321, 181))], codec="ffv1", pixels=pixels))
    whole, rng = frame.rgb(), np.random.default_rng(0)
    assert whole.shape == (181, 321, 3) and whole.flags.c_contiguous and corners(whole) == pytest.approx(COLOURS, abs=6)
    for left, top in rng.uniform(0, 0.5, (10, 2)):
        expected = whole[round(top * 181) : round((top + 0.5) * 181), round(left * 321) : round((left + 0.5) * 321)]
        part = frame.cut((left, top, left + 0.5, top + 0.5))
        assert part.rgb().mean((0, 1)) == pytest.approx(expected.mean((0, 1)), abs=6)
    assert frame.cut((1, 1, 1, 1)).rgb().size


def test_untagged_hd_is_read_as_bt709(tmp_path):
    raw = av.VideoFrame.from_ndarray(quarters((1280, 720))).reformat(format="yuv420p", dst_colorspace="ITU709")
    (tmp_path / "hd.y4m").write_bytes(b"YUV4MPEG2 W1280 H720 F25:1\nFRAME\n" + raw.to_ndarray().tobytes())
    (frame,), _ = read(tmp_path / "hd.y4m")
    for rgb in frame.rgb(), frame.rgb(Size(64, 36)), frame.cut((0.4, 0.4, 0.6, 0.6)).rgb():
        assert corners(rgb) == pytest.approx(COLOURS, abs=5)


@pytest.mark.parametrize(("curve", "white", "grey"), [(HLG, 0.75, 0.38), (PQ, 0.58, 0.38)])
def test_hdr_is_not_washed_out(curve, white, grey):
    """BT.2408 gives these levels for reference white, and for a grey card at 26 of white's 203 cd/m2."""
    raw = av.VideoFrame.from_ndarray(np.repeat(np.uint8([[round(255 * white)], [round(255 * grey)]]), 3, 1)[None])
    raw.color_trc = curve
    assert Frame(raw).rgb()[0, :, 1] == pytest.approx([255, 255 * (26 / 203) ** (1 / 2.4)], abs=3)


@pytest.mark.parametrize("times", [np.arange(20) / 24.999, np.cumsum([0, *[0.02, 0.2, 0.05] * 6, 0.1])])
def test_times_come_from_timestamps(tmp_path, times):
    records = watch(encode(tmp_path / "uneven.mp4", crossing(20), times + 3))
    assert [frame.position for frame in records.frames()] == pytest.approx(times, abs=1e-4)
    assert [frame.time - records[0].time for frame in records.frames()] == pytest.approx(times, abs=1e-4)
    assert not records.summary.problems


def test_metadata_need_not_be_utf8(tmp_path):
    path = encode(tmp_path / "latin.mkv", crossing(3))
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Mühl".encode("latin-1")))
    assert len(read(path)[0]) == 3


def test_a_raw_stream_without_timestamps_moves_on_all_the_same(tmp_path):
    frames, damage = read(encode(tmp_path / "raw.h264", crossing(10)))
    assert len(frames) == 10 and np.diff([frame.position for frame in frames]).min() > 0 and not damage


def test_a_gap_in_a_file_is_not_counted_as_watched(tmp_path):
    records = watch(encode(tmp_path / "gap.mkv", crossing() * 2, np.r_[0:30, 180:210] / 15))
    (gap,) = records.coverage(state="offline")
    assert gap.end - gap.start == pytest.approx(10.07, abs=0.01) and "1 gap" in records.summary.problems[0]


@pytest.mark.parametrize(("name", "options"), [("cut.mp4", {"movflags": "faststart"}), ("cut.mkv", {})])
def test_a_truncated_file_keeps_its_results_and_says_so(tmp_path, name, options):
    path = encode(tmp_path / name, crossing(spot=ULCER) * 3, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 5])
    records = watch(path)
    assert 30 <= len(records.frames()) < 45 and records.passages()[0].verdict == "lesion"
    assert f"{name}: it is cut short" in records.summary.problems[0] and not records[-1].complete


@pytest.mark.parametrize("name", ["damaged.mp4", "damaged.ts"])
def test_reading_goes_on_past_damage(tmp_path, name):
    path = encode(tmp_path / name, crossing() * 3)
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = np.random.default_rng(0).bytes(3000)
    path.write_bytes(content)
    frames, damage = read(path)
    assert 60 < len(frames) < 90 and frames[-1].position == pytest.approx(89 / 15, abs=0.01) and "damaged" in damage


def test_what_is_no_video_is_refused_by_name(tmp_path):
    (tmp_path / "notes.txt").write_text("fed the fish\n" * 500)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mp4").write_bytes(film(tmp_path / "cut.mp4", crossing()).read_bytes()[:5000])
    (tmp_path / "no-frames.y4m").write_bytes(b"YUV4MPEG2 W64 H64 F25:1\n")
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1\n")
    (tmp_path / "folder").mkdir()
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    for path in *tmp_path.iterdir(), tmp_path / "missing.mp4":
        with pytest.raises(InputError, match=path.name):
            open_sources([camera(path)])


def test_a_folder_of_clips_is_read_whatever_their_names(tmp_path):
    film(tmp_path / "수조 1.MP4", crossing(20))
    film(tmp_path / "clip.mp4", crossing(25)).rename(tmp_path / "2027-01-02T10:00.mp4")
    (tmp_path / "recording.mp4").write_bytes(b"not finished")
    records = watch(tmp_path)
    assert records.summary.frames == 45 and "recording.mp4" in records.summary.problems[0]


@pytest.mark.parametrize(("pixels", "levels"), [("yuv420p", 2), ("yuv420p", 1), ("yuvj420p", 2)])
def test_full_and_limited_range_survive_reducing_and_cutting(pixels, levels):
    raw = av.VideoFrame.from_ndarray(np.full((96, 64), 128, np.uint8), pixels)
    raw.planes[0].update(bytes([40]) * raw.planes[0].buffer_size)
    raw.color_range, frame = levels, Frame(raw)
    for rgb in frame.rgb(), frame.rgb(Size(16, 16)), frame.cut((0, 0, 0.5, 0.5)).rgb(Size(16, 16)):
        assert rgb.mean() == pytest.approx(40 if levels == 2 else (40 - 16) * 255 / 219, abs=2)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
def test_a_large_frame_is_reduced_as_a_photo_of_it_would_be(pixels):
    scene = cv2.resize(np.random.default_rng(0).integers(60, 200, (9, 16, 3), np.uint8), (1024, 576))
    scene[::2] += 40  # stripes, which sampling would keep and averaging evens out
    frame, small = Frame(av.VideoFrame.from_ndarray(scene).reformat(format=pixels)), Size(128, 72)
    assert np.abs(frame.rgb(small) - resize(scene, small).astype(int)).mean() < 4


def test_written_video_keeps_its_pace_after_a_pause_of_a_weekend(tmp_path):
    times = np.arange(40) / 25 + np.repeat([0, 64 * 3600], 20)
    with VideoWriter(tmp_path / "paused.mp4") as writer:
        for time in times:
            writer.write(quarters((32, 32)), time)
    with av.open(tmp_path / "paused.mp4") as video:
        assert [frame.time for frame in video.decode(video=0)] == pytest.approx(times, abs=1e-3)
