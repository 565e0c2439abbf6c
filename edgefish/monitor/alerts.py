"""When to raise an alert. What has been raised, and what is still to be sent, is in the store."""

import json
import logging
import math
import sqlite3
import uuid
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from edgefish.core.media import CLOCK_WAS_SET
from edgefish.core.model_file import STARTER_CAUTION, uses_starter
from edgefish.core.records import Coverage, Record, SourceOpened
from edgefish.monitor.prevalence import prevalence, wilson
from edgefish.monitor.settings import MonitorSettings
from edgefish.monitor.status import Status
from edgefish.monitor.store import transaction
from edgefish.monitor.tables import iso_time

log = logging.getLogger(__name__)
FORMAT = 1
CLEAR_BELOW = 0.8  # of the threshold, so that a share that hovers there does not flap
LONGER_HOURS = 24, 168  # where one window holds too few fish for an all-clear
QUIET_SECONDS = 1800  # between the alerts of a camera or a store that keeps coming and going
SEEN_SECONDS = 600  # since the last fish, for an all-clear: at night the window shrinks until chance would give one


class AlertRules:
    """Only live cameras raise alerts: analysing last year's footage must not call the vet out."""

    def __init__(
        self, store: sqlite3.Connection, settings: MonitorSettings, status: Status, channels: Sequence[str]
    ) -> None:
        self._store, self._settings, self._rules = store, settings, settings.alerts
        self._status, self._channels = status, channels
        self._live: dict[str, SourceOpened] = {}
        self._down_seconds: dict[str, float] = {}
        self._checked_at, self._check_seconds = -math.inf, 0.0
        self._store_failed_at, self._store_is_down = -math.inf, False

    def observe(self, records: Iterable[Record]) -> None:
        """Call it once the records are committed. Their own times are the clock."""
        now = None
        for record in records:
            if isinstance(record, SourceOpened) and record.recording is None:
                self._live[record.camera] = record
                if not record.per_fish:
                    log.warning("%s raises no prevalence alerts, since its model has no body class.", record.camera)
            elif isinstance(record, Coverage) and record.camera in self._live:
                self._check_camera(record)
                now = record.end
        if now is None:
            return
        self._check_store(now)
        if abs(now - self._checked_at) >= self._check_seconds:
            tanks = dict.fromkeys(source.tank for source in self._live.values() if source.per_fish)
            passages = sum(self._check_tank(tank, now) for tank in tanks)
            self._checked_at, self._check_seconds = now, max(2, passages / 500)  # a fixed, small share of a core

    def _check_store(self, now: float) -> None:
        problem, about = self._status.store_problem, {"tank": None}
        if problem and not self._store_is_down and abs(now - self._store_failed_at) >= QUIET_SECONDS:
            text = f"The store cannot be written: {problem}. Until it can, no other alert is raised. Check the disk."
            self._status.unstored_alert = self._message(now, "store_down", text, about)
            self._store_failed_at, self._store_is_down = now, True
        elif self._store_is_down and not problem:
            self._store_is_down = not self._post("store", False, now, "store_up", "The store is written again.", about)

    def _check_camera(self, stretch: Coverage) -> None:
        camera, tank = stretch.camera, self._live[stretch.camera].tank
        subject, about = f"camera:{tank}/{camera}", {"tank": tank, "camera": camera, "state": stretch.state}
        # Other time works it off: a glimpse now and then hides no dying camera, and rare dropouts never add up.
        limit, is_down = self._rules.camera_down_seconds, stretch.state in self._rules.camera_down_states
        change = max(0, stretch.end - stretch.start) * (1 if is_down else -1)
        if camera not in self._down_seconds:  # a restart works nothing off
            self._down_seconds[camera] = limit * self._stands(subject)
        self._down_seconds[camera] = down = min(max(self._down_seconds[camera] + change, 0), limit)
        if is_down and down == limit:
            cause = (stretch.detail or stretch.state).rstrip(".")
            text = f"Camera {camera} ({tank}) is down: {cause}. Its fish are not seen."
            self._raise(subject, stretch.end, QUIET_SECONDS, "camera_down", text, about)
        elif stretch.state == "ok" and down == 0:
            self._clear(subject, stretch.end, "camera_up", f"Camera {camera} ({tank}) is back.", about)

    def _check_tank(self, tank: str, now: float) -> int:
        rules = self._rules
        rows = self._passages(tank, now, rules.window_hours)
        flags, models = np.array([row[1] for row in rows], bool), {row[2:] for row in rows}
        synthetic = any(made_up for _, made_up in models)
        estimate = prevalence(flags, self._settings.stock.get(tank))
        if estimate is None or len(rows) < rules.min_passages:  # too few fish seen is no all-clear either
            return len(rows)
        about = {"tank": tank, "prevalence": estimate.share, "low": estimate.low, "high": estimate.high}
        about |= {"passages": len(rows), "threshold": rules.prevalence, "synthetic_model": synthetic}
        text = (
            f"{tank}: {estimate.share:.1%} of {len(rows):,} passages in the last {rules.window_hours:g} h had lesions"
            f" (95% interval {estimate.low:.1%} to {estimate.high:.1%})."
        ) + " The model is synthetic." * synthetic
        text += f" {STARTER_CAUTION}" * any(uses_starter(name) for name, _ in models)
        # One sick fish that lingers fills a part of the window, not all three.
        throughout = all(part.mean() >= rules.prevalence for part in np.array_split(flags, min(3, len(flags))))
        if throughout and rows[-1][0] - rows[0][0] >= rules.sustain_minutes * 60:
            self._raise(f"tank:{tank}", now, rules.cooldown_hours * 3600, "prevalence_high", text, about)
        elif now - rows[-1][0] <= SEEN_SECONDS and self._has_recovered(tank, now, flags):
            self._clear(f"tank:{tank}", now, "prevalence_normal", f"Back below the threshold. {text}", about)
        return len(rows)

    def _has_recovered(self, tank: str, now: float, flags: np.ndarray) -> bool:
        """Beyond chance among the passages, since the interval that allows for an unknown stock is never so narrow."""
        threshold = self._rules.prevalence
        if flags.mean() >= threshold * CLEAR_BELOW or not self._stands(f"tank:{tank}"):
            return False
        # The healthy days before an outbreak say nothing of its end.
        since_alert = (now - self._raised_at(f"tank:{tank}")) / 3600
        lengths = sorted({min(hours, since_alert) for hours in LONGER_HOURS})
        longer = (self._passages(tank, now, hours) for hours in lengths if hours > self._rules.window_hours)
        spans = chain([flags], (np.array([row[1] for row in rows]) for rows in longer))
        return any(wilson(span.mean(), len(span)).high < threshold for span in spans)

    def _passages(self, tank: str, now: float, hours: float) -> list[Any]:
        # A clock that is not set tells the same times after every boot, so only each camera's latest run counts.
        return self._store.execute(
            """SELECT start, verdict = 'lesion', model, synthetic
            FROM sources AS own CROSS JOIN passages ON source = own.id
            WHERE tank = ?1 AND recording IS NULL AND per_fish AND start BETWEEN ?2 AND ?3
            AND (?3 >= ?4 OR added = (SELECT max(added) FROM sources WHERE tank = ?1 AND camera = own.camera))
            AND verdict IN ('lesion', 'healthy') ORDER BY start""",
            (tank, now - hours * 3600, now, CLOCK_WAS_SET),
        ).fetchall()

    def _raise(self, subject: str, now: float, quiet: float, kind: str, text: str, about: dict[str, Any]) -> None:
        """While it stands it repeats after each cooldown; after an all-clear it keeps `quiet` for a time."""
        cooldown = self._rules.cooldown_hours * 3600
        if abs(now - self._raised_at(subject)) >= (cooldown if self._stands(subject) else min(quiet, cooldown)):
            self._post(subject, True, now, kind, text, about)

    def _clear(self, subject: str, now: float, kind: str, text: str, about: dict[str, Any]) -> None:
        if self._stands(subject):
            self._post(subject, False, now, kind, text, about)

    def _raised_at(self, subject: str) -> float:
        query = "SELECT time FROM alerts WHERE subject = ? AND raised ORDER BY id DESC LIMIT 1"
        return (self._store.execute(query, (subject,)).fetchone() or [-math.inf])[0]

    def _stands(self, subject: str) -> bool:
        query = "SELECT raised FROM alerts WHERE subject = ? ORDER BY id DESC LIMIT 1"
        return self._store.execute(query, (subject,)).fetchone() == (1,)

    def _message(self, now: float, kind: str, text: str, about: dict[str, Any]) -> str:
        message = {"format": FORMAT, "id": str(uuid.uuid4()), "kind": kind, "time": iso_time(now, self._settings.zone)}
        return json.dumps(message | {"device": self._settings.device, "text": text, **about})

    def _post(self, subject: str, raised: bool, now: float, kind: str, text: str, about: dict[str, Any]) -> bool:
        """Whether it was stored. If not, the next check tries again."""
        try:
            with transaction(self._store):
                alert = self._store.execute(
                    "INSERT INTO alerts (subject, raised, time, message) VALUES (?, ?, ?, ?)",
                    (subject, raised, now, self._message(now, kind, text, about)),
                ).lastrowid
                waiting = [(channel, alert) for channel in self._channels]
                self._store.executemany("INSERT INTO outbox (channel, alert) VALUES (?, ?)", waiting)
        except sqlite3.OperationalError:
            return False
        return True
