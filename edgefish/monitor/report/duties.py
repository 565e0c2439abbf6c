"""When each live camera should have been running, as cameras are renamed, moved and replaced."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgefish.core.media import CLOCK_WAS_SET
from edgefish.monitor.calendar import Span
from edgefish.monitor.history import Source

HANDOVER = 3600  # seconds for which a camera and the one that replaces it may both run


@dataclass(eq=False)
class Service:
    """One camera in one tank, even outside the report's days."""

    tank: str = ""
    names: set[object] = field(default_factory=set)  # by which it is known in another tank too
    runs: list[Span] = field(default_factory=list)
    first_record: float = math.inf
    duties: list[Span] = field(default_factory=list)

    def add(self, source: Source) -> None:
        ending = "SELECT stop FROM coverage WHERE source = ? ORDER BY number DESC LIMIT 1"
        # One that was killed, and whose days are deleted, is taken to have run beside those that began with it.
        end = source.closed or source.opened + 2 * HANDOVER
        (heard,) = source.store.execute(ending, (source.id,)).fetchone() or (end,)
        first = source.first_record()
        start = first if source.opened < CLOCK_WAS_SET and math.isfinite(first) else min(source.opened, first)
        self.runs.append((start, heard))
        self.tank, self.first_record = source.tank, min(self.first_record, first, key=_set_clocks_first)
        self.names.add((source.store, source.device, source.camera))  # cloned devices share a host name

    def heard_until(self, moment: float) -> float:
        """The end of the runs that had begun by then."""
        return max(stop for start, stop in self.runs if start <= moment)

    def runs_at(self, moment: float) -> bool:
        return any(start <= moment < stop for start, stop in self.runs)


def assign_duties(cameras: Sequence[Service]) -> None:
    """A duty ends when the camera moves or another follows it. On its return it relieves only its own stand-in."""
    starts, firsts = [], defaultdict[str, list[float]](list)
    for camera in cameras:
        camera.runs = [run for run in camera.runs if run[0] >= CLOCK_WAS_SET] or camera.runs
        starts += [(start, camera) for start, _ in camera.runs]
        firsts[camera.tank] += [camera.first_record] * math.isfinite(camera.first_record)
    on_duty: dict[Service, float] = {}
    away_since: dict[Service, float] = {}

    def end_duty(camera: Service, moment: float) -> None:
        kept_from = min(firsts[camera.tank], key=_set_clocks_first, default=-math.inf)  # deleted days are no outage
        camera.duties.append((max(on_duty.pop(camera), kept_from), moment))

    for start, new in sorted(starts, key=lambda pair: pair[0]):
        if new in on_duty:
            continue
        ended = [old for old in on_duty if _follows(new, old, start)]
        rivals = [old for old in ended if old.tank == new.tank]
        if returning := new in away_since:
            rivals = [old for old in rivals if on_duty[old] >= away_since[new]]
        else:
            rivals = [old for old in rivals if not _joins(new, old, start)]
        relieved = sorted(rivals, key=lambda old: old.heard_until(start))[-1:]
        moved = [old for old in ended if old.tank != new.tank and old.names & new.names and not _joins(new, old, start)]
        for old in relieved + moved:
            end_duty(old, max(start, old.heard_until(start)))
            away_since[old] = start
        if returning and relieved:  # a spare may next stand in for any other
            del away_since[relieved[0]]
        on_duty[new] = start
    for camera in list(on_duty):
        end_duty(camera, math.inf)


def _joins(new: Service, old: Service, moment: float) -> bool:
    """A spare leaves when the original is back. One that stays beside it was added during an outage."""
    back = min((start for start, _ in old.runs if start > moment), default=math.inf)
    return math.isfinite(back) and (new.runs_at(back + HANDOVER) or not _follows(old, new, back))


def _follows(new: Service, old: Service, moment: float) -> bool:
    heard = old.heard_until(moment)
    return heard <= moment or (heard < moment + HANDOVER and new.runs_at(heard + HANDOVER))


def _set_clocks_first(moment: float) -> tuple[bool, bool, float]:
    return math.isinf(moment), moment < CLOCK_WAS_SET, moment
