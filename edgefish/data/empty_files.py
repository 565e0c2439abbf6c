"""What a label file without outlines means: no fish where people outline fish, and otherwise a healthy one."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

Place = tuple[Path, bool]  # a photo's folder, and whether it was pre-labelled: those are a set apart


class Habits:
    """How often the photos of one DATA folder that have outlines have a fish among them."""

    def __init__(self, outlined: Iterable[tuple[Place, bool]]) -> None:
        self._overall, self._under = Counter[tuple[bool, bool]](), Counter[tuple[Path, bool, bool]]()
        for ((folder, prelabelled), has_fish), count in Counter(outlined).items():
            self._overall[prelabelled, has_fish] += count
            self._under.update({(above, prelabelled, has_fish): count for above in (folder, *folder.parents)})

    def means_no_fish(self, folder: Path, prelabelled: bool) -> bool:
        """A healthy fish that is taken for none would be taught as background, so its nearest neighbours must agree."""
        kind = prelabelled if self._overall[prelabelled, True] + self._overall[prelabelled, False] else not prelabelled
        nearest_first = (
            (self._under[above, kind, True], self._under[above, kind, False]) for above in (folder, *folder.parents)
        )
        with_fish, without = next(filter(any, nearest_first), (0, 0))
        return with_fish >= without and self._overall[kind, True] > 9 * self._overall[kind, False]
