"""Dates, times and decimals, by the names that Avro, Kafka Connect and Debezium give them."""

import base64
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

_MS, _US, _NS = 10**3, 10**6, 10**9  # in a second
_LOCAL_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_EPOCH = _LOCAL_EPOCH.replace(tzinfo=UTC)
_MAX_DECIMAL_BYTES, _MAX_SCALE = 128, 1000

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_DECIMALS = ("decimal", f"{_CONNECT}Decimal")
_OWN_SCALE = "io.debezium.data.VariableScaleDecimal"


def _date(days: int) -> date:
    return _EPOCH.date() + timedelta(days)


def _moment(epoch: datetime, per_s: int, count: int) -> datetime:
    return epoch + timedelta(microseconds=count * _US // per_s)


def _time_of_day(per_s: int, count: int) -> str:
    if not 0 <= count < 86_400 * per_s:
        raise ValueError
    return _moment(_LOCAL_EPOCH, per_s, count).time().isoformat()


def _seconds(per_s: int, count: int) -> float:
    return count / per_s


_FROM_INTEGER: dict[str, Callable[[int], Any]] = {
    "date": _date,
    "timestamp-millis": partial(_moment, _EPOCH, _MS),
    "timestamp-micros": partial(_moment, _EPOCH, _US),
    "timestamp-nanos": partial(_moment, _EPOCH, _NS),
    "local-timestamp-millis": partial(_moment, _LOCAL_EPOCH, _MS),
    "local-timestamp-micros": partial(_moment, _LOCAL_EPOCH, _US),
    "local-timestamp-nanos": partial(_moment, _LOCAL_EPOCH, _NS),
    "time-millis": partial(_time_of_day, _MS),
    "time-micros": partial(_time_of_day, _US),
    f"{_CONNECT}Date": _date,
    f"{_CONNECT}Timestamp": partial(_moment, _EPOCH, _MS),
    f"{_CONNECT}Time": partial(_time_of_day, _MS),
    f"{_DEBEZIUM}Date": _date,
    # These come from columns without a zone. Those with one come as ISO text.
    f"{_DEBEZIUM}Timestamp": partial(_moment, _LOCAL_EPOCH, _MS),
    f"{_DEBEZIUM}MicroTimestamp": partial(_moment, _LOCAL_EPOCH, _US),
    f"{_DEBEZIUM}NanoTimestamp": partial(_moment, _LOCAL_EPOCH, _NS),
    f"{_DEBEZIUM}Time": partial(_time_of_day, _MS),
    f"{_DEBEZIUM}MicroTime": partial(_time_of_day, _US),
    f"{_DEBEZIUM}NanoTime": partial(_time_of_day, _NS),
    f"{_DEBEZIUM}MicroDuration": partial(_seconds, _US),
    f"{_DEBEZIUM}NanoDuration": partial(_seconds, _NS),
}


def is_logical(name: Any) -> bool:
    return isinstance(name, str) and (name in _FROM_INTEGER or name in (*_DECIMALS, _OWN_SCALE))


def logical_value(name: str, value: Any, scale: Any = 0) -> Any:
    """One that is out of range becomes text that no field takes, so it costs only its field."""
    try:
        if name in _FROM_INTEGER and type(value) is int:
            return _FROM_INTEGER[name](value)
        if name in _DECIMALS and isinstance(value, bytes | str):  # else it is a number already
            return _decimal(value, scale)
        if name == _OWN_SCALE and isinstance(value, dict):
            return _decimal(value["value"], value["scale"])
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return f"<bad {name.rpartition('.')[2]}>"
    return value


def _decimal(unscaled: bytes | str, scale: Any) -> Decimal:
    digits = base64.b64decode(unscaled, validate=True) if isinstance(unscaled, str) else unscaled
    if len(digits) > _MAX_DECIMAL_BYTES or abs(int(scale)) > _MAX_SCALE:
        raise ValueError
    return Decimal(f"{int.from_bytes(digits, signed=True)}e{-int(scale)}")  # exact, unlike scaleb


def scale_in(parameters: Any) -> Any:
    """Of a Kafka Connect schema."""
    return parameters.get("scale", 0) if isinstance(parameters, dict) else 0
