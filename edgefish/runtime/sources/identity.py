"""Knowing a file again, so that its fish count once however it is copied, renamed or added to."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator

import av
import numpy as np

from edgefish.core.video import Video

BEGINNING = 1 << 20  # bytes of video: past any black leader or title that different clips could share
TRAIL_STEP = 1.02  # each checksum covers this much more than the last, so a day of video has about 600


def pixels_fingerprint(rgb: np.ndarray) -> str:
    """A photo stays the same when someone tags it."""
    return hashlib.sha256(rgb.data).hexdigest()[:32]


def coded_picture(packet: av.Packet) -> bytes:
    """What is the same in every container. Each frames the units of H.264 and H.265 its own way, and adds others."""
    assert packet.stream
    data, codec = bytes(packet), packet.stream.codec_context
    if codec.name not in ("h264", "hevc"):
        return data
    header, h264 = codec.extradata or b"", codec.name == "h264"
    place = 4 if h264 else 21  # of the size of a unit's length, in ISO 14496-15's header
    prefixed = header[:1] == b"\1" and len(header) > place
    units = _prefixed_units(data, (header[place] & 3) + 1) if prefixed else data.split(b"\0\0\1")
    slices = (unit for unit in units if unit and (1 <= unit[0] & 31 <= 5 if h264 else unit[0] < 64))
    return b"".join(unit.rstrip(b"\0") for unit in slices) or data


def _prefixed_units(data: bytes, width: int) -> Iterator[bytes]:
    end = 0
    while (start := end + width) < len(data):
        end = start + int.from_bytes(data[end:start], "big")
        yield data[start:end]


def opening(video: Video) -> str:
    """What stays the same while a recorder adds to a file, and rewrites its header."""
    digest, length = hashlib.sha256(), 0
    for packet in video.packets():
        digest.update(picture := coded_picture(packet))
        if (length := length + len(picture)) >= BEGINNING:
            return f"{digest.hexdigest()[:16]}-"
    return ""


class Trail:
    """Checksums of ever more of a video. One that has grown begins with the checksums that it had before."""

    def __init__(self) -> None:
        self.checksums = ""

    def follow(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        checksum, due = 0, 1.0
        for count, packet in enumerate(packets):
            if count >= due:  # the last packet is in none of them, since it may be half written
                self.checksums, due = f"{self.checksums}{checksum:08x}", count * TRAIL_STEP
            checksum = zlib.crc32(coded_picture(packet), checksum)
            yield packet
