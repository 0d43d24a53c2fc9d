"""The JSON API, and its OpenAPI description."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.openapi.utils import get_openapi
from fastapi.responses import StreamingResponse

from retainer.dashboard.export import alerts_csv
from retainer.dashboard.models import Models
from retainer.dashboard.outcomes import report
from retainer.dashboard.overview import Overview, read_overview
from retainer.dashboard.requests import (
    AlertPageQuery,
    AlertQuery,
    SubscriberId,
    TheModels,
    TheMonitor,
    cursor,
)
from retainer.dashboard.subscriber import SubscriberReport, read_subscriber
from retainer.insights.alert_log import find_alerts
from retainer.insights.band_history import Span
from retainer.insights.outcomes import Outcomes
from retainer.insights.scoreboard import Ranked
from retainer.schemas.contract import ModelName
from retainer.schemas.errors import UnavailableError
from retainer.schemas.outputs import Alert

router = APIRouter(prefix="/api", generate_unique_id_function=lambda route: route.name)

MAX_RISKIEST = 10_000


class Riskiest(msgspec.Struct):
    model: ModelName
    subscribers: list[Ranked]
    records_behind: int | None  # unless it is 0, the dashboard has not read every score yet


class AlertPage(msgspec.Struct):
    alerts: list[Alert]
    before: str | None  # gives the next page, if there is one


_REPLIES = (SubscriberReport, Riskiest, AlertPage, Overview, Models, Outcomes)
_REFERENCE = "#/components/schemas/{name}"


def _returns(reply: type[Any]) -> dict[int | str, dict[str, Any]]:
    schema = {"$ref": _REFERENCE.format(name=reply.__name__)}
    return {200: {"content": {"application/json": {"schema": schema}}}}


def _json(reply: object) -> Response:
    return Response(msgspec.json.encode(reply), media_type="application/json")


@router.get("/subscriber", responses=_returns(SubscriberReport) | {404: {}, 503: {}})
async def subscriber(monitor: TheMonitor, subscriber_id: SubscriberId) -> Response:
    """One subscriber's scores and the reasons for them, with attributes, usage and alerts."""
    if (found := await read_subscriber(monitor, subscriber_id)) is None:
        raise HTTPException(404, "No subscriber has this id.")
    return _json(found)


@router.get("/riskiest", responses=_returns(Riskiest))
async def riskiest(
    monitor: TheMonitor,
    model: ModelName = "churn",
    limit: Annotated[int, Query(ge=1, le=MAX_RISKIEST)] = 100,
) -> Response:
    """The active lines with the highest scores. Opt-outs are left out; caps and holdout are not."""
    ranking = monitor.standings().riskiest(model, limit)
    return _json(Riskiest(model, ranking, monitor.recorder.behind))


@router.get("/alerts", responses=_returns(AlertPage))
async def alerts(monitor: TheMonitor, query: Annotated[AlertPageQuery, Query()]) -> Response:
    """Alerts, newest first. `sent` leaves out those who have opted out since."""
    found = find_alerts(
        monitor.database, query.wanted(monitor.settings.country), query.limit, query.position()
    )
    return _json(AlertPage(found.alerts, cursor(found.more_before)))


@router.get(
    "/alerts.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}}
)
async def export(monitor: TheMonitor, query: Annotated[AlertQuery, Query()]) -> Response:
    """Every alert that passes the filters, as CSV."""
    return StreamingResponse(
        alerts_csv(monitor.database, monitor.settings, query.wanted(monitor.settings.country)),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="alerts.csv"'},
    )


@router.get("/overview", responses=_returns(Overview))
async def overview(monitor: TheMonitor, span: Span = "hour") -> Response:
    """Health, throughput, risk bands over time, and alerts by rule."""
    return _json(await read_overview(monitor, span))


@router.get("/models", responses=_returns(Models) | {503: {}})
async def models(found: TheModels) -> Response:
    """The served versions, drift, and how a version in shadow compares with the live one."""
    if found is None:
        raise UnavailableError("Drift is being measured. Ask again in a moment.")
    return _json(found)


@router.get("/outcomes", responses=_returns(Outcomes) | {503: {}})
async def outcomes(monitor: TheMonitor) -> Response:
    """Each rule's realised precision, and its uplift over the holdout."""
    if monitor.judged is None:
        raise UnavailableError("Outcomes are being added up. Ask again in a moment.")
    return _json(report(monitor.database, monitor.judged))


def describe_api(*, needs_token: bool) -> dict[str, Any]:
    """FastAPI describes the parameters, and msgspec the replies."""
    document = get_openapi(title="Retainer", version="1", routes=router.routes)
    components = document["components"]
    components["schemas"] |= msgspec.json.schema_components(_REPLIES, ref_template=_REFERENCE)[1]
    if needs_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return document
