"""Blocking calls to a server that answers in JSON: the schema registry, or a token endpoint."""

import base64
import json
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple

from retainer.kafka.tls import tls_context
from retainer.schemas.errors import UnavailableError
from retainer.settings.tls import Tls

_TIMEOUT_S = 10
_MAX_REPLY_BYTES = 8 * 2**20


class Reply(NamedTuple):
    status: int
    body: Any  # None if it is not JSON

    def get(self, name: str) -> Any:
        return self.body.get(name) if isinstance(self.body, dict) else None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the credentials along, to any host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class HttpClient:
    def __init__(self, server: str, tls: Tls | None, tls_setting: str) -> None:
        """`server` names it in errors."""
        self._server = server
        https = urllib.request.HTTPSHandler(context=tls_context(tls, tls_setting) if tls else None)
        self._opener = urllib.request.build_opener(https, _NoRedirects)

    def call(self, url: str, headers: dict[str, str], body: bytes | None = None) -> Reply:
        """A GET, or with a body a POST. Raises `UnavailableError` if no reply comes."""
        request = urllib.request.Request(url, body, headers)
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT_S)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, text = response.status, response.read(_MAX_REPLY_BYTES)
        except HTTPException:  # its text would quote what the server sent
            raise UnavailableError(
                f"{self._server}: its answer is cut short, or not HTTP"
            ) from None
        except OSError as error:
            raise UnavailableError(f"{self._server}: {getattr(error, 'reason', error)}") from None
        try:
            return Reply(status, json.loads(text))
        except (ValueError, RecursionError):
            return Reply(status, None)


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
