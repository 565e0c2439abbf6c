"""Camera addresses: filling in their secrets, and showing them without."""

import hashlib
import os
import re
from urllib.parse import quote, unquote

from edgefish.core.errors import InputError

URL = re.compile(r"(?P<scheme>[a-zA-Z][\w+]+)://(?P<rest>.*)", re.DOTALL)
VARIABLE = re.compile(r"\$\{(\w+)\}")
# What picks one of a recorder's or a computer's cameras. Any other value may be secret.
CHANNEL = re.compile(
    r"(?<=[?&/_ ])((?:ch|chn|chid|channel|cam|camera|monitor|sensor-id|device)=(?:/dev/video)?\d{1,3}(?![^&_.\s])"
    r"|src=[\w-]{1,15}(?![^&]))",
    re.IGNORECASE,
)
SECRET_WORD = "(?:pass|pw|token|key)"


def with_secrets(source: str, camera: str) -> str:
    """Replace each ${NAME} by that environment variable, and escape what would break a URL's password."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"Camera '{camera}' needs the environment variable {match[1]}. Set it and try again.")
        is_credential = "@" in source[match.end() :] or source[: match.start()].endswith("=")
        return quote(os.environ[match[1]], safe=":") if URL.match(source) and is_credential else os.environ[match[1]]

    filled = VARIABLE.sub(value, source)
    login = re.fullmatch(r"(\w+://[^:/@]+:)(?!\d+/)(.*)(@[^@]*)", filled)  # digits and a slash are a port
    return login[1] + quote(unquote(login[2]), safe="") + login[3] if login else filled


def public(url: str) -> str:
    """Scheme, host and path. Cameras take passwords in the login, in the query, and as key=value in the path."""
    scheme, host, path = _parts(url)
    return (f"{scheme}://" if scheme else "") + host + (f"/{path}" if _is_plain(path) else "")


def short_name(url: str) -> str:
    """The same in every run, and different for each channel of a recorder."""
    path = _parts(url)[2]
    # Even a short checksum would help to guess a password.
    summed = path and not _is_plain(path) and not re.search(rf"[=:]|(?<![a-z{{]){SECRET_WORD}", path, re.IGNORECASE)
    marks = [f"#{hashlib.sha256(os.fsencode(path)).hexdigest()[:4]}"] if summed else []
    return " ".join([public(url).split("://")[-1], *marks, *CHANNEL.findall(url)])


def _parts(url: str) -> tuple[str, str, str]:
    scheme, rest = url.split("://", 1) if URL.match(url) else ("", url)
    login, _, place = rest.rpartition("@")
    if re.search(r"[/?].*=", login):  # that @ may be inside a password in the path or query
        place = ""
    host, _, path = re.split(r"[?#]", place)[0].partition("/")
    return scheme, host or "...", path


def _is_plain(path: str) -> bool:
    return bool(re.fullmatch(r"[\w./ -]+", path)) and not re.search(rf"{SECRET_WORD}|[^/]{{16}}", path, re.IGNORECASE)


def scrubbed(message: str, pipeline: list[str]) -> str:
    """GStreamer's `message` without any text that the pipeline gave a property, or any URL."""
    values = {word.partition("=")[2].strip("\"'") for word in pipeline}
    for value in sorted(filter(None, values), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", message)
    return re.sub(r"\S+://\S+", "***", message)
