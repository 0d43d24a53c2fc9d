"""Settings of the dashboard."""

from pydantic import Field

from retainer.schemas.section import Section


class DashboardSettings(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=1, le=65535)  # `up` and `demo` take a free one if unset

    @property
    def url(self) -> str | None:
        return f"http://{self.host}:{self.port}" if self.port else None
