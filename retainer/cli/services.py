"""`worker` and `serve`."""

from typing import Annotated

import typer

from retainer.cli.app import SERVICES, app
from retainer.cli.logs import log_json


@app.command(rich_help_panel=SERVICES)
def worker() -> None:
    """Score events from Kafka. Run as many as there are input partitions."""
    import uvloop

    from retainer.settings.load import load_settings
    from retainer.stream.service import run_worker

    settings = load_settings()
    log_json()
    uvloop.run(run_worker(settings))


@app.command(rich_help_panel=SERVICES)
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8500,
    grpc_max_threads: Annotated[
        int | None,
        typer.Option(min=1, help="Refuse calls beyond this many at once, and do not queue them."),
    ] = None,
) -> None:
    """Stand in for TensorFlow Serving on one machine."""
    from retainer.settings.load import load_settings

    settings = load_settings().serving
    log_json()

    from retainer.serving import server
    from retainer.serving.repository import ModelRepository

    repository = ModelRepository(settings.models)
    server.serve(repository, f"{host}:{port}", settings.server_tls, grpc_max_threads)
