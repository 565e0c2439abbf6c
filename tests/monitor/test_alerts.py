import getpass
import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from edgefish.core.errors import InputError
from edgefish.core.files import validated
from edgefish.monitor.settings import Alerts, MonitorSettings
from edgefish.monitor.sinks import Monitor
from tests.loop.servers import free_port, wait_until
from tests.monitor.records import (
    DAY,
    HOUR,
    MONDAY,
    closed,
    count,
    monitor_on,
    opened,
    passage,
    query,
    send,
    store,
    stretch,
)

MOSQUITTO = shutil.which("mosquitto", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")


@pytest.fixture
def hook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), server.status
            server.tries.append((status, self.path, self.headers["Authorization"], message))
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.tries = 200, []
        server.url = f"http://vet:hunter2@127.0.0.1:{server.server_port}/hook?key=hunter2"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def hours(start, sick, passages=120, length=2):
    """`sick` says which passages have lesions. A stretch of coverage then prompts the check."""
    times = [MONDAY + (start + length * index / passages) * HOUR for index in range(passages)]
    fish = [passage(time, "lesion" if sick(index) else "healthy") for index, time in enumerate(times)]
    return [*fish, stretch(MONDAY + (start + length) * HOUR)]


def one_in_five(index):
    return index % 5 == 0


def outage(start, seconds=120, state="offline"):
    return [stretch(MONDAY + start + second, 5, state) for second in range(0, seconds, 5)]


def back(start):
    return outage(start, state="ok")


def kinds(folder):
    return [json.loads(message)["kind"] for (message,) in query(folder, "SELECT message FROM alerts ORDER BY id")]


@pytest.mark.parametrize(
    "records",
    [
        pytest.param([opened(), *hours(0, lambda index: index % 50 == 0)], id="below the threshold"),
        pytest.param([opened(), *hours(0, one_in_five, passages=99)], id="too few fish"),
        pytest.param([opened(), *hours(0, one_in_five, length=0.4)], id="too brief"),
        pytest.param([opened(), *hours(0, lambda index: index > 90)], id="one fish lingers"),
        pytest.param([opened(recording="a"), *hours(0, one_in_five), *outage(0)], id="a file"),
        pytest.param([opened(), *outage(0, 100), *back(100), *outage(220, 100)], id="short outages"),
        pytest.param([opened(), *(outage(0, 5) + outage(5, 10, "grey")) * 50], id="dropouts at night"),
        pytest.param([opened(), *outage(0, 600, "dark")], id="night"),
    ],
)
def test_no_alert(tmp_path, hook, records):
    store(tmp_path, *records, alerts={"webhook": hook.url})
    assert kinds(tmp_path) == []


def test_prevalence_alerts_keep_their_cooldown_across_restarts(tmp_path, hook):
    def run(*records):
        store(tmp_path, opened(), *records, alerts={"webhook": hook.url})
        return kinds(tmp_path)

    assert run(*hours(0, one_in_five)) == ["prevalence_high"]
    assert len(run(*hours(2, one_in_five))) == 1
    assert len(run(stretch(MONDAY + 20 * HOUR))) == 1  # no fish seen is no all-clear
    assert run(*hours(25, one_in_five)) == ["prevalence_high"] * 2
    assert run(*hours(35, lambda index: False))[2:] == ["prevalence_normal"]
    with monitor_on(tmp_path, alerts={"webhook": hook.url}):
        wait_until(lambda: count(tmp_path, "outbox") == 0)
    first = hook.tries[0][-1]
    assert (first["tank"], first["prevalence"], first["passages"], first["device"]) == ("Tank 1", 0.2, 120, "jetson")
    assert first["text"].startswith("Tank 1: 20.0% of 120 passages")


@pytest.mark.parametrize(
    "later",
    [
        pytest.param([*hours(2, lambda index: False), stretch(MONDAY + 8 * HOUR, 5, "dark")], id="at night"),
        pytest.param(hours(10, lambda index: index % 30 == 0), id="within chance"),
    ],
)
def test_no_all_clear(tmp_path, hook, later):
    with monitor_on(tmp_path, alerts={"webhook": hook.url}) as monitor:
        send(monitor, opened(), *hours(-100, lambda index: False, passages=2000, length=50), *hours(0, one_in_five))
        send(monitor, *later)
    assert kinds(tmp_path) == ["prevalence_high"]


def test_a_tank_with_few_passages_gets_its_all_clear_in_the_end(tmp_path, hook):
    with monitor_on(tmp_path, alerts={"webhook": hook.url}) as monitor:
        send(monitor, opened(), *hours(0, one_in_five))
        for start in (30, 36):
            assert kinds(tmp_path) == ["prevalence_high"]
            send(monitor, *hours(start, lambda index: index % 60 == 30, length=6))
    assert kinds(tmp_path) == ["prevalence_high", "prevalence_normal"]


def test_a_glimpse_after_a_restart_does_not_bring_a_camera_back(tmp_path, hook):
    store(tmp_path, opened(), *outage(0), alerts={"webhook": hook.url})
    store(tmp_path, opened(), stretch(MONDAY + 200), alerts={"webhook": hook.url})
    assert kinds(tmp_path) == ["camera_down"]


def test_a_store_that_cannot_be_written_is_announced_once(tmp_path, hook):
    def sent():
        return [message["kind"] for *_, message in hook.tries]

    with monitor_on(tmp_path, alerts={"webhook": hook.url}) as monitor:
        send(monitor, opened())
        for start in (0, 60):
            monitor._recorder.store.execute("PRAGMA query_only = ON")
            send(monitor, stretch(MONDAY + start))
            wait_until(sent)
            monitor._recorder.store.execute("PRAGMA query_only = OFF")
            send(monitor, stretch(MONDAY + start + 5))
        wait_until(lambda: count(tmp_path, "outbox") == 0)
    assert sent() == ["store_down", "store_up"]


def test_a_webhook_may_have_any_letters_in_its_path(tmp_path, hook):
    store(tmp_path, opened(), *outage(0), alerts={"webhook": hook.url.replace("/hook", "/kar ø%2F")})
    wait_until(lambda: hook.tries)
    assert hook.tries[0][1] == "/kar%20%C3%B8%2F?key=hunter2"


def test_a_camera_that_gives_only_glimpses_is_down_and_stays_so(tmp_path, hook):
    cycles = [each for start in range(0, 600, 60) for each in (*outage(start, 55), stretch(MONDAY + start + 55))]
    store(tmp_path, opened(), *cycles, alerts={"webhook": hook.url})
    assert kinds(tmp_path) == ["camera_down"]


def test_a_camera_that_comes_and_goes_does_not_flood(tmp_path, hook):
    cycles = [record for start in (0, 300, 600, HOUR) for record in (*outage(start), *back(start + 120))]
    store(tmp_path, opened(), *cycles, *outage(DAY, 600), alerts={"webhook": hook.url})
    assert kinds(tmp_path) == ["camera_down", "camera_up"] * 2 + ["camera_down"]


@pytest.mark.parametrize("failure", [503, 302])
def test_a_webhook_gets_its_alerts_in_order_after_failing_and_a_restart(tmp_path, hook, failure, caplog, monkeypatch):
    monkeypatch.setenv("EDGEFISH_WEBHOOK", hook.url)
    hook.status = failure
    with monitor_on(tmp_path) as monitor:
        send(monitor, opened(), *outage(0), *back(120))
        wait_until(lambda: f"HTTP status {failure}" in caplog.text)
        wait_until(lambda: "Alerts waiting to be sent by webhook: 2." in monitor.status.as_json()["problems"])
    wait_until(lambda: "webhook" not in [thread.name for thread in threading.enumerate()])
    hook.status = 200
    with monitor_on(tmp_path):
        wait_until(lambda: count(tmp_path, "outbox") == 0)
    delivered = [(path, login, message["kind"]) for status, path, login, message in hook.tries if status == 200]
    assert delivered == [("/hook?key=hunter2", "Basic dmV0Omh1bnRlcjI=", kind) for kind in ("camera_down", "camera_up")]
    assert "hunter2" not in caplog.text
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("*.db"))


@pytest.mark.parametrize("password", ["[hunter2]", "hunter2/x", "hunter2#", "hunter2\N{FULLWIDTH NUMBER SIGN}"])
def test_a_password_that_breaks_the_webhooks_url_is_refused_unquoted(password):
    with pytest.raises(InputError, match="percent-encode") as refusal:
        validated(Alerts, {"webhook": f"https://vet:{password}@127.0.0.1/hook"}, "site.toml")
    assert "hunter2" not in str(refusal.value)


@contextmanager
def broker(folder, port, extra=""):
    """It keeps its sessions across restarts, so a subscriber misses nothing."""
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\nlog_dest stderr\n"
    (folder / "broker.conf").write_text(f"{settings}persistence true\npersistence_location {folder}/\n{extra}")
    with subprocess.Popen([MOSQUITTO, "-c", folder / "broker.conf"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("running" in line for line in process.stderr)
            yield
        finally:
            process.terminate()


@contextmanager
def subscriber(port, heard):
    from paho.mqtt.client import CallbackAPIVersion, Client

    client, subscribed = Client(CallbackAPIVersion.VERSION2, "vet", clean_session=False), threading.Event()
    client.on_message = lambda client, data, message: heard.append((message.topic, json.loads(message.payload)))
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect("127.0.0.1", port)
    client.subscribe("edgefish/#", qos=1)
    client.loop_start()
    try:
        assert subscribed.wait(60)
        yield
    finally:
        client.disconnect()


@pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
def test_mqtt_alerts_survive_a_broker_outage_and_a_restart(tmp_path):
    pytest.importorskip("paho.mqtt")
    port = free_port()
    out, heard, alerts = tmp_path / "out", [], {"mqtt": {"host": "127.0.0.1", "port": port}}

    def received():
        return list(
            {one["id"]: one["kind"] for topic, one in list(heard) if topic == "edgefish/jetson/alerts"}.values()
        )

    def statuses():
        return [one["status"] for topic, one in list(heard) if topic == "edgefish/jetson/status"]

    with monitor_on(out, alerts=alerts) as monitor:
        with broker(tmp_path, port), subscriber(port, heard):
            send(monitor, opened(), *outage(0))
            wait_until(lambda: received() == ["camera_down"] and statuses() and count(out, "outbox") == 0)
        send(monitor, *back(120))
        with broker(tmp_path, port), subscriber(port, heard):
            wait_until(lambda: received() == ["camera_down", "camera_up"] and count(out, "outbox") == 0)
        send(monitor, *hours(1, one_in_five))
    assert count(out, "outbox") == 1
    with broker(tmp_path, port), subscriber(port, heard):
        with monitor_on(out, alerts=alerts):
            wait_until(lambda: received() == ["camera_down", "camera_up", "prevalence_high"])
            wait_until(lambda: statuses()[-1] != "offline")
        wait_until(lambda: statuses()[-1] == "offline")


@pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
def test_an_alert_on_a_forbidden_topic_is_kept_and_reported(tmp_path, caplog):
    port, out = free_port(), tmp_path / "out"
    (tmp_path / "acl").write_text("topic farm/#\n")
    with broker(tmp_path, port, f"acl_file {tmp_path}/acl\n"):
        with monitor_on(out, alerts={"mqtt": {"host": "127.0.0.1", "port": port}}) as monitor:
            send(monitor, opened(), *outage(0))
            wait_until(lambda: "Not authorized" in caplog.text)
        assert count(out, "outbox") == 1
        with monitor_on(
            out, alerts={"mqtt": {"host": "127.0.0.1", "port": port, "topic": "farm", "protocol": "3.1.1"}}
        ):
            wait_until(lambda: count(out, "outbox") == 0)


def test_a_broker_that_cannot_be_reached_is_reported_with_the_cause(tmp_path, caplog):
    with monitor_on(tmp_path, alerts={"mqtt": {"host": "127.0.0.1", "port": free_port()}}):
        wait_until(lambda: "refused" in caplog.text)


def test_boots_with_an_unset_clock_do_not_share_a_window(tmp_path, hook):
    for sick in (lambda index: False, lambda index: index % 12 == 0):
        store(tmp_path, opened(time=0), *hours(-MONDAY / HOUR, sick), alerts={"webhook": hook.url})
    assert kinds(tmp_path) == ["prevalence_high"]


def test_an_alert_is_marked_by_every_model_in_its_window(tmp_path, hook):
    store(tmp_path, opened(model="starter"), *hours(0, one_in_five))
    store(tmp_path, opened(), stretch(MONDAY + 2.1 * HOUR), alerts={"webhook": hook.url})
    assert "starter model is not validated" in query(tmp_path, "SELECT message FROM alerts")[0][0]


def test_a_run_leaves_alerts_to_the_run_that_watches_their_tank_while_there_is_one(tmp_path, hook):
    def sent():
        return [(path[-1], message["tank"], message["kind"]) for _, path, _, message in hook.tries]

    now = time.time() - MONDAY - 120
    broken = {"webhook": f"http://127.0.0.1:{free_port()}/"}
    with monitor_on(tmp_path, alerts=broken) as first:
        send(first, opened(), *outage(now))
        second = opened(tank="Tank 2"), stretch(MONDAY + now), *outage(now)
        store(tmp_path, *second, alerts={"webhook": f"{hook.url}-2"})
        assert sent() == [("2", "Tank 2", "camera_down")]
        send(first, closed())
    store(tmp_path, opened(tank="Renamed"), alerts={"webhook": f"{hook.url}-1"})
    assert sent()[1:] == [("1", "Tank 1", "camera_down")]


def test_an_alert_uses_the_stock_and_device_that_the_folder_has_saved(tmp_path, hook):
    store(tmp_path, stock={"Tank 1": 5000})
    with closing(Monitor(tmp_path, MonitorSettings(alerts={"webhook": hook.url}))) as monitor:
        send(monitor, opened(), *hours(0, one_in_five, passages=2000))
    alert = hook.tries[0][3]
    assert alert["device"] == "jetson" and alert["high"] - alert["low"] < 0.1


def test_a_model_that_finds_no_fish_is_said_to_raise_no_prevalence_alert(tmp_path, hook, caplog):
    store(tmp_path, opened(per_fish=False), *hours(0, one_in_five), alerts={"webhook": hook.url})
    assert kinds(tmp_path) == [] and "no prevalence alerts" in caplog.text
