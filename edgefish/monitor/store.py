"""Opening the SQLite store of an output folder, to write it or to read a snapshot."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from edgefish.core.errors import EdgefishError, InputError
from edgefish.core.files import atomic_path
from edgefish.core.outputs import STORE_NAME

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"EFSH", "big")

Statement = tuple[str, tuple[Any, ...]]


def open_store(folder: Path) -> sqlite3.Connection:
    """A connection that may write. The store is created if need be."""
    path = folder / STORE_NAME
    make_folder(folder)
    with explained(path):
        store = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
        try:
            _is_new(store, path)  # a file that is refused stays untouched
            store.execute("PRAGMA journal_mode = WAL")
            store.execute("PRAGMA synchronous = FULL")  # devices lose power
            store.execute("PRAGMA journal_size_limit = 16000000")  # shrink the log after a long read has grown it
            store.execute("PRAGMA foreign_keys = ON")
            with transaction(store):
                if _is_new(store, path):
                    for statement in _schema():
                        store.execute(statement)
                    store.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    store.execute(f"PRAGMA user_version = {FORMAT}")
        except BaseException:
            store.close()
            raise
    return store


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose a folder that you can write to.") from None


def saved_settings(store: sqlite3.Connection) -> dict[str, Any]:
    return {key: json.loads(value) for key, value in store.execute("SELECT key, value FROM settings")}


@contextmanager
def transaction(store: sqlite3.Connection) -> Iterator[None]:
    store.execute("BEGIN IMMEDIATE")  # a read that turns into a write would ignore the busy timeout
    with store:
        yield


@contextmanager
def snapshot(folder: Path) -> Iterator[sqlite3.Connection]:
    """A read-only view of the store as it is now, whatever a running loop adds meanwhile."""
    path = folder if folder.is_file() else folder / STORE_NAME
    if not path.is_file():
        raise InputError(f"{folder} holds no {STORE_NAME}. Give the --out folder of `edgefish run`.")
    # Reading through a log needs files beside the store, which a read-only folder cannot take.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    uri = f"file:{_quoted(path)}?{'immutable=1' if frozen else 'mode=ro'}"
    with explained(path), closing(sqlite3.connect(uri, uri=True, timeout=10, isolation_level=None)) as store:
        store.execute("BEGIN")
        if _is_new(store, path):
            raise InputError(f"{path} is empty. Give the --out folder of `edgefish run`.")
        yield store


def copy_store(folder: Path, out: Path, overwrite: bool) -> None:
    """Copying the file itself would miss what is still in the log, or catch it half written."""
    with snapshot(folder) as store:
        if Path(f"{out}-wal").exists():
            raise InputError(f"{out} is a store that a run or a review has opened. Choose another --out.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Name a new file with --out, or add --overwrite.")
        try:
            with atomic_path(out) as scratch, explained(out), closing(sqlite3.connect(scratch)) as copy:
                store.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
        except OSError as error:
            raise InputError(f"{out}: {error.strerror}. Name another file with --out.") from None


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise EdgefishError(f"{path}: {error}. Check the disk's free space and the folder's permissions.") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # its subclasses are bugs, not damage
            raise
        raise InputError(
            f"{path} is damaged or is not a store ({error}). Use another folder, or copy it again:"
            " `edgefish snapshot` copies a live store safely."
        ) from None


def _is_new(store: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = store.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise InputError(f"{path} is another program's database. Use another folder.")
    if version > FORMAT:
        raise InputError(
            f"{path} has store format {version}, and this edgefish reads up to {FORMAT}. Upgrade edgefish."
        )
    return not tables


def _schema() -> Iterator[str]:
    """Its statements one by one, because executescript would end the transaction."""
    statement = ""
    for line in files("edgefish.monitor").joinpath("schema.sql").read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _quoted(path: Path) -> str:
    """Unlike Path.as_uri, this keeps a Windows share's host in the path, where SQLite accepts it."""
    text = path.resolve().as_posix()
    return "//" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")
