"""Who may connect. One gate stands before every route, so that none can be forgotten."""

import hmac
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retainer.schemas.errors import RetainerError
from retainer.settings.dashboard import DashboardSettings, is_loopback

COOKIE = "retainer_session"
_OPEN_PATHS = ("/login", "/healthz", "/static/style.css", "/static/icon.svg")  # they hold no data
_HEADERS = {
    # Nothing inline and nothing from elsewhere: markup that slipped through could not run.
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # an erased subscriber must not live on in a cache
}


def check_address(settings: DashboardSettings) -> None:
    if settings.token is None and not is_loopback(settings.host):
        raise RetainerError(
            f"The dashboard shows personal data, and {settings.host} is not a loopback address. "
            "Set dashboard.token (or RETAINER_DASHBOARD__TOKEN) to listen there."
        )


def is_token(settings: DashboardSettings, offered: str) -> bool:
    return settings.token is not None and _same(offered, settings.token.get_secret_value())


def session_key(settings: DashboardSettings) -> str:
    """For the cookie, which browsers send to every port of a host: so it is not the token."""
    token = settings.token.get_secret_value() if settings.token else ""
    return hmac.new(token.encode(), b"session", "sha256").hexdigest()


class Guard:
    def __init__(self, app: ASGIApp, settings: DashboardSettings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._refusal(HTTPConnection(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        # Any web page can point its own name at 127.0.0.1, and then read what answers there.
        if is_loopback(self._settings.host) and not _names_loopback(request.headers.get("host")):
            return JSONResponse({"detail": "Open it as localhost or 127.0.0.1."}, 421)
        path = request.scope["path"]
        if self._settings.token is None or path in _OPEN_PATHS or self._is_signed_in(request):
            return None
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse("/login", 303)
        detail = "Send the token, as in `Authorization: Bearer TOKEN`."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})

    def _is_signed_in(self, request: HTTPConnection) -> bool:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return is_token(self._settings, offered)
        return _same(request.cookies.get(COOKIE, ""), session_key(self._settings))


def _names_loopback(host: str | None) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(), secret.encode())
