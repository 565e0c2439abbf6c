"""How far decoding has fallen behind a camera, whose video meanwhile waits in the network's buffers."""

import math
import time
from collections.abc import Iterable, Iterator

import av

MOST_BACKLOG = 1.0  # seconds of video waiting to be decoded
CHANCE, LEAST_GAIN = 1.0, 0.25  # seconds: in which a backlog may shrink by itself, and by how much it must


class Backlog:
    def __init__(self) -> None:
        self.seconds = 0.0
        self.dropped = 0
        self.span = 0.0  # seconds of video that have come
        self._least_delay = self._first = math.inf
        self._skipping = self._caught_up = False
        self._behind: tuple[float, float] | None = None  # since when, and how far it was then
        self._busy = 0.0  # seconds since then that went to the pictures, and not to waiting for them

    def keep_up(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """The packets, less those that must go unread to catch up: decoding can only resume at a key frame."""
        for packet in packets:
            if packet.dts is not None:
                self._measure(time.perf_counter(), float(packet.dts * packet.time_base))
            if packet.is_keyframe and self._caught_up:  # perhaps earlier: on a slow link, key frames are always late
                self._skipping = False
            if self._skipping:
                self.dropped += 1
            else:
                handed_on = time.perf_counter()
                yield packet
                self._busy += time.perf_counter() - handed_on

    def _measure(self, now: float, timestamp: float) -> None:
        """After a hiccup of the network the decoder soon catches up, so only a backlog that lasts is skipped."""
        delay, self._first = now - timestamp, min(self._first, timestamp)
        self.span = timestamp - self._first
        self._least_delay = min(delay, self._least_delay + 1e-4)  # the allowance is for clocks that drift apart
        self.seconds = delay - self._least_delay
        if self.seconds <= MOST_BACKLOG:
            self._behind, self._caught_up = None, True
            return
        if self._behind:
            lasted, gain = now - self._behind[0], self._behind[1] - self.seconds
            if lasted <= CHANCE:
                return
            if gain < LEAST_GAIN and self._busy > lasted / 2:
                self._skipping, self._caught_up = True, False
            elif gain < LEAST_GAIN:  # nothing waits here: the link is slow, or the camera's clock has slipped
                self._least_delay, self.seconds, self._caught_up = delay, 0.0, True
        self._behind, self._busy = (now, self.seconds), 0.0
