"""The one setting of the user's that the demo takes: the dashboard's token."""

import os
import tomllib
from contextlib import suppress

from retainer.settings.load import parse_settings, settings_path


def users_token() -> str | None:
    """Whatever else is wrong with the settings does not stop the demo."""
    token = os.environ.get("RETAINER_DASHBOARD__TOKEN")
    if token is None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            settings = tomllib.loads(settings_path().read_text(encoding="utf-8-sig"))
            token = settings["dashboard"]["token"]
    parse_settings({"dashboard": {"token": token}})  # refuses a bad one before anything starts
    return token
