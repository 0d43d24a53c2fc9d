"""Alerts as CSV, a page at a time, so that memory stays flat however many there are."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import msgspec
import polars as pl

from retainer.files.spreadsheets import as_text
from retainer.insights.alert_log import AlertFilter, find_alerts
from retainer.insights.database import Database
from retainer.schemas.outputs import Alert
from retainer.settings.root import Settings

_PAGE = 2000
_FIELDS = [field for field in Alert.__struct_fields__ if field != "attributes"]


async def alerts_csv(
    database: Database, settings: Settings, wanted: AlertFilter
) -> AsyncIterator[str]:
    copied = dict.fromkeys(name for r in settings.rules.values() for name in r.copy_attributes)
    columns = dict.fromkeys([*_FIELDS, *(f"attributes.{name}" for name in copied)], pl.String)
    before, is_first = None, True
    yield "\ufeff"  # without it, Excel takes the file for the local code page
    while is_first or before:
        alerts, before = find_alerts(database, wanted, _PAGE, before)
        rows = [_cells(message, list(copied)) for message in msgspec.to_builtins(alerts)]
        yield as_text(pl.DataFrame(rows, columns, orient="row")).write_csv(include_header=is_first)
        is_first = False
        await asyncio.sleep(0)  # lets scores and other requests in


def _cells(message: dict[str, Any], copied: list[str]) -> list[str | None]:
    attributes = message.get("attributes", {})
    return [_cell(v) for v in (*map(message.get, _FIELDS), *map(attributes.get, copied))]


def _cell(value: Any) -> str | None:
    if isinstance(value, list):
        return "; ".join(value) or None
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode()
