"""When to raise an alert. What has been raised, and what is still to be sent, is in the store."""

import json
import logging
import math
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from edgefish.core.media import CLOCK_WAS_SET
from edgefish.core.model_file import STARTER_CAUTION, uses_starter
from edgefish.core.records import Coverage, Record, SourceOpened
from edgefish.monitor.prevalence import prevalence
from edgefish.monitor.settings import MonitorSettings
from edgefish.monitor.store import transaction
from edgefish.monitor.tables import iso_time

log = logging.getLogger(__name__)
FORMAT = 1
CLEAR_BELOW = 0.8  # of the threshold, so that a share that hovers there does not flap
CAMERA_QUIET_SECONDS = 1800  # between the alerts of a camera that keeps coming and going


class AlertRules:
    """Only live cameras raise alerts: analysing last year's footage must not call the vet out."""

    def __init__(self, store: sqlite3.Connection, settings: MonitorSettings, channels: Sequence[str]) -> None:
        self._store, self._settings, self._rules, self._channels = store, settings, settings.alerts, channels
        self._live: dict[str, SourceOpened] = {}
        self._down_seconds: defaultdict[str, float] = defaultdict(float)
        self._checked_at, self._check_seconds = -math.inf, 0.0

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
        if now is not None and abs(now - self._checked_at) >= self._check_seconds:
            tanks = dict.fromkeys(source.tank for source in self._live.values() if source.per_fish)
            passages = sum(self._check_tank(tank, now) for tank in tanks)
            self._checked_at, self._check_seconds = now, max(2, passages / 500)  # a fixed, small share of a core

    def _check_camera(self, stretch: Coverage) -> None:
        camera, tank = stretch.camera, self._live[stretch.camera].tank
        subject, about = f"camera:{tank}/{camera}", {"tank": tank, "camera": camera, "state": stretch.state}
        # Other time works it off: a glimpse now and then hides no dying camera, and rare dropouts never add up.
        limit, is_down = self._rules.camera_down_seconds, stretch.state in self._rules.camera_down_states
        change = max(0, stretch.end - stretch.start) * (1 if is_down else -1)
        self._down_seconds[camera] = down = min(max(self._down_seconds[camera] + change, 0), limit)
        if is_down and down == limit:
            cause = (stretch.detail or stretch.state).rstrip(".")
            text = f"Camera {camera} ({tank}) is down: {cause}. Its fish are not seen."
            self._raise(subject, stretch.end, CAMERA_QUIET_SECONDS, "camera_down", text, about)
        elif stretch.state == "ok" and down == 0:
            self._clear(subject, stretch.end, "camera_up", f"Camera {camera} ({tank}) is back.", about)

    def _check_tank(self, tank: str, now: float) -> int:
        rules = self._rules
        # A clock that is not set tells the same times after every boot, so only each camera's latest run counts.
        rows = self._store.execute(
            """SELECT start, verdict = 'lesion', model, synthetic
            FROM sources AS own CROSS JOIN passages ON source = own.id
            WHERE tank = ?1 AND recording IS NULL AND per_fish AND start BETWEEN ?2 AND ?3
            AND (?3 >= ?4 OR added = (SELECT max(added) FROM sources WHERE tank = ?1 AND camera = own.camera))
            AND verdict IN ('lesion', 'healthy') ORDER BY start""",
            (tank, now - rules.window_hours * 3600, now, CLOCK_WAS_SET),
        ).fetchall()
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
        elif estimate.share < rules.prevalence * CLEAR_BELOW:
            self._clear(f"tank:{tank}", now, "prevalence_normal", f"Back below the threshold. {text}", about)
        return len(rows)

    def _raise(self, subject: str, now: float, quiet: float, kind: str, text: str, about: dict[str, Any]) -> None:
        """While it stands it repeats after each cooldown; after an all-clear it keeps `quiet` for a time."""
        last = self._store.execute(
            "SELECT time FROM alerts WHERE subject = ? AND raised ORDER BY id DESC LIMIT 1", (subject,)
        ).fetchone()
        cooldown = self._rules.cooldown_hours * 3600
        if not last or abs(now - last[0]) >= (cooldown if self._stands(subject) else min(quiet, cooldown)):
            self._post(subject, True, now, kind, text, about)

    def _clear(self, subject: str, now: float, kind: str, text: str, about: dict[str, Any]) -> None:
        if self._stands(subject):
            self._post(subject, False, now, kind, text, about)

    def _stands(self, subject: str) -> bool:
        query = "SELECT raised FROM alerts WHERE subject = ? ORDER BY id DESC LIMIT 1"
        return self._store.execute(query, (subject,)).fetchone() == (1,)

    def _post(self, subject: str, raised: bool, now: float, kind: str, text: str, about: dict[str, Any]) -> None:
        message = {"format": FORMAT, "id": str(uuid.uuid4()), "kind": kind, "time": iso_time(now, self._settings.zone)}
        message |= {"device": self._settings.device, "text": text, **about}
        with suppress(sqlite3.OperationalError), transaction(self._store):  # the next check tries again
            alert = self._store.execute(
                "INSERT INTO alerts (subject, raised, time, message) VALUES (?, ?, ?, ?)",
                (subject, raised, now, json.dumps(message)),
            ).lastrowid
            waiting = [(channel, alert) for channel in self._channels]
            self._store.executemany("INSERT INTO outbox (channel, alert) VALUES (?, ?)", waiting)
