"""How a camera spends its time, as stretches of one state that leave no moment out."""

from collections.abc import Callable

from edgefish.core.records import CameraState, Coverage

STRETCH = 2.0  # seconds


class CoverageLog:
    """Lengths come from positions, so a clock that is stepped moves a stretch but never stretches it."""

    def __init__(self, camera: str, emit: Callable[[Coverage], None]) -> None:
        self._camera, self._emit = camera, emit
        self.state: CameraState | None = None  # None until the camera first answers, or fails to
        self.detail: str | None = None
        self.position = self._start = self._time = 0.0
        self._frames = self._dropped = 0

    def enter(self, state: CameraState, detail: str | None = None) -> None:
        """The time since the last `advance` belongs to this state."""
        if (state, detail) != (self.state, self.detail):
            self.flush()
            self.state, self.detail = state, detail

    def advance(self, time: float, position: float, frames: int = 0, dropped: int = 0) -> None:
        self._time, self.position = time, max(position, self.position)
        self._frames += frames
        self._dropped += dropped
        if self.position - self._start >= STRETCH:
            self.flush()

    def flush(self) -> None:
        length = self.position - self._start
        if self.state and (length or self._frames):
            start = self._time - length
            self._emit(Coverage(self._camera, start, self._time, self.state, self._frames, self._dropped, self.detail))
        self._start, self._frames, self._dropped = self.position, 0, 0
