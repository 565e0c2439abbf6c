"""Finding the photos that are copies of one another, and remembering the work in the user's cache folder."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

from edgefish.core.parallel import Progress, no_progress
from edgefish.data.matching import View, are_copies, describe
from edgefish.data.shortlist import NEIGHBOURS, shortlist
from edgefish.data.source import Photo, for_each

CACHE_FILE = "grouping-2.sqlite"  # the number is its version: raise it when views or the rule for copies change
BATCH = 128  # photos between commits, so that an interrupted run keeps its work
DELEGATES = 3


class Grouping(NamedTuple):
    keys: list[str]  # each photo's SHA-256
    groups: list[int]
    absent: dict[str, int]  # the group of each earlier photo that is not among these, but whose thumbnail is cached


def group_photos(
    photos: Sequence[Photo], earlier: Collection[str] = (), progress: Progress = no_progress, *, match: bool = True
) -> Grouping:
    """`earlier` holds the keys of photos that a model has met. Without `match`, only identical files are grouped."""

    def using(database: str) -> Grouping:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            return _group(_Cache(connection), photos, earlier, progress, match)

    try:
        return using(str(user_cache_path("edgefish", appauthor=False, ensure_exists=True) / CACHE_FILE))
    except (sqlite3.Error, OSError):  # a read-only, full or damaged cache only costs time
        return using("")


class _Cache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS cache (name TEXT PRIMARY KEY, value BLOB)")

    def __contains__(self, name: str) -> bool:
        return self.connection.execute("SELECT 1 FROM cache WHERE name = ?", (name,)).fetchone() is not None

    def get(self, name: str) -> bytes:
        row = self.connection.execute("SELECT value FROM cache WHERE name = ?", (name,)).fetchone()
        return row[0] if row else b""

    def put(self, rows: Iterable[tuple[str, bytes]]) -> None:
        with self.connection:
            self.connection.executemany("REPLACE INTO cache VALUES (?, ?)", rows)


def _group(
    cache: _Cache, photos: Sequence[Photo], earlier: Collection[str], progress: Progress, match: bool
) -> Grouping:
    keys = _keys(cache, photos, progress)
    if not match:
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        return Grouping(keys, [numbers[key] for key in keys], {})
    present = dict(zip(keys, photos, strict=True))
    absent = [key for key in earlier if key not in present and f"{key} 0" in cache]
    everything = sorted([*present, *absent])
    result = "groups " + hashlib.sha256("".join(everything).encode()).hexdigest()
    new = [key for key in present if f"{key} 0" not in cache]
    for start in range(0, len(new), BATCH):
        batch = new[start : start + BATCH]
        described = zip(batch, for_each(describe, [present[key] for key in batch]), strict=True)
        cache.put((f"{key} {number}", _pack(view)) for key, views in described for number, view in enumerate(views))
        progress(start + len(batch), len(new))
    if result not in cache:
        views = [(owner, f"{key} {number}") for owner, key in enumerate(everything) for number in (0, 1)]
        owners, names = zip(*((owner, name) for owner, name in views if name in cache), strict=True)
        view = lru_cache(1024)(lambda index: _unpack(cache.get(names[index])))
        labels = _link(view, owners, False, progress)
        if np.bincount(labels).max() > len(labels) / 2:  # a fixed camera's background has outweighed small fish
            labels = _link(view, owners, True, progress)
        cache.put([(result, json.dumps(labels).encode())])
    group = dict(zip(everything, json.loads(cache.get(result)), strict=True))
    return Grouping(keys, [group[key] for key in keys], {key: group[key] for key in absent})


def _keys(cache: _Cache, photos: Sequence[Photo], progress: Progress) -> list[str]:
    """Large files are hashed once for as long as they stay untouched; small ones are as quick to hash again."""

    def signature(photo: Photo) -> str:
        file = photo.path.stat()
        return f"file {file.st_size} {file.st_mtime_ns} {file.st_ctime_ns} {photo.path!a}" * (file.st_size > 2**18)

    signatures = list(map(signature, photos))
    keys = [cache.get(name).decode() if name else "" for name in signatures]
    missing = [index for index, key in enumerate(keys) if not key]
    hashed = for_each(lambda index: hashlib.sha256(photos[index].content()).hexdigest(), missing, progress)
    for index, key in zip(missing, hashed, strict=True):
        keys[index] = key
    cache.put((signatures[index], keys[index].encode()) for index in missing if signatures[index])
    return keys


def _link(view: Callable[[int], View], owners: Sequence[int], strict: bool, progress: Progress) -> list[int]:
    """Each photo's group number. `owners` gives the photo of each view, in rising order."""
    parents = list(range(owners[-1] + 1))

    def root(photo: int) -> int:
        while parents[photo] != photo:
            parents[photo] = parents[parents[photo]]
            photo = parents[photo]
        return photo

    members, compared = list(range(len(owners))), set()
    while True:
        pairs = [pair for pair in shortlist(view, members) if pair not in compared]
        compared.update(pairs)
        for done, (first, second) in enumerate(pairs):
            low, high = sorted((root(owners[first]), root(owners[second])))
            if low != high and are_copies(view(first), view(second), strict):
                parents[high] = low
            if done % 100 == 0:
                progress(done, len(pairs))
        # In a crowd of close copies, all votes stay inside the crowd. So vote again with only a few from each.
        crowds = defaultdict(list)
        for member in members:
            crowds[root(owners[member])].append(member)
        if max(map(len, crowds.values())) <= NEIGHBOURS:
            break
        members = sorted(member for crowd in crowds.values() for member in crowd[:DELEGATES])
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(photo), len(numbers)) for photo in range(len(parents))]


def _pack(view: View) -> bytes:
    header = np.array([*view.grey.shape, len(view.points)], "<i4")
    return b"".join(part.tobytes() for part in (header, view.points.astype("<f4"), view.descriptors, view.grey))


def _unpack(packed: bytes) -> View:
    height, width, count = np.frombuffer(packed, "<i4", 3).tolist()
    points, descriptors, grey = np.split(np.frombuffer(packed, np.uint8, offset=12), [8 * count, 136 * count])
    return View(grey.reshape(height, width), points.view("<f4").reshape(count, 2), descriptors.reshape(count, 128))
