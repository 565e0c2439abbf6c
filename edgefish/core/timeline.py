"""A video's timestamps as seconds from its start, which only go forward."""


class Timeline:
    def __init__(self, step: float) -> None:
        self.step = step  # the usual time between frames
        self.position = 0.0
        self.frames = self.gaps = 0
        self._origin = 0.0  # the timestamp of position 0
        self._stamped: tuple[int, float] | None = None  # the last frame that had a timestamp, and that

    def leaps_to(self, timestamp: float | None) -> bool:
        """Forwards or back."""
        if timestamp is None or not self._stamped:
            return False
        return self._is_new(timestamp) and abs(timestamp - self._origin - self.position) > max(1.0, 5 * self.step)

    def advance(self, timestamp: float | None, is_key: bool = False) -> bool:
        """Move on to a frame, and say whether frames are missing before it. One with no timestamp follows on."""
        expected, leaps = self.position + self.step * bool(self.frames), self.leaps_to(timestamp)
        self.frames += 1
        if timestamp is None or not self._is_new(timestamp):
            self.position = expected
            return False
        gap = leaps and timestamp - self._origin > self.position
        # Joined files start their timestamps again.
        if not self._stamped or (leaps and not gap) or (is_key and timestamp < self._stamped[1]):
            self._origin, self.position = timestamp - expected, expected
        else:
            late = timestamp - self._origin <= self.position  # out of order: creep on until they catch up
            self.position = self.position + self.step / 4 if late else timestamp - self._origin
            step = (timestamp - self._stamped[1]) / (self.frames - self._stamped[0])
            self.step *= 0.9 + 0.1 * min(max(step / self.step, -4), 10)
        self._stamped = self.frames, timestamp
        self.gaps += gap
        return gap

    def _is_new(self, timestamp: float) -> bool:
        """Some streams give every frame the same."""
        return not self._stamped or timestamp != self._stamped[1]
