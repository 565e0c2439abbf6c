import numpy as np

from edgefish.core.classes import ClassScheme
from edgefish.core.overlay import draw_overlay

CLASSES = ClassScheme(body="fish", diseases=("ulcer", "fungus", "spot"))


def test_the_key_shows_only_the_diseases_in_the_picture():
    water, mask = np.full((200, 300, 3), 90, np.uint8), np.zeros((200, 300), np.uint8)
    mask[10:60] = 1
    assert (draw_overlay(water, mask, CLASSES, with_key=True)[100:] == 90).all()
    mask[20:40, 20:40], mask[20:40, 60:80] = 2, 4
    key = draw_overlay(water, mask, CLASSES, with_key=True)[100:]
    assert [(key == colour).all(2).any() for colour in CLASSES.palette()[1:5]] == [False, True, False, True]
