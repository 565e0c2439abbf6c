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
        self._skipping = False
        self._behind: tuple[float, float] | None = None  # since when, and how far it was then

    def keep_up(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """The packets, less those that must go unread to catch up: decoding can only resume at a key frame."""
        for packet in packets:
            if packet.dts is not None:
                self._measure(time.perf_counter(), float(packet.dts * packet.time_base))
            if packet.is_keyframe and self.seconds <= MOST_BACKLOG:
                self._skipping = False
            if self._skipping:
                self.dropped += 1
            else:
                yield packet

    def _measure(self, now: float, timestamp: float) -> None:
        """After a hiccup of the network the decoder soon catches up, so only a backlog that lasts is skipped."""
        delay, self._first = now - timestamp, min(self._first, timestamp)
        self.span = timestamp - self._first
        self._least_delay = min(delay, self._least_delay + 1e-4)  # the allowance is for clocks that drift apart
        self.seconds = delay - self._least_delay
        if self.seconds <= MOST_BACKLOG:
            self._behind = None
        elif not self._behind:
            self._behind = now, self.seconds
        elif now - self._behind[0] > CHANCE:
            if self.seconds > self._behind[1] - LEAST_GAIN:
                if self._skipping:  # with no decoding there is still no gain, so the camera's clock has slipped
                    self._least_delay = delay
                self._skipping = True
            self._behind = now, self.seconds
