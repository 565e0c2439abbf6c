"""From what the user typed to sources, checked before anything runs."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgefish.core.errors import InputError
from edgefish.core.folders import find_files
from edgefish.core.geometry import Box, same_part
from edgefish.core.media import is_photo, is_video
from edgefish.runtime.settings import Camera
from edgefish.runtime.sources import gstreamer
from edgefish.runtime.sources.addresses import CHANNEL, URL, VARIABLE, public, short_name, with_secrets
from edgefish.runtime.sources.base import Source
from edgefish.runtime.sources.files import VideoFile, leave_out_repeats
from edgefish.runtime.sources.live import NetworkCamera, Pipeline, UsbCamera
from edgefish.runtime.sources.stills import Photos

SCHEMES = ("rtsp", "rtsps", "http", "https")
LIVE_PHOTO_SECONDS = 4  # a phone saves about three beside the photo, under the same name
USB = re.compile(r"usb:(.+)|(/dev/(?:video|v4l/).*)")


def cameras_for(sources: Sequence[str], tank: str | None = None) -> list[Camera]:
    """Name each source after its file or address. Unless `tank` is given, each has a tank of its own.

    A photo's tank is its folder, so that `photos/*.jpg` gives the same as `photos`.
    """
    cameras: dict[str, Camera] = {}
    tanks: dict[Path | str, str] = {}
    camera_names, tank_names = _Names(), _Names()
    for source in sources:
        stem = _name_of(source)
        if stem in cameras and not tank and (source.startswith("gst:") or URL.match(source)):
            # Numbered by their order, they would swap histories in a later run.
            raise InputError(f"Two cameras would be called '{stem}'. Name them in a site file, or give one --tank.")
        name = camera_names.take(stem)
        loose = is_photo(Path(source)) and Path(source).is_file()
        owner = Path(source).parent.resolve() if loose else name
        if owner not in tanks:
            tanks[owner] = tank_names.take(_name_of(str(owner)) if loose else name)
        cameras[name] = Camera.model_validate({"name": name, "tank": tank or tanks[owner], "source": source})
    return list(cameras.values())


def _name_of(source: str) -> str:
    if source.startswith("gst:"):
        name = " ".join(["pipeline", *CHANNEL.findall(source)])
    elif URL.match(source) or ("@" in source and not Path(source).exists()):
        name = short_name(source)
    else:
        path = Path(source).absolute()
        name = path.resolve().name if path.is_dir() else path.stem
    return name[:190].strip() or "camera"


def open_sources(cameras: Sequence[Camera], folder: Path = Path(), out: Path | None = None) -> list[Source]:
    """Relative paths start at `folder`. Content that is given twice is read once, and what is in `out` never."""
    found = list(_without_live_photo_clips([each for camera in cameras for each in _open(camera, folder, out)]))
    repeats = leave_out_repeats(source for source in found if isinstance(source, VideoFile))
    sources, names = [source for source in found if source not in repeats], _Names()
    photos_read: dict[Box, dict[str, Path]] = {}
    for source in sources:
        if isinstance(source, Photos):
            own = source.camera.region
            part = next((region for region in photos_read if same_part(region, own)), own)
            source.share(photos_read.setdefault(part, {}))
        source.camera = source.camera.model_copy(update={"name": names.take(source.camera.name)})
    return sources


def _without_live_photo_clips(sources: list[Source]) -> Iterator[Source]:
    stills = {path.with_suffix(""): each for each in sources if isinstance(each, Photos) for path in each.paths}
    for source in sources:
        if (
            isinstance(source, VideoFile)
            and (photos := stills.get(source.path.with_suffix("")))
            and 0 < (source.frame_count or 0) <= LIVE_PHOTO_SECONDS * source.fps
        ):
            photos.problems.append(f"{source.path} is the moving part of a photo, so it was left out.")
        else:
            yield source


def located(path: str | Path, folder: Path) -> Path:
    """A path that the user wrote, which may start at `folder` or at a home folder."""
    return folder / os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises on a name such as ~clip.mp4)


def _open(camera: Camera, folder: Path, out: Path | None) -> Iterator[Source]:
    written = camera.source.get_secret_value().strip()
    if written.startswith("gst:"):
        yield _pipeline(camera, written.removeprefix("gst:"))
        return
    source = with_secrets(written, camera.name)
    if not source.strip():  # as a path, it would be the whole current folder
        raise InputError(f"The source of '{camera.name}' is empty. If it comes from a variable, set that.")
    if url := URL.match(source):
        location = public(written if URL.match(written) else source)
        if url["scheme"].lower() not in SCHEMES:
            raise InputError(f"{location} is not a camera's address. Use {', '.join(SCHEMES)} or a gst: pipeline.")
        yield NetworkCamera(camera, location, f"{url['scheme'].lower()}://{url['rest']}")
    elif usb := USB.fullmatch(source):
        device = usb[1] or usb[2]
        yield UsbCamera(camera, f"usb:/dev/video{device}" if device.isdigit() and sys.platform == "linux" else source)
    else:
        yield from _files(camera, located(source, folder), written, out)


def _pipeline(camera: Camera, description: str) -> Pipeline:
    gstreamer.require(camera)
    try:
        elements = [with_secrets(word, camera.name) for word in shlex.split(description)]
    except ValueError:
        elements = []
    if not elements or not re.fullmatch(r"\w+", elements[0]):
        raise InputError(f"Camera '{camera.name}' has no usable pipeline. Write it as for gst-launch-1.0, less a sink.")
    # It would be restarted for ever, and its fish counted each time.
    if elements[0].endswith("filesrc") or any(word.startswith("uri=file:") for word in elements):
        raise InputError(f"Camera '{camera.name}' reads a file through GStreamer. Give the file itself as the source.")
    return Pipeline(camera, elements)


def _files(camera: Camera, path: Path, written: str, out: Path | None) -> Iterator[Source]:
    if not path.exists():
        # It may be a mistyped address, or a variable that holds one.
        shown = public(written) if re.search(r"[@=]", written) else written if VARIABLE.search(written) else path
        raise InputError(f"{shown}: no such file or folder. Check the path; a camera is rtsp://... or usb:0.")
    if not path.is_dir():
        yield Photos(camera, path, [path]) if is_photo(path) else VideoFile(camera, path)
        return
    files = find_files(path)
    if out and out.resolve().is_relative_to(path.resolve()):  # or a second run would count the first one's pictures
        own = path / out.resolve().relative_to(path.resolve())
        if own == path:
            raise InputError(f"{path} is both a source and --out. Give the results a folder of their own.")
        files = [file for file in files if not file.is_relative_to(own)]
    photos, videos = list(filter(is_photo, files)), list(filter(is_video, files))
    sources: list[Source] = [Photos(camera, path, photos)] if photos else []
    left_out = []
    for video in videos:
        try:
            sources.append(VideoFile(camera.model_copy(update={"name": f"{camera.name}/{video.stem}"}), video))
        except InputError as error:  # such as the clip that is still being recorded
            left_out.append(str(error))
    if not sources:
        raise InputError(left_out[0] if left_out else f"{path} holds no photos or videos. Check the path.")
    sources[0].problems += left_out
    yield from sources


class _Names:
    """Gives each name once. Later takers get NAME-2, NAME-3 and so on."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}-{self._repeats[wanted]}"
        self._repeats[name] = 1
        return name
