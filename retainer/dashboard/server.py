"""`retainer dashboard`: the web application, and the process that serves it."""

import asyncio
import signal
import socket
from contextlib import suppress
from functools import partial

import structlog
import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from retainer.dashboard import api, pages
from retainer.dashboard.cache import CachedValue
from retainer.dashboard.guard import Guard, check_address
from retainer.dashboard.models import read_models
from retainer.dashboard.monitor import Monitor, open_monitor
from retainer.kafka.cluster import client_options
from retainer.schemas.errors import RetainerError
from retainer.settings.dashboard import DashboardSettings
from retainer.settings.root import Settings

log = structlog.get_logger()

DEFAULT_PORT = 8050
_MODELS_FRESH_S = 10
_STOP_TIMEOUT_S = 3


def build_app(monitor: Monitor) -> FastAPI:
    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(openapi_url=None)
    app.state.monitor = monitor
    app.state.models = CachedValue(partial(read_models, monitor), _MODELS_FRESH_S)
    app.state.openapi = api.describe_api(needs_token=bool(monitor.settings.dashboard.token))
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    for kind in (RetainerError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, pages.show_error)
    app.add_middleware(Guard, settings=monitor.settings.dashboard)
    return app


async def run_dashboard(settings: Settings) -> None:
    check_address(settings.dashboard)
    client_options(settings.kafka)  # a Kafka that is away is waited for, but one must be named
    address = settings.dashboard.model_copy(
        update={"port": settings.dashboard.port or DEFAULT_PORT}
    )
    settings = settings.model_copy(update={"dashboard": address})
    async with open_monitor(settings) as monitor:
        server = uvicorn.Server(_config(build_app(monitor)))

        def stop(*_: object) -> None:
            server.should_exit = True

        # Uvicorn stops on these and then raises them again, which must not skip the last save.
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        with _listen(address) as listener:
            log.info("listening", url=address.url)
            background = asyncio.create_task(monitor.run())
            background.add_done_callback(stop)
            await server.serve([listener])
        background.cancel()
        with suppress(asyncio.CancelledError):
            await background


def _config(app: FastAPI) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # addresses hold subscribers' ids
        server_header=False,
        timeout_graceful_shutdown=_STOP_TIMEOUT_S,
    )


def _listen(address: DashboardSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise RetainerError(
            f"Cannot listen at {address.url}: {error.strerror}. Set dashboard.port or .host."
        ) from None
