"""What a label file without outlines means: no fish where people outline even healthy ones, and otherwise one."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Outlined(NamedTuple):
    """What one photo has outlines of."""

    folder: Path
    prelabelled: bool  # those are a set apart
    fish: bool
    lesions: bool


class Habits:
    """What the people who labelled one DATA folder outline."""

    def __init__(self, photos: Iterable[Outlined]) -> None:
        self._tallies = defaultdict[tuple[Path | None, bool], Counter[str]](Counter)
        for photo, count in Counter(photos).items():
            for under in (photo.folder, *photo.folder.parents, None):
                self._tallies[under, photo.prelabelled].update(
                    all=count, fish=count * photo.fish, healthy=count * (photo.fish and not photo.lesions)
                )

    def means_no_fish(self, folder: Path, prelabelled: bool) -> bool:
        """A healthy fish that is taken for none would be taught as background, so its nearest neighbours must agree."""
        kind = prelabelled if self._tallies[None, prelabelled] else not prelabelled
        overall = self._tallies[None, kind]
        near = next(filter(None, (self._tallies[under, kind] for under in (folder, *folder.parents))), overall)
        outline_healthy_fish = all(10 * tally["healthy"] >= tally["all"] for tally in (overall, near))
        return outline_healthy_fish and 2 * near["fish"] >= near["all"] and 10 * overall["fish"] > 9 * overall["all"]
