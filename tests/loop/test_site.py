"""The site file."""

import re
from pathlib import Path

import pytest

from edgefish.cli.site import read_site
from edgefish.core.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "runtime" / "site.example.toml"
CAMERA = '[[cameras]]\nname = "north"\ntank = 1\nsource = "rtsp://admin:hush@cam.example/live"\n'


def test_the_example_is_valid_with_and_without_its_comments(tmp_path):
    site = read_site(EXAMPLE)
    assert site.model == EXAMPLE.parent / "fish.edgefish" and [c.name for c in site.cameras] == ["north", "south"]
    everything = re.sub(r"^# (\[|\w+ = )", r"\1", EXAMPLE.read_text(), flags=re.MULTILINE)
    (tmp_path / "site.toml").write_text(everything, encoding="utf-8-sig", newline="\r\n")
    full = read_site(tmp_path / "site.toml")
    assert len(full.cameras) == 4 and full.alerts.mqtt
    assert full.thresholds.model_copy(update={"lesion": None, "min_lesion_share": None}) == site.thresholds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAMERA + "fsp = 5", r"cameras\.0\.fsp: unknown key"),
        (CAMERA + "region = [0, 0, 1920, 1080]", "shares of the picture"),
        (CAMERA + 'time_zone = "UTC"', r"the \[section\] above it"),
        (CAMERA.replace("[[cameras]]", "[cameras]"), "double brackets"),
        (CAMERA + "[alerts]\nwindow_hours = 0.5", r"alerts: window_hours must be longer than sustain_minutes \(30\)"),
        (CAMERA + '[serve]\ntoken = "hush"', "16 characters"),
        (CAMERA + "fps = 0", "fps"),
        (CAMERA * 2, "two cameras are named 'north'"),
        (CAMERA + "[thresholds]\nlesion = 50", r"thresholds\.lesion"),
        (CAMERA + "[stock]\n2 = 100", "no camera watches"),
        ('time_zone = "Oslo"\n' + CAMERA, "time_zone"),
        ("version = 2\n" + CAMERA, "version"),
        (CAMERA.replace('live"', "live"), "not valid TOML"),
    ],
)
def test_mistakes_are_refused_by_key_without_the_password(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=rf"site\.toml.*{message}") as refusal:
        read_site(tmp_path / "site.toml")
    assert "hush" not in str(refusal.value)
