"""Dealing groups of photos to train, val and test."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

import numpy as np

from edgefish.core.errors import InputError
from edgefish.core.parallel import Progress, no_progress
from edgefish.data.grouping import Grouping, group_photos
from edgefish.data.sample import SPLITS, Split
from edgefish.data.source import Photo, Problem, counted

SplitBy = Literal["group", "file"]


class Candidate(NamedTuple):
    photo: Photo
    given: Split | None
    stratum: Hashable


class Placement(NamedTuple):
    key: str
    group: int
    split: Split
    home: Split  # the earliest split that holds a copy

    @property
    def leaked(self) -> bool:
        return self.split != self.home


@dataclass
class _Group:
    size: int
    in_train: bool  # given as train, so it may go to val but not to test
    stratum: str
    lot: bytes
    home: Split | None


def split_photos(
    candidates: Sequence[Candidate],
    known: Mapping[str, str],
    split_by: SplitBy,
    ratios: Sequence[float],
    progress: Progress = no_progress,
) -> tuple[list[Placement], list[Problem]]:
    if len(ratios) != 3 or min(ratios) < 0 or not sum(ratios) > 0:
        raise InputError(f"{tuple(ratios)} cannot split the data. Give three shares, such as 80 10 10.")
    photos, problems = [item.photo for item in candidates], []
    if split_by == "file":
        grouping = _each_alone(group_photos(photos, (), progress, match=False).keys)
        message = "The data is split by file, so copies can inflate scores"
        problems.append(Problem("split_by_file", message, "Split by group for scores that hold on new fish"))
    else:  # of a file's numbered repeats, the one that the model met first counts
        known = {key.split("-")[0]: split for split in SPLITS[::-1] for key in known if known[key] == split}
        grouping = group_photos(photos, known, progress)
    placements = assign_splits(candidates, grouping, known, ratios)
    if leaked := [item.photo.path for item, place in zip(candidates, placements, strict=True) if place.leaked]:
        message = f"Left out of the scores: {counted(len(leaked), 'val or test photo')} with a copy in an earlier split"
        problems.append(Problem("leak", message, "Keep all copies of a photo in one split", leaked))
    met = {key for key, split in known.items() if split == "train"}
    unchecked = met - set(grouping.keys) - set(grouping.absent)
    if (
        unchecked
        and split_by == "group"
        and any(place.split != "train" and place.key not in known for place in placements)
    ):
        message = f"An earlier model learnt from {counted(len(unchecked), 'photo')} not found here"
        advice = "Only if yours may include edited copies of those, run `edgefish data check` on its data once"
        problems.append(Problem("unchecked", message, advice))
    if len(candidates) > 1 and len(set(grouping.groups)) == 1:
        message = "All the photos are copies or near-identical frames of one picture, so none can be held out"
        problems.append(Problem("one_group", message, "Add photos of other fish, or frames from other days"))
    return placements, problems


def homes_of_leaked(placements: Iterable[Placement]) -> dict[str, str]:
    return {place.key: place.home for place in placements if place.leaked}


def repeats_left_out(count: int) -> list[str]:
    return [f"Left out of the scores: {counted(count, 'repeat')} of the very same file."] * bool(count)


def assign_splits(
    candidates: Sequence[Candidate],
    grouping: Grouping,
    known: Mapping[str, str],
    ratios: Sequence[float],
    seed: int = 0,
) -> list[Placement]:
    """Given splits hold, then `known` ones, and a group's other photos follow. New groups are dealt by `ratios`."""
    given = {
        split: {g for item, g in zip(candidates, grouping.groups, strict=True) if item.given == split}
        for split in SPLITS
    }
    carving = given["val"] <= given["train"]  # with no val, or only a leaked one, val comes out of train
    members: dict[int, list[int]] = defaultdict(list)
    claims: dict[int, set[str]] = defaultdict(set)
    fixed: list[Split | None] = []
    for index, (item, key, group) in enumerate(zip(candidates, grouping.keys, grouping.groups, strict=True)):
        before = cast(Split | None, known.get(key))
        met = before if before != "test" else None  # a model has learnt from it, or was chosen by it
        fixed.append(met if carving and item.given == "train" else item.given or before)
        members[group].append(index)
        claims[group].update(filter(None, (fixed[-1], met)))
    for key, group in grouping.absent.items():
        claims[group].add(known[key])

    def gathered(group: int) -> _Group:
        items, in_train = [candidates[index] for index in members[group]], carving and group in given["train"]
        stratum = Counter(sorted(repr(item.stratum) for item in items)).most_common(1)[0][0]
        # The lot comes from the content, so that names and the order of files do not matter.
        lot = hashlib.sha256(f"{seed} {min(grouping.keys[index] for index in members[group])}".encode()).digest()
        claimed = {"train"} if in_train and (group in given["val"] or "test" in claims[group]) else claims[group]
        return _Group(len(items), in_train, stratum, lot, earliest(claimed) if claimed else None)

    groups = {group: gathered(group) for group in members}
    _deal(sorted(groups.values(), key=lambda group: group.lot), np.divide(ratios, sum(ratios)))
    homes = [groups[group].home or "train" for group in grouping.groups]
    return [
        Placement(key, group, split or home, home)
        for key, group, split, home in zip(grouping.keys, grouping.groups, fixed, homes, strict=True)
    ]


def _deal(groups: Sequence[_Group], shares: np.ndarray) -> None:
    """Give each group without a home one, so that every stratum comes close to `shares`."""
    new = [group for group in groups if not group.home]
    strata: dict[tuple[bool, str], list[_Group]] = defaultdict(list)
    for group in groups:
        strata[group.in_train, group.stratum].append(group)
    owed = {False: np.zeros(3), True: np.zeros(3)}  # carried between strata, so that small ones add up to the shares
    for (in_train, _), stratum in sorted(strata.items()):
        share = np.array([1 - shares[1], shares[1], 0]) if in_train else shares
        filled = np.array([sum(group.size for group in stratum if group.home == split) for split in SPLITS])
        room = share * sum(group.size for group in stratum) - filled + owed[in_train]
        trained, waiting = filled[0] > 0 or not share[0], [group for group in stratum if not group.home]
        for group in waiting:
            fits = [index for index in (1, 2) if share[index] and room[index] > group.size / 2]
            choice = max(fits, key=room.__getitem__, default=int(share.argmax()))
            if group is waiting[-1] and not trained:  # every class must be trained on
                choice = 0
            group.home, trained = SPLITS[choice], trained or choice == 0
            room[choice] -= group.size
        owed[in_train] = room.clip(-1, 1)
    homes = Counter(group.home for group in groups)
    spare = [group for group in new if homes["train"] > (group.home == "train")]
    if shares[0] and shares[1] and not homes["val"] and spare:
        min(spare, key=lambda group: (group.size, group.home != "train")).home = "val"


def earliest(splits: Iterable[str]) -> Split:
    return SPLITS[min(map(SPLITS.index, cast(Iterable[Split], splits)))]


def first_met(histories: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Several models' splits as one: a picture that any has learnt from can test none."""
    return {key: earliest(each[key] for each in histories if key in each) for splits in histories for key in splits}


def _each_alone(keys: Sequence[str]) -> Grouping:
    """The papers' way: identical files too are dealt apart, so each repeat needs a key of its own."""
    seen, numbered = Counter[str](), []
    for key in keys:
        seen[key] += 1
        numbered.append(key if seen[key] == 1 else f"{key}-{seen[key]}")
    return Grouping(numbered, list(range(len(keys))), {})
