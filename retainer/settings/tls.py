"""TLS towards any server."""

from typing import Self

from pydantic import FilePath, model_validator

from retainer.schemas.section import Section


class Tls(Section):
    """Its presence turns TLS on. Without `ca_file`, the system's authorities are trusted."""

    ca_file: FilePath | None = None
    cert_file: FilePath | None = None  # with key_file: mutual TLS
    key_file: FilePath | None = None

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        return self
