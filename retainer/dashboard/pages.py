"""The pages. Each is rendered whole; in the browser, `live.js` fetches it again and again."""

from typing import Annotated, Any, get_args
from urllib.parse import parse_qs, urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException as StarletteException

from retainer.dashboard import charts, guard, wording
from retainer.dashboard.monitor import PULSES, Monitor
from retainer.dashboard.outcomes import report
from retainer.dashboard.overview import ALERT_DAYS, read_health, read_overview
from retainer.dashboard.requests import AlertPageQuery, SubscriberId, TheModels, TheMonitor, cursor
from retainer.dashboard.subscriber import read_subscriber
from retainer.insights.alert_log import AlertFilter, AlertStatus, count_alerts, find_alerts
from retainer.insights.band_history import Span
from retainer.insights.drift import LEAST_SUBSCRIBERS
from retainer.insights.scoreboard import BANDS, band_of
from retainer.schemas.contract import MODELS
from retainer.schemas.predictions import PREDICTIONS

router = APIRouter()

_LATEST_ALERTS = 6
_RISKIEST = 25
_MAX_FORM_BYTES = 2048
_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= wording.FILTERS
_templates.globals |= {"charts": charts, "words": wording, "band_of": band_of, "BANDS": BANDS}
_templates.globals["PREDICTIONS"] = PREDICTIONS


def _render(name: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(f"{name}.html").render(page=name, **values), status)


async def _page(monitor: Monitor, name: str, status: int = 200, **values: Any) -> Response:
    health = await read_health(monitor)
    return _render(name, status, health=health, zone=monitor.settings.time_zone, **values)


@router.get("/")
async def overview(monitor: TheMonitor, span: Span = "hour") -> Response:
    return await _page(
        monitor,
        "overview",
        overview=await read_overview(monitor, span),
        span=span,
        pulse=charts.sparkline(list(monitor.pulses), PULSES),
        alert_days=ALERT_DAYS,
        latest=find_alerts(monitor.database, AlertFilter("sent"), _LATEST_ALERTS).alerts,
    )


@router.get("/alerts")
async def alerts(monitor: TheMonitor, query: Annotated[AlertPageQuery, Query()]) -> Response:
    found = find_alerts(
        monitor.database, query.wanted(monitor.settings.country), query.limit, query.position()
    )
    filters = query.model_dump(exclude_defaults=True, exclude={"before", "limit"})
    rules = {*monitor.settings.rules, *(key.rule for key in count_alerts(monitor.database))}
    return await _page(
        monitor,
        "alerts",
        alerts=found.alerts,
        query=query,
        filters=urlencode(filters),
        older=found.more_before and urlencode(filters | {"before": cursor(found.more_before)}),
        rules=sorted(rules | {query.rule} - {""}),
        statuses=get_args(AlertStatus),
    )


@router.get("/subscribers")
async def subscribers(monitor: TheMonitor) -> Response:
    riskiest = {model: monitor.standings().riskiest(model, _RISKIEST) for model in MODELS}
    return await _page(monitor, "subscribers", riskiest=riskiest)


@router.get("/subscriber")
async def subscriber(monitor: TheMonitor, subscriber_id: SubscriberId) -> Response:
    if (found := await read_subscriber(monitor, subscriber_id)) is None:
        raise HTTPException(404, f"No subscriber has the id “{subscriber_id}”.")
    declared, feeds = monitor.settings.attributes, monitor.settings.all_feeds
    return await _page(monitor, "subscriber", it=found, declared=declared, feeds=feeds)


@router.get("/models")
async def models(monitor: TheMonitor, found: TheModels) -> Response:
    outcomes = None if monitor.judged is None else report(monitor.database, monitor.judged)
    return await _page(monitor, "models", found=found, outcomes=outcomes, least=LEAST_SUBSCRIBERS)


@router.get("/docs")
async def docs(monitor: TheMonitor, request: Request) -> Response:
    return await _page(monitor, "docs", api=request.app.state.openapi)


@router.get("/openapi.json")
async def openapi(request: Request) -> Response:
    return JSONResponse(request.app.state.openapi)


@router.get("/healthz")
async def healthz() -> Response:
    return JSONResponse({"alive": True})


@router.get("/login")
async def login(monitor: TheMonitor) -> Response:
    if monitor.settings.dashboard.token is None:
        return RedirectResponse("/", 303)
    return _render("login", refused=False)


@router.post("/login")
async def sign_in(monitor: TheMonitor, request: Request) -> Response:
    form = b""
    async for chunk in request.stream():
        if len(form := form + chunk) > _MAX_FORM_BYTES:
            break
    offered = parse_qs(form.decode("latin-1")).get("token", [""])[0]
    if not guard.is_token(monitor.settings.dashboard, offered):
        return _render("login", 401, refused=True)
    response = RedirectResponse("/", 303)
    key, is_secure = guard.session_key(monitor.settings.dashboard), request.url.scheme == "https"
    # Lax, so that a link from a call-centre screen opens. No route changes anything.
    response.set_cookie(guard.COOKIE, key, httponly=True, samesite="lax", secure=is_secure)
    return response


async def show_error(request: Request, error: Exception) -> Response:
    """As JSON under /api, and as a page elsewhere."""
    status, detail = 503, str(error)  # a server is away
    if isinstance(error, StarletteException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())
    if request.url.path.startswith(("/api/", "/static/")):
        return JSONResponse({"detail": detail}, status)
    return await _page(request.app.state.monitor, "error", status, code=status, detail=detail)
