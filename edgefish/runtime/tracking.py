"""Following fish from frame to frame, through crossings, so that each passage is counted once.

Lengths are in cells, and times in seconds.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from edgefish.core.geometry import Size
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.splitting import Detection
from edgefish.runtime.views import Views

PATIENCE = 0.7  # for a fish that is missed in open water
PATIENCE_HIDDEN = 3.0  # and for one behind another
FASTEST = 6.0  # body lengths a second, for a fish whose speed is not yet known
SCENERY_MEMORY = 600.0  # after that, what lies at the same place may be a fish
AREA_HALF_LIFE = 3.0  # a fish may shrink this fast just by swimming away
MOST_COST = 1.6
SPARSE = 0.15  # between frames. Below this, what shows in only one or two of them is a flicker
FLASH = 12.0  # levels of colour that halve a view's quality

Edges = tuple[float, float, float, float]


@dataclass(slots=True, eq=False)
class Track:
    number: int
    box: Edges  # where the whole fish is thought to be, hidden and cut-off parts included
    colour: tuple[float, ...]
    first_seen: float
    last_seen: float
    views: Views
    velocity: tuple[float, float] = (0.0, 0.0)
    detection: Detection | None = None  # in this frame
    crowded: bool = False  # in this frame, another fish is against it, or something is in front
    joined: bool = False  # in this frame, its detection holds another fish too
    last_hidden: float = -math.inf
    sightings: int = 0
    clear_sightings: int = 0
    frames: int = 0  # since it was first seen
    misses: int = 0  # between sightings
    step: float = 0.0  # from a sighting to the next frame
    score: float = 0.0  # the mean of its detections'
    largest_area: int = 0
    recent_area: float = 0.0  # the largest of the last few seconds
    was_inside: bool = False
    is_rest: bool = False  # it began as what was still in view of a fish that was leaving
    has_moved: bool = False
    reported: bool = False
    origin: Edges = field(init=False)

    def __post_init__(self) -> None:
        self.origin = self.box

    @property
    def length(self) -> float:
        return max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def lasted(self) -> float:
        return self.last_seen - self.first_seen

    @property
    def view_quality(self) -> float:
        """In this frame. A fish shows most flank when it looks largest, and a sudden change of colour is a glint."""
        if not self.detection:
            return 0.0
        flash = math.dist(self.colour, self.detection.colour) / FLASH
        return (
            self.detection.area * (0.2 if self.crowded else 1) * (0.4 if self.detection.cut_off else 1) / (1 + flash**2)
        )

    def coast(self, seconds: float) -> None:
        self.step = seconds if self.detection else self.step
        self.frames, self.detection, self.crowded, self.joined = self.frames + 1, None, False, False
        (left, top, right, bottom), x, y = self.box, self.velocity[0] * seconds, self.velocity[1] * seconds
        self.box = (left + x, top + y, right + x, bottom + y)

    def claims(self, detections: list[Detection], now: float) -> Iterator[tuple[float, int, "Track"]]:
        """The cost of taking each detection within reach for this fish, with its index."""
        (left, top, right, bottom), own_length = self.box, max(self.length, 4)
        range_ = 0.3 + min(1.2, (now - self.last_seen) * (FASTEST if self.sightings < 3 else 1))
        longest = 4 * own_length if self.was_inside and self.sightings >= 3 else math.inf  # a speck is no passing fish
        for index, detection in enumerate(detections):
            if detection.length > longest:
                continue
            length = detection.length if detection.length > own_length else own_length
            (l, t, r, b), reach = detection.box, length * range_  # noqa: E741
            if l > right + reach or r < left - reach or t > bottom + reach or b < top - reach:
                continue  # most are this far, and the full test is slower
            x, y = _shared(l - left, r - right), _shared(t - top, b - bottom)
            if abs(x) <= reach and abs(y) <= reach:
                unlike = (abs(l - left) + abs(t - top) + abs(r - right) + abs(b - bottom)) / length
                cost = math.hypot(x, y) / reach + 0.4 * min(unlike, 1.5) + math.dist(self.colour, detection.colour) / 80
                if cost < MOST_COST:
                    yield cost, index, self

    def is_partly_hidden(self, detection: Detection) -> bool:
        """As behind a pipe or a plant, where the part that comes out on the other side is no new fish."""
        return self.was_inside and not detection.cut_off and detection.area < 0.85 * self.recent_area

    def follow(self, detection: Detection, now: float, grid: Size) -> None:
        elapsed, whole = max(now - self.last_seen, 1e-3), not self.crowded
        left, right, x = _refit(self.box[0::2], detection.box[0::2], grid.width, whole)
        top, bottom, y = _refit(self.box[1::2], detection.box[1::2], grid.height, whole)
        if self.sightings:
            settling = min(now - self.first_seen, 0.25 if whole else 0.5)
            gain = 1 / max(elapsed, settling)
            self.velocity = (self.velocity[0] + gain * x, self.velocity[1] + gain * y)
        if whole:
            self.colour = tuple(0.8 * old + 0.2 * new for old, new in zip(self.colour, detection.colour, strict=True))
        self.box, self.last_seen, self.detection = (left, top, right, bottom), now, detection
        self.misses = self.frames - self.sightings
        self.sightings += 1
        self.score += (detection.score - self.score) / self.sightings
        if not self.has_moved:
            x0, y0, x1, y1 = self.origin
            self.has_moved = (
                math.hypot(_shared(left - x0, right - x1), _shared(top - y0, bottom - y1)) > self.length / 2
            )
        self.clear_sightings += whole
        self.largest_area = max(self.largest_area, detection.area)
        self.recent_area = max(self.recent_area * 0.5 ** (elapsed / AREA_HALF_LIFE), detection.area * (not self.joined))
        self.was_inside |= not detection.cut_off
        self.is_rest &= _area(detection.box) <= 1.3 * _area(self.origin)  # what grows is coming in


class Tracker:
    def __init__(self, grid: Size, settings: LoopSettings) -> None:
        self.grid, self._settings = grid, settings
        self.tracks: list[Track] = []
        self._numbers = itertools.count(1)
        self._now = 0.0
        self._usual_area = grid.area / 50
        self._still_places: deque[tuple[Edges, float]] = deque(maxlen=50)  # and when something last lay there
        self._leaving: list[Edges] = []
        self._passages = self._glimpses = 0

    @property
    def needs_more_frames(self) -> bool:
        """Whether many fish have come and gone in too few frames to be counted."""
        return self._glimpses >= max(6, self._passages / 3)

    def update(self, detections: list[Detection], now: float) -> list[Track]:
        """Move on to a frame. Returns the passages that have ended."""
        step, self._now = now - self._now, now
        for track in self.tracks:
            track.coast(step)
        for first, second in itertools.combinations([track for track in self.tracks if track.sightings > 2], 2):
            if (shared := _overlap(first.box, second.box)) and shared > 0.1 * min(_area(first.box), _area(second.box)):
                first.crowded = second.crowded = True

        free = dict(enumerate(detections))
        claims = [claim for track in self.tracks for claim in track.claims(detections, now)]
        for _, index, track in sorted(claims, key=self._priority):
            if index in free and not track.detection:
                track.joined = self._holds_another(track, free[index])
                track.crowded |= track.joined or free[index].touching or track.is_partly_hidden(free[index])
                track.follow(free.pop(index), now, self.grid)
        for found in free.values():
            # What lies within a known fish is a piece of it, cut off by one in front.
            most = 0.6 * _area(found.box)
            if all(_overlap(found.box, track.box) < most for track in self.tracks):
                track = Track(next(self._numbers), found.box, found.colour, now, now, Views(self._settings.views))
                track.crowded = found.touching
                track.is_rest = any(_overlap(found.box, box) >= most for box in self._leaving)
                track.follow(found, now, self.grid)
                self.tracks.append(track)

        for track in self.tracks:
            track.frames -= track.crowded and not track.detection  # hidden is not missed
            if track.crowded and track.clear_sightings >= 3:
                track.last_hidden = now
        gone = [track for track in self.tracks if self._has_gone(track)]
        self._leaving = [track.detection.box for track in gone if track.detection]
        return [track for track in gone if self.end(track)]

    def end(self, track: Track) -> bool:
        """Forget a track, and say whether it was a passage."""
        self.tracks.remove(track)
        passed = self.is_passage(track)
        self._passages += passed
        self._glimpses += self._is_glimpse(track)
        if passed and track.was_inside:
            self._usual_area += 0.2 * (track.largest_area - self._usual_area)
        if not track.has_moved and track.lasted >= 1:
            self._still_places.append((track.box, self._now))
        return passed

    def is_passage(self, track: Track) -> bool:
        """A fish passing, and no flicker, stone, splinter of another fish, or snout at the picture's edge."""
        if track.sightings < 3 or track.score < self._settings.thresholds.fish_logit:
            return False
        if not track.was_inside and (track.is_rest or self._is_small(track)):
            return False
        if track.has_moved:
            return track.lasted >= 1 or track.clear_sightings >= 3
        # A fish may lie still. But what comes and goes at one place is scenery.
        known = any(
            track.first_seen - when < SCENERY_MEMORY
            and _overlap(track.box, place) > 0.3 * max(_area(track.box), _area(place))
            for place, when in self._still_places
        )
        return track.lasted >= 1 and track.misses <= 0.1 * track.sightings and not known

    def _holds_another(self, track: Track, found: Detection) -> bool:
        """Whether a known fish has suddenly grown to cover another, because their outlines have run together."""
        if track.sightings < 3 or not track.was_inside or found.area <= 1.3 * track.recent_area:  # one coming in grows
            return False
        others = (other for other in self.tracks if other is not track and other.sightings >= 3)
        return any(_overlap(found.box, other.box) > 0.6 * _area(other.box) for other in others)

    def _is_glimpse(self, track: Track) -> bool:
        if track.sightings >= 3 or track.step < SPARSE or track.score < self._settings.thresholds.fish_logit:
            return False
        return track.was_inside and track.clear_sightings > 0 and not self._is_small(track)

    def _is_small(self, track: Track) -> bool:
        return track.largest_area < 0.4 * self._usual_area

    @staticmethod
    def _priority(pair: tuple[float, int, Track]) -> float:
        """A known fish has the first claim over a track that has only just begun."""
        return pair[0] + 0.3 * (pair[2].sightings < 3)

    def _has_gone(self, track: Track) -> bool:
        # Ending early at the edge keeps the next fish to enter there from taking the track over.
        if _overlap(track.box, (0, 0, *self.grid)) < 0.3 * _area(track.box):
            return True
        # Outlines still touch for a moment after the boxes have parted.
        missed = self._now - track.last_seen
        return missed > PATIENCE_HIDDEN or min(missed, self._now - track.last_hidden) > PATIENCE


def _refit(expected: tuple[float, ...], seen: tuple[int, ...], limit: int, whole: bool) -> tuple[float, float, float]:
    """Along one axis: a box's new edges, and how far it was from where it was expected."""
    (low, high), (seen_low, seen_high) = expected, seen
    size = max(high - low, seen_high - seen_low)
    if seen_low == 0 and seen_high < limit and (whole or low <= 0):  # only the free edge shows where it is
        miss = seen_high - high if whole else _shared(seen_high - high, 2.0 * math.copysign(1, seen_high - high))
        return high + miss - (size if whole else max(high - low, high + miss)), high + miss, miss
    if seen_high == limit and seen_low > 0 and (whole or high >= limit):
        miss = seen_low - low if whole else _shared(seen_low - low, 2.0 * math.copysign(1, seen_low - low))
        return low + miss, low + miss + (size if whole else max(high - low, limit - low - miss)), miss
    miss = _shared(seen_low - low, seen_high - high)
    return (seen_low, seen_high, miss) if whole else (low + miss, high + miss, miss)


def _shared(first: float, second: float) -> float:
    """The movement that both edges agree on. One edge alone moves when a fish is partly hidden, or joined."""
    return 0.0 if first * second <= 0 else first if abs(first) < abs(second) else second


def _area(box: Edges) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _overlap(a: Edges, b: Edges) -> float:
    if a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]:
        return 0.0
    return (min(a[2], b[2]) - max(a[0], b[0])) * (min(a[3], b[3]) - max(a[1], b[1]))
