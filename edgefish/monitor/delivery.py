"""Sending the outbox: in order, at least once, and with a thread per channel so that none waits for another."""

import base64
import json
import logging
import sqlite3
import string
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote, urlsplit

from edgefish.monitor.status import STALLED_SECONDS, Status
from edgefish.monitor.store import open_store

log = logging.getLogger(__name__)
POLL_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 60
LAST_TRY_SECONDS = 2


class Undelivered(Exception):
    """The message gives the cause, and no secret."""


class Channel(Protocol):
    name: str

    def send(self, message: str) -> None: ...

    def close(self) -> None: ...


class Courier:
    def __init__(self, folder: Path, channel: Channel, status: Status) -> None:
        self._channel, self._status = channel, status
        self._sent = 0
        self._sent_unstored: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, args=(open_store(folder),), name=channel.name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """What one last try does not deliver waits for the next run."""
        self._closing.set()
        self._thread.join(LAST_TRY_SECONDS)
        self._channel.close()

    def _work(self, store: sqlite3.Connection) -> None:
        pause, last = POLL_SECONDS, False
        with closing(store):
            while not last:
                last = self._closing.wait(pause)
                try:
                    self._deliver(store)
                    pause = POLL_SECONDS
                except (Undelivered, sqlite3.OperationalError) as error:
                    if pause == POLL_SECONDS:
                        log.warning("An alert was not sent by %s (%s). It will be retried.", self._channel.name, error)
                    pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def _deliver(self, store: sqlite3.Connection) -> None:
        name = self._channel.name
        if (unstored := self._status.unstored_alert) and unstored != self._sent_unstored:
            self._channel.send(unstored)
            self._sent_unstored = unstored
        query = "SELECT id, message FROM outbox JOIN alerts ON id = alert WHERE channel = ? ORDER BY id"
        rows = [(alert, message, json.loads(message)["tank"]) for alert, message in store.execute(query, (name,))]
        others = {tank for *_, tank in rows if tank not in self._status.live_tanks and _is_watched(store, tank)}
        waiting = [(alert, message) for alert, message, tank in rows if tank not in others]
        self._status.unsent[name] = len(waiting)
        for alert, message in waiting:
            if alert != self._sent:  # a full disk may have kept one that was sent from being struck off
                self._channel.send(message)
                self._sent = alert
            store.execute("DELETE FROM outbox WHERE channel = ? AND alert = ?", (name, alert))
            self._status.unsent[name] -= 1


def _is_watched(store: sqlite3.Connection, tank: str) -> bool:
    """By a run that shares the folder, which sends its own alerts, perhaps to other people."""
    query = """SELECT 1 FROM sources WHERE tank = ? AND recording IS NULL AND closed IS NULL
        AND (SELECT stop FROM coverage WHERE source = sources.id ORDER BY number DESC LIMIT 1) > ?"""
    return store.execute(query, (tank, time.time() - STALLED_SECONDS)).fetchone() is not None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with an empty GET, and the alert would seem delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


class Webhook:
    name = "webhook"

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, _, address = parts.netloc.rpartition("@")
        path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
        self._url = parts._replace(netloc=address, path=path, query=query).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "edgefish"}
        if login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"

    def send(self, message: str) -> None:
        request = urllib.request.Request(self._url, message.encode(), self._headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=10).close()
        except urllib.error.HTTPError as error:
            error.close()
            raise Undelivered(f"HTTP status {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise Undelivered(getattr(cause, "strerror", None) or type(cause).__name__) from None

    def close(self) -> None:
        pass
