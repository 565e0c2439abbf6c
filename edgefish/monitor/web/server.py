"""The web server, on a thread beside the camera loop."""

import socket
import threading
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.routing import Route

from edgefish.core.errors import EdgefishError, InputError
from edgefish.monitor.settings import Serve
from edgefish.monitor.web.guard import Guard, is_loopback
from edgefish.monitor.web.live import LiveView
from edgefish.monitor.web.routes import history_routes, live_routes


class Server:
    def __init__(self, folder: Path, settings: Serve, view: LiveView | None) -> None:
        """Without a `view` it serves only the report and the review."""
        host, token = settings.host, settings.token and settings.token.get_secret_value()
        if not token and not is_loopback(host):
            raise InputError(
                f"Serving on {host} lets other machines in, so it needs a token. Set EDGEFISH_TOKEN to 16 or more"
                " random characters, or serve on 127.0.0.1."
            )
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, settings.port), family=family)
        except OSError as error:
            raise InputError(
                f"Cannot serve on {host}, port {settings.port}: {error.strerror}. Choose another host or port"
                " (--port for a review, [serve] in the site file for a run)."
            ) from None
        port = listener.getsockname()[1]
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{port}/"
        home = live_routes(view) if view else [Route("/", lambda request: RedirectResponse("/review"))]
        app = Starlette(
            routes=[*home, *history_routes(folder.resolve(), live=view is not None)],
            middleware=[Middleware(Guard, token=token or None, cookie=f"edgefish-{port}")],
            exception_handlers={EdgefishError: lambda request, error: PlainTextResponse(str(error), 503)},
        )
        options = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
        self._server = uvicorn.Server(
            uvicorn.Config(app, lifespan="off", ws="none", timeout_graceful_shutdown=1, **options)  # type: ignore[arg-type]
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(3)
