"""What this computer has for running models and reading cameras."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from edgefish.core.machine import cpu_name, nvidia_gpu
from edgefish.core.version import __version__
from edgefish.runtime.backends.choice import BACKENDS, obstacle

Finding = tuple[str, bool, str]  # the part, whether it is usable, and what it is or how to get it


def describe_machine() -> dict[str, str]:
    return {
        "edgefish": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "cpu": f"{cpu_name()}, {os.cpu_count()} threads",
        "gpu": nvidia_gpu() or "no NVIDIA GPU found",
    }


def findings() -> Iterator[Finding]:
    obstacles = {backend: obstacle(backend) for backend in BACKENDS}
    default = next((backend for backend, reason in obstacles.items() if not reason), None)
    for backend, reason in obstacles.items():
        yield backend, not reason, reason or ("The default backend." if backend == default else f"--backend {backend}")
    if sys.platform == "linux":
        devices = sorted(Path("/dev").glob("video[0-9]*"))
        readable = [f"usb:{path.name[5:]}" for path in devices if os.access(path, os.R_OK | os.W_OK)]
        missing = "Add this user to the 'video' group." if devices else "None is plugged in."
        yield "usb cameras", bool(readable), ", ".join(readable) or missing
    launcher = shutil.which("gst-launch-1.0")
    yield (
        "gstreamer",
        bool(launcher),
        launcher or "For a Jetson's CSI cameras and hardware decoding: apt install gstreamer1.0-tools",
    )
