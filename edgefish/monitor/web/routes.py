"""The server's pages. Plain functions run on a pool of threads, so a slow one holds up no other."""

import subprocess
import sys
import tempfile
import threading
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from edgefish.monitor.history import open_history
from edgefish.monitor.pages import render
from edgefish.monitor.review import ANSWERS, list_samples, next_question, save_answer
from edgefish.monitor.rows import LOTS
from edgefish.monitor.web.guard import read_form
from edgefish.monitor.web.live import LiveView
from edgefish.monitor.web.metrics import registry_for


def live_routes(view: LiveView) -> list[Route]:
    status, registry = view.status, registry_for(view.status)

    def frame(request: Request) -> Response:
        camera = request.query_params.get("camera", "")
        if camera not in status.cameras:
            raise HTTPException(404, "No such camera.")
        latest = view.latest(camera)
        if latest is None or str(latest[0]) == request.query_params.get("after"):
            return Response(status_code=204)
        return Response(latest[1], media_type="image/jpeg", headers={"X-Drawn": str(latest[0])})

    def health(request: Request) -> Response:
        now = status.as_json()
        return JSONResponse(now, 503 if now["status"] == "failing" else 200)

    return [
        Route("/", lambda request: HTMLResponse(render("live.html", device=status.device, live=True))),
        _script("live.js"),
        Route("/frame", frame),
        Route("/healthz", health),
        Route("/metrics", lambda request: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)),
    ]


def history_routes(folder: Path, live: bool) -> list[Route]:
    one_report = threading.Lock()

    def report(request: Request) -> Response:
        """In a process of its own, which takes neither the interpreter nor memory from the camera loop."""
        with one_report, tempfile.TemporaryDirectory() as scratch:
            page = Path(scratch, "report.html")
            command = [sys.executable, "-m", "edgefish.monitor.report", str(folder), str(page), *["--live"] * live]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
            if done.returncode:
                raise HTTPException(500, f"The report failed. {done.stderr[-500:]}")
            return HTMLResponse(page.read_bytes())

    def review(request: Request) -> Response:
        asked = request.query_params
        again = _lot(asked["again"]) if "again" in asked else None
        with open_history([folder]) as history:
            samples = list_samples(history)
            chosen = (one for one in samples if (one.tank, str(one.week)) == (asked.get("tank"), asked.get("week")))
            sample = next(chosen, None)
            question = sample and next_question(history, sample, again)
        values = {"samples": samples, "sample": sample, "question": question, "asked": asked}
        return HTMLResponse(render("review.html", **values, answers=ANSWERS, live=live))

    async def answer(request: Request) -> Response:
        form = await read_form(request)
        if form.get("answer") not in ANSWERS:
            raise HTTPException(400, f"The answer must be one of {', '.join(ANSWERS)}.")
        lot = _lot(form.get("lot", ""))
        if not await run_in_threadpool(save_answer, folder, lot, form["answer"], change="change" in form):
            raise HTTPException(404, "That passage is no longer in the store.")
        following = {key: form.get(key, "") for key in ("tank", "week", "lot", "answer")}
        return RedirectResponse(f"/review?{urlencode(following)}", 303)

    return [
        Route("/report", report),
        Route("/review", review),
        Route("/review", answer, methods=["POST"]),
        _script("review.js"),
        Route("/login", lambda request: RedirectResponse("/")),  # for whoever is signed in already
    ]


def _script(name: str) -> Route:
    script = files("edgefish.monitor").joinpath(f"templates/{name}").read_bytes()
    return Route(f"/{name}", lambda request: Response(script, media_type="text/javascript"))


def _lot(text: str) -> int:
    if not (text.isdecimal() and len(text) <= len(str(LOTS))):
        raise HTTPException(400, "That is not a passage's number.")
    return int(text)
