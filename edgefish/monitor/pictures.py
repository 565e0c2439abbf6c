"""Evidence pictures: which are worth the disk, and their stored form."""

import heapq
import io
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size, resize, resize_labels
from edgefish.core.media import CLOCK_WAS_SET
from edgefish.core.overlay import draw_overlay
from edgefish.core.records import Evidence, Passage
from edgefish.monitor.calendar import DAY
from edgefish.monitor.history import SIZE, beginning

LONGEST_SIDE = 800
DAILY_OTHERS = 100  # beyond this many in a day, passages without a lesion keep a picture by lottery
DAILY_RESERVE = 20
RESERVE_BONUS = 21 * DAY

Stored = tuple[str, str, float]  # a passage's recording and verdict, and the size of its lesions


class _Day:
    def __init__(self, earlier: Sequence[Stored] = ()) -> None:
        self.files = {beginning(recording) for recording, _, _ in earlier}
        self.seen = Counter(verdict for _, verdict, _ in earlier)
        self.worst = sorted([0.0] * DAILY_RESERVE + [size for _, _, size in earlier])[-DAILY_RESERVE:]


class PictureRanker:
    """Decides for one live camera, or for all of a tank's files.

    At the cap old pictures go first, but each day's worst cases and a random sample last. The k-th passage of a day
    wins if its draw is below quota / k, so the lowest draws of the whole day all have pictures. The review takes the
    lowest draws, and is therefore a fair sample.
    """

    def __init__(self, last_rank: float, stored: Callable[[float], list[Stored]] = lambda midnight: []) -> None:
        self._last_rank = last_rank  # stands for the time while the clock is not set
        self._stored = stored  # the passages of a day that earlier runs ranked
        self._days: dict[float, _Day] = {}

    def rank(self, passage: Passage, recording: str | None, draw: float, size: float) -> float | None:
        """None if the picture is not worth keeping."""
        if (midnight := passage.start // DAY * DAY) not in self._days:
            self._days[midnight] = _Day(self._stored(midnight))
        # A file that is run again starts the day afresh, or its fish would compete with themselves.
        if recording and beginning(recording) in self._days[midnight].files:
            self._days[midnight] = _Day()
        day = self._days[midnight]
        day.seen[passage.verdict] += 1
        place = draw * day.seen[passage.verdict]
        if passage.verdict != "lesion" and place >= DAILY_OTHERS:
            return None
        among_worst = passage.verdict == "lesion" and heapq.heappushpop(day.worst, size) < size
        in_sample = passage.verdict != "not_assessable" and place < DAILY_RESERVE
        now = time.time()
        return (now if now >= CLOCK_WAS_SET else max(now, self._last_rank)) + RESERVE_BONUS * (among_worst or in_sample)


def files_passages(store: sqlite3.Connection, tank: str, midnight: float) -> list[Stored]:
    """Those of one day. A file that began over a day earlier is long, and there cannot be many."""
    query = f"""SELECT recording, verdict, {SIZE}
        FROM sources CROSS JOIN passages ON source = sources.id
        WHERE tank = ?1 AND recording IS NOT NULL AND abs(opened - ?2) <= ?3 AND start >= ?2 AND start < ?2 + ?3"""
    try:
        return store.execute(query, (tank, midnight, DAY)).fetchall()
    except sqlite3.OperationalError:  # the next commit deals with a failing store
        return []


def encode(pixels: np.ndarray, kind: str = "JPEG", quality: int = 88) -> bytes:
    from PIL import Image  # not before the first result

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, quality=quality, compress_level=3)
    return buffer.getvalue()


def pack(evidence: Evidence) -> tuple[str, bytes, bytes]:
    """The classes, mask and photo columns."""
    size = Size.of(evidence.rgb).reduced(LONGEST_SIDE / max(evidence.rgb.shape[:2]))
    mask, rgb = resize_labels(evidence.mask, size), resize(evidence.rgb, size)
    if evidence.neighbours is not None:
        mask = np.dstack([mask, resize_labels(np.uint8(255) * ~evidence.neighbours, size)])
    return evidence.classes.model_dump_json(), encode(mask, "PNG"), encode(rgb)


def read_picture(store: sqlite3.Connection, passage: int) -> tuple[bytes, bytes] | None:
    """JPEGs of the fish as it was seen, and with the model's outlines. Other fish are dimmed in both."""
    from PIL import Image

    row = store.execute("SELECT classes, mask, photo FROM pictures WHERE passage = ?", (passage,)).fetchone()
    if row is None:
        return None
    mask, alpha = map(np.asarray, Image.open(io.BytesIO(row[1])).convert("LA").split())
    rgb, own = np.array(Image.open(io.BytesIO(row[2]))), alpha > 0
    rgb[~own] //= 3
    outlined = draw_overlay(rgb, mask * own, ClassScheme.model_validate_json(row[0]))
    return row[2] if own.all() else encode(rgb), encode(outlined)
