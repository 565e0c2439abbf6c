import csv
from itertools import islice

import cv2
import numpy as np
import pytest

from edgefish.core.folders import find_photos
from edgefish.core.geometry import Size
from edgefish.core.video import open_video
from edgefish.data import grouping
from edgefish.data.grouping import group_photos
from edgefish.data.source import Photo
from tests.data.files import save, texture

WIDE = Size(320, 180)


def turned(picture, angle, zoom=1):
    matrix = cv2.getRotationMatrix2D((picture.shape[1] / 2, picture.shape[0] / 2), angle, zoom)
    return cv2.warpAffine(picture, matrix, Size.of(picture), borderMode=cv2.BORDER_REPLICATE)


EDITS = [
    lambda picture: picture[:, ::-1],
    lambda picture: np.rot90(picture),
    lambda picture: turned(picture[::-1], 33, 0.8),
    lambda picture: picture[30:150, 100:290],
    lambda picture: cv2.convertScaleAbs(picture, alpha=1.4, beta=10),
    lambda picture: cv2.resize(picture, (128, 128), interpolation=cv2.INTER_AREA),
]


def photos(folder, pictures):
    return [Photo(save(folder / f"{number}.jpg", picture)) for number, picture in enumerate(pictures)]


def partition(groups):
    return sorted([index for index, other in enumerate(groups) if other == group] for group in set(groups))


def test_each_edited_copy_joins_its_original_and_no_other(tmp_path):
    originals = [texture(seed, WIDE) for seed in range(18)]
    copies = [EDITS[seed % len(EDITS)](picture) for seed, picture in enumerate(originals)]
    assert partition(group_photos(photos(tmp_path, originals + copies)).groups) == [[n, n + 18] for n in range(18)]


def test_two_crowds_of_close_copies_are_joined(tmp_path):
    original = texture(0, Size(160, 160))
    crowds = [picture // 2 + level for picture in (original, turned(original, 30, 1.4)) for level in range(16)]
    assert len(set(group_photos(photos(tmp_path, crowds)).groups)) == 1


def test_different_fish_on_one_board_stay_apart(tmp_path):
    body = cv2.ellipse(np.zeros((180, 320, 1), np.uint8), (160, 90), (100, 35), 0, 0, 360, 1, -1)
    shots = [turned(np.where(body, texture(seed, WIDE), texture(99, WIDE)), seed % 3) for seed in range(8)]
    assert len(set(group_photos(photos(tmp_path, shots)).groups)) == 8


def test_small_fish_under_a_fixed_camera_stay_apart_and_their_copies_do_not(tmp_path):
    body = cv2.ellipse(np.zeros((180, 320, 1), np.uint8), (160, 90), (30, 12), 0, 0, 360, 1, -1)
    shots = [np.where(body, np.tile(texture(seed, Size(80, 45)), (4, 4, 1)), texture(99, WIDE)) for seed in range(8)]
    groups = group_photos(photos(tmp_path, [*shots, shots[0] // 2 + 60])).groups
    assert partition(groups) == [[0, 8], *([number] for number in range(1, 8))]


def test_blank_and_sliver_pictures_are_harmless(tmp_path):
    odd = [np.full((8, 8), level, np.uint8) for level in range(0, 200, 10)] + [texture(0, Size(3000, 1))]
    assert len(set(group_photos(photos(tmp_path, odd)).groups)) == len(odd)


def test_only_new_or_changed_photos_are_decoded_and_the_data_is_left_alone(tmp_path, monkeypatch):
    decoded, describe = [], grouping.describe
    monkeypatch.setattr(grouping, "describe", lambda photo: decoded.append(photo) or describe(photo))
    files = [Photo(save(tmp_path / f"{seed}.bmp", texture(seed, Size(400, 300)))) for seed in range(3)]
    assert group_photos(files) == group_photos(files) and len(decoded) == 3
    save(files[2].path, texture(0, Size(400, 300))[::-1])
    assert partition(group_photos(files).groups) == [[0, 2], [1]] and decoded[3:] == files[2:]
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("blocker", ["edgefish", f"edgefish/{grouping.CACHE_FILE}"])
def test_an_unusable_cache_changes_nothing(tmp_path, cache, blocker):
    (cache / blocker).parent.mkdir(exist_ok=True)
    (cache / blocker).write_text("not a database" * 100)
    assert group_photos(photos(tmp_path, [texture(0, WIDE), texture(0, WIDE)[::-1]])).groups == [0, 0]


def test_neighbouring_frames_of_a_real_video_are_one_group(tmp_path, shared):
    frames = []
    for name in ("aquarium", "goldfish"):
        with open_video(shared / "videos" / f"{name}.mp4") as video:
            frames += [frame.rgb(WIDE) for frame in islice(video.frames(), 0, 40, 4)]
    assert partition(group_photos(photos(tmp_path, frames)).groups) == [list(range(10)), list(range(10, 20))]


def test_real_copies_are_found_and_real_leaves_stay_apart(shared):
    with (shared / "fish-classes.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if 100 <= int(row["source_photo"]) < 120]
    leaves = find_photos(shared / "leaf-lesions" / "images" / "val")
    groups = np.array(
        group_photos([*(Photo(shared / "fish-classes" / r["path"]) for r in rows), *map(Photo, leaves)])[1]
    )
    truth = np.array([*(row["source_photo"] for row in rows), *map(str, leaves)])
    found, wanted = (np.triu(labels[:, None] == labels, 1) for labels in (groups, truth))
    assert wanted.sum() > 100 and (found & wanted).sum() >= 0.95 * wanted.sum()
    assert not (found & ~wanted).any()
