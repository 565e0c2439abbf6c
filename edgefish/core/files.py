"""Writing files so that a crash loses nothing, hashing them, and reading text and validated TOML."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import tomli
from pydantic import BaseModel, ValidationError

from edgefish.core.errors import InputError

Settings = TypeVar("Settings", bound=BaseModel)
SAMPLE = 1 << 17  # bytes


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds.

    `durable` also survives a power cut, at the cost of a disk flush.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")  # writers pick their format by suffix
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        try:
            scratch.replace(path)
        except PermissionError as error:  # it names the scratch file
            raise PermissionError(error.errno, "It is open in another program, or protected", str(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    with atomic_path(path, durable=durable) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sha256_of(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def fingerprint(path: Path) -> str:
    """Of a file's size, start, middle and end: quick for any size, and the same after copying or renaming."""
    try:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for offset in (0, size // 2, max(0, size - SAMPLE)):
                file.seek(offset)
                digest.update(file.read(SAMPLE))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    return digest.hexdigest()[:32]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def chosen_settings(recipe: Path | None, options: dict[str, Any]) -> dict[str, Any]:
    """What the user asked for. Options that are None were not given."""
    return (read_toml(recipe) if recipe else {}) | {key: value for key, value in options.items() if value is not None}


def validated(kind: type[Settings], values: object, source: object) -> Settings:
    """Check `values` against `kind`. The error names `source` and each bad key, but no value: it may be a secret."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, item['loc'])) or 'settings'}: {_in_plain_words(item)}" for item in error.errors()
        )
        raise InputError(f"{source}: {'; '.join(problems)}") from None


def _in_plain_words(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "extra_forbidden":
        return "unknown key, check its spelling" + " and the [section] above it" * (len(problem["loc"]) > 1)
    if problem["type"] == "tuple_type":
        return "should be a list" + ", so give its section [[double brackets]]" * isinstance(problem["input"], dict)
    return problem["msg"].removeprefix("Value error, ")


def check_format(document: object, supported: int, source: object) -> None:
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > supported:
        raise InputError(f"{source} has format {version}, and this edgefish reads up to {supported}. Upgrade edgefish.")
