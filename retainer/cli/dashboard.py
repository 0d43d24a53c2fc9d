"""`retainer dashboard`."""

import logging

from retainer.cli.app import SERVICES, app
from retainer.cli.logs import log_json


@app.command(rich_help_panel=SERVICES)
def dashboard() -> None:
    """Serve the dashboard and its JSON API."""
    import uvloop

    from retainer.settings.load import load_settings

    settings = load_settings()
    log_json()
    # It logs dozens of lines a second in an outage.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

    from retainer.dashboard.server import run_dashboard

    uvloop.run(run_dashboard(settings))
