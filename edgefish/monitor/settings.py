"""The site file's keys for the store, the live view and alerts."""

import os
import socket
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from edgefish.core.records import CameraState

Share = Annotated[float, Field(gt=0, lt=1)]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a known time zone; use a name such as Europe/Oslo") from None
    return name


def _long_enough(token: SecretStr) -> SecretStr:
    if len(token) < 16:
        raise ValueError("needs 16 characters or more")
    return token


def _from_environment(variable: str) -> Any:
    return Field(default_factory=lambda: os.environ.get(variable) or None, validate_default=True)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Retention(_Section):
    frames_per_camera: int = Field(default=500_000, ge=0)  # per-frame rows of a live camera; those of files all stay
    history_days: PositiveInt | None = None  # passages and coverage stay for ever unless this is set
    pictures_mb: float = Field(default=2000, ge=0)
    doubtful_views: int = Field(default=300, ge=0)
    min_free_mb: float = Field(default=200, ge=0)  # below this, the remaining space is left to the records


class Serve(_Section):
    enabled: bool = False
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8765, ge=0, le=65535)
    token: Annotated[SecretStr, AfterValidator(_long_enough)] | None = _from_environment("EDGEFISH_TOKEN")


class Mqtt(_Section):
    host: str = Field(min_length=1)
    port: int | None = Field(default=None, ge=1, le=65535)  # 1883, or 8883 with TLS
    topic: str = Field(default="edgefish", pattern=r"^[^#+]+$")
    username: str | None = None
    password: SecretStr | None = _from_environment("EDGEFISH_MQTT_PASSWORD")
    tls: bool = False
    ca_file: str | None = None
    protocol: Literal["5", "3.1.1"] = "5"  # the older one acknowledges a message that it forbids


class Alerts(_Section):
    prevalence: Share = 0.05
    min_passages: PositiveInt = 100
    window_hours: float = Field(default=6, gt=0)
    sustain_minutes: float = Field(default=30, ge=0)
    cooldown_hours: float = Field(default=24, gt=0)
    camera_down_seconds: float = Field(default=120, ge=0)
    camera_down_states: tuple[CameraState, ...] = ("offline", "frozen", "blurred", "fault")  # not nights
    webhook: SecretStr | None = _from_environment("EDGEFISH_WEBHOOK")  # such URLs usually hold a key
    mqtt: Mqtt | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> "Alerts":
        if self.window_hours * 60 <= self.sustain_minutes:
            raise ValueError(f"window_hours must be longer than sustain_minutes ({self.sustain_minutes:g})")
        return self

    @field_validator("webhook")
    @classmethod
    def _is_web_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        with suppress(ValueError):  # its messages quote the password
            parts = urlsplit(url.get_secret_value())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
        raise ValueError("must start with http:// or https:// and name a host; percent-encode / ? # [ ] in a password")


class ReportSettings(_Section):
    """Kept in the store, so that a report needs only the folder."""

    device: str = Field(default_factory=socket.gethostname, min_length=1)
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None  # None is the system's
    area_bands: tuple[Share, ...] = Field(default=(0.01, 0.05, 0.15), min_length=1, max_length=7)  # shares of the body
    stock: dict[str, PositiveInt] = {}  # fish in each tank

    @field_validator("area_bands")
    @classmethod
    def _rising(cls, bands: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(bands)))

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.time_zone) if self.time_zone else None


class MonitorSettings(ReportSettings):
    retention: Retention = Field(default_factory=Retention)
    serve: Serve = Field(default_factory=Serve)
    alerts: Alerts = Field(default_factory=Alerts)
