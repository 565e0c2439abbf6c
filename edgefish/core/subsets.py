"""A bounded part of a long list, the same each time and in its order."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly_spaced(items: Sequence[Item], most: int) -> Sequence[Item]:
    return items[:: math.ceil(len(items) / most) or 1]


def at_random(items: Sequence[Item], most: int) -> list[Item]:
    return [items[index] for index in sorted(np.random.default_rng(0).permutation(len(items))[:most].tolist())]
