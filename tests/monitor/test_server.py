import json
import signal
import socket
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest

from edgefish.core.errors import InputError
from edgefish.monitor import status
from tests.monitor.commands import child
from tests.monitor.records import MONDAY, count, frame, monitor_on, opened, passages, query, send, store, stretch

pytest.importorskip("starlette")
TOKEN = "correct horse battery"
PATHS = ("/", "/live.js", "/frame?camera=cam", "/healthz", "/metrics", "/report", "/review")


def ask(url, path, form=None, **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request("POST" if form else "GET", path, form, {k.replace("_", "-"): v for k, v in headers.items()})
    reply = connection.getresponse()
    reply.body = reply.read()
    connection.close()
    return reply


@pytest.fixture
def served(tmp_path):
    with monitor_on(tmp_path, serve=True, serving={"port": 0}) as monitor:
        send(monitor, opened(tank='"<b>'), frame(0), *passages(2, 8, pictures=True), stretch(MONDAY))
        yield monitor


def test_health_and_metrics_follow_the_cameras(served, monkeypatch):
    from prometheus_client.parser import text_string_to_metric_families

    def metric(name, **labels):
        families = text_string_to_metric_families(ask(served.url, "/metrics").body.decode())
        samples = (one for family in families for one in family.samples)
        return next(one.value for one in samples if one.name == name and one.labels.items() >= labels.items())

    def health():
        reply = ask(served.url, "/healthz")
        return reply.status, json.loads(reply.body)["status"], metric("edgefish_camera_up")

    assert served.url.startswith("http://127.0.0.1:")
    assert health() == (200, "ok", 1)
    assert metric("edgefish_passages_total", tank='"<b>', verdict="lesion") == 2
    assert metric("edgefish_frame_age_seconds_bucket", le="0.025") == 1
    send(served, stretch(MONDAY + 5, state="offline"))
    assert health() == (200, "degraded", 0)
    monkeypatch.setattr(status, "STALLED_SECONDS", -1)
    assert health() == (503, "failing", 0)


def test_overlays_are_drawn_only_for_a_watcher(served, monkeypatch):
    monkeypatch.setattr("edgefish.monitor.web.live.WATCHING_SECONDS", 600)
    assert not served.viewer.wants("cam")
    assert ask(served.url, "/frame?camera=cam").status == 204
    assert served.viewer.wants("cam")
    served.viewer.show("cam", 0, np.zeros((90, 160, 3), np.uint8))
    reply = ask(served.url, "/frame?camera=cam")
    assert reply.body.startswith(b"\xff\xd8")
    assert ask(served.url, f"/frame?camera=cam&after={reply.headers['X-Drawn']}").status == 204
    assert ask(served.url, "/frame?camera=other").status == 404


def test_other_sites_and_bad_answers_are_refused(served, tmp_path):
    form = f"answer=lesion&lot={query(tmp_path, 'SELECT lot FROM passages')[0][0]}"
    for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}):
        assert ask(served.url, "/review", form, **headers).status == 403
    assert ask(served.url, "/healthz", Host="other.example").status == 403
    assert ask(served.url, "/frame?camera=cam", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="image").status == 403
    bad = {"answer=yes&lot=1": 400, "answer=lesion&lot=x": 400, "answer=lesion&lot=1": 404, "x" * 9000: 413}
    assert {body: ask(served.url, "/review", body).status for body in bad} == bad
    assert count(tmp_path, "reviews") == 0
    assert ask(served.url, "/review", form, Origin=served.url.rstrip("/")).status == 303
    assert count(tmp_path, "reviews") == 1


def test_a_token_guards_every_path(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFISH_TOKEN", TOKEN)
    with monitor_on(tmp_path, serve=True, serving={"port": 0}) as monitor:
        for headers in ({}, {"Authorization": "Bearer é"}):
            assert {ask(monitor.url, path, **headers).status for path in PATHS} == {401}
        assert ask(monitor.url, "/login", "token=wrong").status == 401
        assert ask(monitor.url, "/metrics", Authorization=f"Bearer {TOKEN}").status == 200
        cookie = ask(monitor.url, "/login", f"token={TOKEN}").headers["Set-Cookie"]
        for wanted, landing in (("/review%3Ftank%3DA", "/review?tank=A"), ("//other.example/review%3F", "/")):
            assert ask(monitor.url, "/login", f"token={TOKEN}&wanted={wanted}").headers["Location"] == landing
        assert "HttpOnly" in cookie and "horse" not in cookie + monitor.url
        assert ask(monitor.url, "/", Cookie=cookie.split(";")[0], Host="jetson.local").status == 200


def test_an_open_address_without_a_token_and_a_busy_port_are_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        for host, advice in (("0.0.0.0", "needs a token"), ("127.0.0.1", "another host or port")):
            with pytest.raises(InputError, match=advice):
                monitor_on(tmp_path, serve=True, serving={"host": host, "port": port})


def test_the_base_install_records_and_says_what_serving_needs(tmp_path):
    script = """
sys.modules.update(dict.fromkeys(["starlette", "uvicorn", "prometheus_client", "paho"]))
store(folder, opened(), passage())
try:
    monitor_on(folder, serve=True)
except Exception as error:
    print(error)
"""
    assert 'pip install ".[serve]"' in child(script, tmp_path).communicate()[0]
    assert count(tmp_path, "passages") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_the_review_command_serves_a_finished_folder_and_ends_cleanly(tmp_path):
    store(tmp_path, opened(), *passages(1, 1, pictures=True))
    script = "from edgefish.cli.main import app; sys.stderr = sys.stdout; app(['review', str(folder), '--port', '0'])"
    with child(script, tmp_path) as process:
        try:
            url = process.stdout.readline().split()[1]
            assert b"Tank 1" in ask(url, "/review").body
            ask(url, "/review", f"answer=healthy&lot={query(tmp_path, 'SELECT lot FROM passages')[0][0]}")
        finally:
            process.send_signal(signal.SIGTERM)
        assert "1 passages reviewed" in process.stdout.read()
    assert process.returncode == 0
