"""How Retainer signs in to Kafka."""

from typing import Literal

from pydantic import SecretStr

from retainer.schemas.section import Section


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    username: str
    password: SecretStr
    without_tls: bool = False  # consent to credentials on an unencrypted connection
