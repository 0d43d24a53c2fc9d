"""Bearer tokens by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import re
import threading
import time
from collections.abc import Callable
from functools import cache
from urllib.parse import quote_plus, urlencode

from retainer.kafka.http_client import HttpClient, Reply, basic_authorization
from retainer.schemas.errors import UnavailableError
from retainer.settings.oauth import OAuth

_RENEW_AFTER = 0.8  # of its lifetime, as Kafka's own clients do
_UNSTATED_LIFETIME_S = 60
_RETRY_AFTER_S = 5


class TokenRefusedError(UnavailableError):
    """The endpoint answered, and does not accept this client."""


class Tokens:
    def __init__(self, settings: OAuth, clock: Callable[[], float] = time.time) -> None:
        self._settings, self._clock = settings, clock
        self._name = f"The token endpoint at {settings.token_url}"
        self._http = HttpClient(self._name, settings.tls, "oauth.tls")
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def current(self) -> str:
        """May block. While the endpoint fails, the last token serves until it expires."""
        with self._lock:
            if (now := self._clock()) >= self._renew_at:
                try:
                    self._token, lifetime_s = self._fetch()
                except UnavailableError:
                    if (now := self._clock()) >= self._expires_at:
                        raise
                    self._renew_at = min(now + _RETRY_AFTER_S, self._expires_at)
                else:
                    self._renew_at = now + _RENEW_AFTER * lifetime_s
                    self._expires_at = now + lifetime_s
            return self._token

    def renew_soon(self) -> None:
        """After a server has refused the token, which may have been revoked."""
        self._renew_at = min(self._renew_at, self._clock() + _RETRY_AFTER_S)

    def _fetch(self) -> tuple[str, float]:
        settings = self._settings
        client = settings.client_id, settings.client_secret.get_secret_value()
        headers = {
            "Authorization": basic_authorization(*map(quote_plus, client)),
            "Accept": "application/json",
        }
        wishes = {"scope": settings.scope, "audience": settings.audience}
        form = {"grant_type": "client_credentials"} | {k: v for k, v in wishes.items() if v}
        reply = self._http.call(settings.token_url, headers, urlencode(form).encode())
        if reply.status in (400, 401, 403):
            raise TokenRefusedError(f"{self._name} refuses this client: {_error_code(reply)}")
        token = reply.get("access_token")
        if reply.status != 200 or not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
            raise UnavailableError(f"{self._name} gave no token (HTTP {reply.status})")
        stated = re.fullmatch(r"\d{1,9}(\.\d+)?", str(reply.get("expires_in")))  # some send text
        return token, float(stated[0]) if stated else _UNSTATED_LIFETIME_S


@cache
def shared_tokens(settings: OAuth) -> Tokens:
    """All connections of a process use one token."""
    return Tokens(settings)


def _error_code(reply: Reply) -> str:
    """Never the description, which may quote the secret."""
    code = reply.get("error")
    is_code = isinstance(code, str) and re.fullmatch("(invalid|un[a-z]+|access)_[a-z_]+", code)
    return code if is_code else f"HTTP {reply.status}"
