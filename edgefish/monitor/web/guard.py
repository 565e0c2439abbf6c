"""Who may ask: the token, and the defences against other sites that are open in the same browser."""

import hmac
import ipaddress
from urllib.parse import parse_qsl, urlsplit

from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from edgefish.monitor.pages import render

LARGEST_FORM = 8192
COOKIE_SECONDS = 30 * 86400
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data: blob:;"
    " style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


async def read_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_FORM:
            raise HTTPException(413)
    return dict(parse_qsl(body.decode(errors="replace")))


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, token: str | None, cookie: str) -> None:
        super().__init__(app)
        self._token, self._cookie = token, cookie
        self._session = hmac.new((token or "").encode(), b"session", "sha256").hexdigest()

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        try:
            response = await self._refusal(request) or await call_next(request)
        except HTTPException as error:
            response = PlainTextResponse(error.detail, error.status_code)
        response.headers.update(HEADERS)
        return response

    async def _refusal(self, request: Request) -> Response | None:
        headers, reads = request.headers, request.method in ("GET", "HEAD")
        try:
            host = urlsplit(f"//{headers.get('host', '')}")
            foreign_origin = "origin" in headers and urlsplit(headers["origin"]).netloc != host.netloc
        except ValueError:
            raise HTTPException(400) from None
        followed_link = reads and headers.get("sec-fetch-dest") == "document"
        if foreign_origin or (
            headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not followed_link
        ):
            raise HTTPException(403, "Requests from other sites are refused.")
        if self._token is None:
            if not is_loopback(host.hostname):  # another site's name can be made to resolve to this machine
                raise HTTPException(403, "Open this page as localhost, or set a token to use another name.")
            return None
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer, self._token):
            return None
        signing_in = request.url.path == "/login" and not reads
        form = await read_form(request) if signing_in else {}
        wanted = form.get("wanted", f"{request.url.path}?{request.url.query}")
        wanted = wanted if wanted.startswith(("/report?", "/review?")) else "/"
        if signing_in and _same(form.get("token", "").strip(), self._token):
            response = RedirectResponse(wanted.removesuffix("?"), 303)
            response.set_cookie(self._cookie, self._session, COOKIE_SECONDS, httponly=True, samesite="lax")
            return response
        if not signing_in and _same(request.cookies.get(self._cookie, ""), self._session):
            return None
        return HTMLResponse(render("login.html", wrong=signing_in, wanted=wanted), 401, {"WWW-Authenticate": "Bearer"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
