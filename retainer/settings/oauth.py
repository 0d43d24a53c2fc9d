"""Where bearer tokens come from: OAuth's client credentials grant."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from retainer.schemas.section import Section
from retainer.settings.endpoint import Url, check_encryption
from retainer.settings.tls import Tls


class OAuth(Section):
    token_url: Url
    client_id: str = Field(min_length=1)
    client_secret: SecretStr
    scope: str | None = None
    audience: str | None = None
    tls: Tls | None = None
    without_tls: bool = False

    @model_validator(mode="after")
    def _check_encryption(self) -> Self:
        check_encryption(self.token_url, has_tls=bool(self.tls), needs_tls=not self.without_tls)
        return self
