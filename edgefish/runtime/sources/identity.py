"""Knowing a file again, so that its fish count once however it is copied, renamed or added to."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import av

from edgefish.core.video import Video

SAMPLE = 1 << 17  # bytes
BEGINNING = 1 << 20  # bytes of video: past any black leader or title that different clips could share
TRAIL_STEP = 1.02  # each checksum covers this much more than the last, so a day of video has about 600


def fingerprint(path: Path) -> str:
    """Of a file's size, start, middle and end: quick for any size, and the same after copying or renaming."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in (0, size // 2, max(0, size - SAMPLE)):
            file.seek(offset)
            digest.update(file.read(SAMPLE))
    return digest.hexdigest()[:32]


def opening(video: Video) -> str:
    """What stays the same while a recorder adds to a file, and rewrites its header."""
    digest, length = hashlib.sha256(), 0
    for packet in video.packets():
        digest.update(bytes(packet))
        if (length := length + packet.size) >= BEGINNING:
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
            checksum = zlib.crc32(packet, checksum)
            yield packet
