"""Settings of the dashboard."""

import ipaddress
import re
from pathlib import Path

from pydantic import Field, SecretStr, field_validator

from retainer.schemas.section import Section

_TOKEN = re.compile(r"[!-~]{16,512}")  # what an Authorization header carries unchanged


class DashboardSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: int | None = Field(None, ge=1, le=65535)  # `up` and `demo` take a free one if unset
    token: SecretStr | None = None  # needed for any host but loopback
    store: Path = Path(".retainer/dashboard")  # a folder, shared with `retainer outcomes`

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not _TOKEN.fullmatch(token.get_secret_value()):
            raise ValueError("must be 16 to 512 ASCII characters without spaces")
        return token

    @property
    def url(self) -> str | None:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}" if self.port else None


def is_loopback(host: str) -> bool:
    """Looks up no name: what one resolves to may change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
