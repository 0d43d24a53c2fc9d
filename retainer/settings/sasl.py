"""How Retainer signs in to Kafka."""

from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from retainer.schemas.section import Section
from retainer.settings.oauth import OAuth

# As RFC 7628 allows them.
_ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
_ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    username: str | None = None
    password: SecretStr | None = None
    oauth: OAuth | None = None
    extensions: dict[_ExtensionName, _ExtensionValue] = {}  # sent with the token
    without_tls: bool = False  # consent to credentials on an unencrypted connection

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        given = [self.username is not None, self.password is not None]
        if self.mechanism == "OAUTHBEARER":
            if not self.oauth or any(given):
                raise ValueError(
                    "OAUTHBEARER takes [kafka.sasl.oauth], and no username or password"
                )
        elif not all(given):
            raise ValueError(f"{self.mechanism} needs a username and a password")
        elif self.oauth or self.extensions:
            raise ValueError('oauth and extensions need mechanism = "OAUTHBEARER"')
        return self
