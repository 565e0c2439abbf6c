"""Writing H.264 video."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from edgefish.core.frames import BT601
from edgefish.core.geometry import Size, resize

TICKS_PER_SECOND = 3000  # MP4 holds a pause of up to 2^31 ticks, here eight days


class VideoWriter:
    """Takes its size from the first picture, and keeps each picture's own time."""

    def __init__(self, path: Path, fps: int = 25) -> None:
        options = {"video_track_timescale": str(TICKS_PER_SECOND)} if path.suffix == ".mp4" else {}
        self._container = av.open(f"file:{path}", "w", options=options)  # or a name with a colon is read as a protocol
        self._stream = self._container.add_stream("libx264", fps, {"preset": "ultrafast", "crf": "23", "g": "30"})
        self._encoder = self._stream.codec_context
        self._encoder.time_base = Fraction(1, TICKS_PER_SECOND)
        self._encoder.colorspace = BT601  # which OpenCV converts to
        self._encoder.thread_count = 1
        self._tick = -1

    def write(self, rgb: np.ndarray, position: float) -> None:
        if self._tick < 0:
            self._encoder.width, self._encoder.height = Size.of(rgb).rounded(2)
        planes = cv2.cvtColor(resize(rgb, Size(self._encoder.width, self._encoder.height)), cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), "yuv420p")
        frame.pts = self._tick = max(self._tick + 1, round(position * TICKS_PER_SECOND))
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._tick >= 0:
            self._container.mux(self._stream.encode(None))
        self._container.close()

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
