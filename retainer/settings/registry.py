"""Where the schema registry is, and how Retainer signs in to it."""

from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from retainer.schemas.section import Section
from retainer.settings.endpoint import Url, check_encryption
from retainer.settings.oauth import OAuth
from retainer.settings.tls import Tls

_HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
_HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]


class RegistrySettings(Section):
    url: Url
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None  # a bearer token that does not change
    oauth: OAuth | None = None
    headers: dict[_HeaderName, _HeaderValue] = {}
    tls: Tls | None = None
    without_tls: bool = False

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not all("!" <= letter <= "~" for letter in token.get_secret_value()):
            raise ValueError("must be ASCII, without spaces or line ends")
        return token

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        ways = sum(way is not None for way in (self.username, self.token, self.oauth))
        if ways > 1:
            raise ValueError("give only one of username, token and oauth")
        needs_tls = ways > 0 and not self.without_tls
        check_encryption(self.url, has_tls=bool(self.tls), needs_tls=needs_tls)
        return self
