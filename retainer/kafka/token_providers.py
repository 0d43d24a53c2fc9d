"""SASL OAUTHBEARER for each Kafka library. Both ask for a token whenever they connect.

Each gets errors of its own family, which it takes for a failed connection and tries again.
"""

import asyncio
from typing import Any

import aiokafka.abc
import aiokafka.conn
import aiokafka.errors
import kafka.errors
import kafka.net.sasl.oauth

from retainer.kafka.tokens import TokenRefusedError, shared_tokens
from retainer.schemas.errors import UnavailableError
from retainer.settings.oauth import OAuth


class _Authenticator(aiokafka.conn.OAuthAuthenticator):  # type: ignore[misc]
    """A broker refuses a token with a reply that says why, which aiokafka takes for success."""

    async def step(self, payload: bytes | None) -> Any:
        if payload:
            raise aiokafka.errors.SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)


aiokafka.conn.OAuthAuthenticator = _Authenticator


class _Provider:
    def __init__(self, settings: OAuth, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = shared_tokens(settings), extensions

    def extensions(self) -> dict[str, str]:
        return self._extensions


class AiokafkaTokens(_Provider, aiokafka.abc.AbstractTokenProvider):  # type: ignore[misc]
    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._tokens.current)
        except TokenRefusedError as error:
            raise aiokafka.errors.SaslAuthenticationFailed(str(error)) from None
        except UnavailableError as error:
            raise aiokafka.errors.KafkaConnectionError(str(error)) from None


class KafkaPythonTokens(_Provider, kafka.net.sasl.oauth.AbstractTokenProvider):  # type: ignore[misc]
    def token(self) -> str:
        try:
            return self._tokens.current()
        except UnavailableError as error:
            raise kafka.errors.KafkaConnectionError(str(error)) from None
