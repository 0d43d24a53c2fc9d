"""What pages and API take from a request, parsed and checked in one place."""

import datetime
from typing import Annotated, Literal, TypeAlias

from fastapi import Depends, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from retainer.dashboard.cache import CachedValue
from retainer.dashboard.models import Models
from retainer.dashboard.monitor import Monitor
from retainer.insights.alert_log import AlertFilter, AlertStatus, Position
from retainer.schemas.events import MAX_ID_CHARS
from retainer.schemas.ids import stored_id

# A form sends a field that was left empty as "".
_Day: TypeAlias = Annotated[datetime.date | None, BeforeValidator(lambda text: text or None)]


class AlertQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not widen an export

    status: Literal[AlertStatus, "any"] = Field("sent", description="Or why it was withheld.")
    rule: str = Field("", max_length=64)
    id: str = Field("", max_length=MAX_ID_CHARS, description="A subscriber's id.")
    since: _Day = Field(None, description="Raised on this day or later.")
    until: _Day = Field(None, description="Raised on this day or earlier.")

    def wanted(self, country: str | None) -> AlertFilter:
        status = None if self.status == "any" else self.status
        return AlertFilter(status, self.rule, stored_id(self.id, country), self.since, self.until)


class AlertPageQuery(AlertQuery):
    limit: int = Field(50, ge=1, le=1000)
    before: str = Field(
        "", pattern=r"^(-?[0-9]{1,15}(_-?[0-9]{1,15}){2})?$", description="From the page before."
    )

    def position(self) -> Position | None:
        if not self.before:
            return None
        day, ms, seq = map(int, self.before.split("_"))
        return day, ms, seq


def cursor(position: Position | None) -> str | None:
    return position and "_".join(map(str, position))


# Asynchronous, like every route: FastAPI would run others on a thread, away from the database.
async def _monitor(request: Request) -> Monitor:
    monitor: Monitor = request.app.state.monitor
    return monitor


async def _models(request: Request) -> Models | None:
    models: CachedValue[Models] = request.app.state.models
    return await models.get()


TheMonitor = Annotated[Monitor, Depends(_monitor)]
TheModels = Annotated[Models | None, Depends(_models)]
# In the query and not the path, where browsers and proxies would rewrite an id such as "../a".
SubscriberId = Annotated[
    str, Query(alias="id", min_length=1, max_length=MAX_ID_CHARS, description="A subscriber's id.")
]
