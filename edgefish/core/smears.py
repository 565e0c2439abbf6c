"""Which frames show what was lost from a video. Their smears could pass for fish, or for lesions."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import av
from av.video.frame import PictureType

LONGEST_SMEAR = 400  # frames: more than between a camera's key frames, but some streams have only their first
NO_PICTURE = 200  # bytes: a smaller packet holds only settings or captions, or a picture in which nothing moved


class Smears:
    """Each frame is built from earlier ones, so damage lasts until the next key frame."""

    def __init__(self, threads: int) -> None:
        self._frames_left = self._refreshes_left = 0
        self._sizes: deque[int] = deque(maxlen=threads)  # of the packets that the decoder is working on
        self._incomplete: deque[int | None] = deque(maxlen=32)  # timestamps of packets that may still be in the decoder
        self._keys: deque[int] = deque(maxlen=32)  # likewise

    def watch(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Note what the container lost, since the H.265 decoder marks no frame as damaged.

        FFmpeg's parser moves the mark to the packet before. If a key frame follows, as where files were joined,
        nothing is built on the loss.
        """
        ahead, rest = deque[av.Packet](), iter(packets)
        while (packet := ahead.popleft() if ahead else next(rest, None)) is not None:
            if packet.is_corrupt:
                ahead.extend(islice(rest, 2 - len(ahead)))
                if len(ahead) == 2 and not ahead[1].is_keyframe and ahead[0].pts is not None:
                    self._incomplete.append(ahead[0].pts)
            if packet.is_keyframe and packet.pts is not None:
                self._keys.append(packet.pts)
            self._sizes.append(packet.size)
            yield packet

    def decoding_failed(self) -> None:
        if min(self._sizes, default=0) >= NO_PICTURE:
            self._begin()

    def spoil(self, raw: av.VideoFrame) -> bool:
        """Give it every frame, in order."""
        self._refreshes_left -= raw.pts in self._keys
        self._frames_left = 0 if raw.key_frame or self._refreshes_left <= 0 else max(0, self._frames_left - 1)
        if incomplete := raw.pts in self._incomplete:
            self._incomplete.remove(raw.pts)  # a later part of a joined file may have the same timestamp
        broken = incomplete or raw.is_corrupt
        if broken and raw.pict_type != PictureType.B:  # no later stretch is built from a B-frame
            self._begin()
        return broken or self._frames_left > 0

    def _begin(self) -> None:
        """With intra refresh, the picture is renewed strip by strip from one key packet to the next."""
        self._frames_left, self._refreshes_left = LONGEST_SMEAR, 2
