"""Alerts and the device's status by MQTT."""

import json
import logging
import re
import ssl
import sys
import threading
from contextlib import suppress

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgefish.core.errors import InputError
from edgefish.monitor.delivery import Undelivered
from edgefish.monitor.settings import Mqtt
from edgefish.monitor.status import Status

log = logging.getLogger(__name__)
STATUS_SECONDS = 30
ACKNOWLEDGE_SECONDS = 5


class MqttChannel:
    name = "mqtt"

    def __init__(self, settings: Mqtt, status: Status) -> None:
        self._status = status
        self._topic = f"{settings.topic}/{re.sub('[/+#]', '_', status.device)}"
        self._offline = json.dumps({"device": status.device, "status": "offline"})
        self._problem: str | None = None
        self._closing = threading.Event()
        self._refused: dict[int, ReasonCode] = {}  # by the message's id
        protocol = MQTTProtocolVersion.MQTTv5 if settings.protocol == "5" else MQTTProtocolVersion.MQTTv311
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=protocol)
        if settings.username:
            password = settings.password.get_secret_value() if settings.password else None
            client.username_pw_set(settings.username, password)
        if settings.tls or settings.ca_file:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=settings.ca_file))
            except OSError as error:
                raise InputError(f"{settings.ca_file}: {error.strerror}. Correct alerts.mqtt.ca_file.") from None
        client.will_set(f"{self._topic}/status", self._offline, retain=True)  # the broker tells of a dead device
        client.on_connect = lambda client, data, flags, reason, properties: self._answered(reason)
        client.on_connect_fail = lambda *_: self._failed(f"cannot connect: {sys.exc_info()[1]}")  # paho's `except`
        client.on_disconnect = lambda *_: self._disconnected()
        client.on_publish = lambda client, data, id, reason, properties: self._published(id, reason)
        client.reconnect_delay_set(1, 15)
        port = settings.port or (8883 if settings.tls or settings.ca_file else 1883)
        client.connect_async(settings.host, port, clean_start=True)  # or EMQX refuses a nameless client's return
        client.loop_start()
        threading.Thread(target=self._keep_reporting, name="mqtt status", daemon=True).start()

    def send(self, message: str) -> None:
        if not self._client.is_connected():
            raise Undelivered(self._problem or "no connection to the broker")
        publication = self._client.publish(f"{self._topic}/alerts", message, qos=1)
        if not _acknowledged(publication, ACKNOWLEDGE_SECONDS):
            raise Undelivered("the broker did not acknowledge it")
        if reason := self._refused.pop(publication.mid, None):
            raise Undelivered(f"the broker refused the topic {self._topic}/alerts: {reason}")

    def close(self) -> None:
        self._closing.set()
        _acknowledged(self._client.publish(f"{self._topic}/status", self._offline, retain=True), 1)
        self._client.disconnect()  # this also ends its thread; joining it could wait out a connection attempt

    def _answered(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._failed(f"the broker refused the connection: {reason}")
        else:
            self._problem = None
            self._report()

    def _published(self, message_id: int, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._refused[message_id] = reason

    def _disconnected(self) -> None:
        if not (self._problem or self._closing.is_set()):  # a refusal has said why
            self._failed("the broker closed the connection")

    def _failed(self, problem: str) -> None:
        """Say so at once: a wrong address should not come to light with the first alert."""
        if problem != self._problem:
            log.warning("MQTT: %s. It will be retried; check [alerts.mqtt] in the site file.", problem)
        self._problem = problem

    def _keep_reporting(self) -> None:
        while not self._closing.wait(STATUS_SECONDS):
            self._report()

    def _report(self) -> None:
        if self._client.is_connected() and not self._closing.is_set():
            self._client.publish(f"{self._topic}/status", json.dumps(self._status.as_json()), retain=True)


def _acknowledged(publication: MQTTMessageInfo, seconds: float) -> bool:
    with suppress(RuntimeError, ValueError):  # how paho says that the connection is gone or its queue is full
        publication.wait_for_publish(seconds)
        return publication.is_published()
    return False
