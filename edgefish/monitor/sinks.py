"""The monitor: the one sink that the camera loop writes to."""

import threading
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from edgefish.core.errors import EdgefishError, needs_extra
from edgefish.core.outputs import STORE_NAME
from edgefish.core.records import Passage, Record, Viewer
from edgefish.monitor.alerts import AlertRules
from edgefish.monitor.doubtful import DoubtfulViews
from edgefish.monitor.history import open_history
from edgefish.monitor.recorder import Recorder
from edgefish.monitor.settings import MonitorSettings
from edgefish.monitor.status import Status
from edgefish.monitor.store import explained
from edgefish.monitor.tables import write_table
from edgefish.monitor.watchdog import notify

COMMIT_SECONDS = 0.5
MOST_QUEUED_BYTES = 32_000_000
RECORD_BYTES = 1000
TABLES = "frames.csv", "passages.csv"


class Monitor:
    """`write` only queues. A thread of its own does the work, unless the queue is full: then the writer helps."""

    def __init__(self, out: Path, settings: MonitorSettings, *, serve: bool = False, live: bool = True) -> None:
        """A run with no `live` camera leaves the alerts, and the device's status by MQTT, to one that has."""
        self.viewer: Viewer | None = None
        self.url: str | None = None
        self.written = [out / STORE_NAME]
        self._out = out
        self._doubtful = DoubtfulViews(out / "doubtful", settings.retention.doubtful_views)
        self._queue: deque[Record] = deque()
        self._queued_bytes = 0
        self._failure: Exception | None = None
        self._working, self._closing = threading.Lock(), threading.Event()
        with ExitStack() as parts:
            self._recorder = Recorder(out, settings)
            parts.callback(self._recorder.store.close)
            settings = self._recorder.settings  # with those that the folder has saved
            self.zone, self.status = settings.zone, Status(settings.device)
            if serve or settings.serve.enabled:
                self._start_server(settings, parts)
            self._alerts = self._start_alerts(settings, parts) if live else None
            self._parts = parts.pop_all()
        self._thread = threading.Thread(target=self._work, name="monitor", daemon=True)
        self._thread.start()

    def write(self, record: Record) -> None:
        if self._failure:
            raise self._failure
        self._queue.append(record)
        self._queued_bytes += RECORD_BYTES
        if isinstance(record, Passage) and record.evidence:
            self._queued_bytes += record.evidence.rgb.nbytes + record.evidence.mask.nbytes
        if self._queued_bytes > MOST_QUEUED_BYTES:
            self.flush()

    def flush(self, *, last: bool = False) -> None:
        """Commit all that has been written. Live cameras outlast a full disk; files, which can be run again, stop."""
        with self._working, explained(self.written[0]):
            recorder, status = self._recorder, self.status
            self._queued_bytes = 0
            records = [self._queue.popleft() for _ in range(len(self._queue))]
            recorder.add(records)
            recorder.commit(last=last)
            status.observe(records)
            status.store_problem, status.has_room, status.lost = recorder.problem, recorder.has_room, recorder.lost
            self._doubtful.observe(records, recorder.has_room)
            if self._alerts:
                self._alerts.observe(records)
            if records:
                notify("READY=1\nWATCHDOG=1")
            if recorder.problem and (last or not recorder.watched_live):
                raise EdgefishError(
                    f"{self.written[0]}: {recorder.problem}. Earlier records are safe. Check the disk's free space."
                )

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        with self._parts:
            if self._failure:
                raise self._failure
            self.flush(last=True)
            notify("STOPPING=1")
            if self._recorder.recordings:
                self._write_tables()
            if self._doubtful.saved:
                self.written.append(self._doubtful.folder)

    def _work(self) -> None:
        try:
            while not self._closing.wait(COMMIT_SECONDS):
                self.flush()
        except Exception as error:
            self._failure = error

    def _write_tables(self) -> None:
        with open_history([self._out]) as history:
            files = [source for source in history.sources if source.recording]
            # All earlier frames would make each day's clip take longer than the last.
            new = [source for source in files if source.recording in self._recorder.recordings]
            for name, sources in zip(TABLES, (new, files), strict=True):
                self.written.append(write_table(self._out / name, sources, history.settings.zone))

    def _start_server(self, settings: MonitorSettings, parts: ExitStack) -> None:
        with needs_extra("serve", "--serve"):
            from edgefish.monitor.web.live import LiveView
            from edgefish.monitor.web.server import Server
        self.viewer = view = LiveView(self.status)
        server = Server(self._out, settings.serve, view)
        parts.callback(server.close)
        self.url = server.url

    def _start_alerts(self, settings: MonitorSettings, parts: ExitStack) -> AlertRules | None:
        rules = settings.alerts
        if not (rules.webhook or rules.mqtt):
            return None
        from edgefish.monitor.delivery import Channel, Courier, Webhook

        channels: list[Channel] = [Webhook(rules.webhook.get_secret_value())] if rules.webhook else []
        if rules.mqtt:
            with needs_extra("serve", "[alerts.mqtt]"):
                from edgefish.monitor.mqtt import MqttChannel
            channels.append(MqttChannel(rules.mqtt, self.status))
        for channel in channels:
            parts.callback(Courier(self._out, channel, self.status).close)
        return AlertRules(self._recorder.store, settings, self.status, [channel.name for channel in channels])
