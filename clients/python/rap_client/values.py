"""The typed rows of a response as Python values."""

import datetime as dt
import json
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)


class NanoDatetime(dt.datetime):
    """A timestamp that has digits beyond microseconds."""

    nanosecond: int = 0


class NanoTime(dt.time):
    """A time of day that has digits beyond microseconds."""

    nanosecond: int = 0


def _timestamp(field: Any, value: Any) -> dt.datetime:
    micros, nanos = divmod(value.nanos, 1000)
    moment = (_UTC_EPOCH if "UTC" in field.type else _EPOCH) + dt.timedelta(0, value.seconds, micros)
    if not nanos:
        return moment
    exact = NanoDatetime.combine(moment.date(), moment.timetz())
    exact.nanosecond = nanos
    return exact


def _time(_: Any, value: int) -> dt.time:
    micros, nanos = divmod(value, 1000)
    seconds, micros = divmod(micros, 10**6)
    parts = (seconds // 3600, seconds // 60 % 60, seconds % 60, micros)
    if not nanos:
        return dt.time(*parts)
    exact = NanoTime(*parts)
    exact.nanosecond = nanos
    return exact


def _map(field: Any, value: Any) -> list[tuple[Any, ...]]:
    return [tuple(row(field.children, item.row).values()) for item in value.items]


# The other kinds are Python values already.
_CONVERTERS: dict[str, Callable[[Any, Any], Any]] = {
    "timestamp": _timestamp,
    "date": lambda _, days: _EPOCH.date() + dt.timedelta(days),
    "time": _time,
    "decimal": lambda field, text: Decimal(text) if field.type.startswith("decimal") else int(text),
    "uuid": lambda _, text: uuid.UUID(text),
    "json": lambda _, text: json.loads(text),
    "list": lambda field, value: [_value(field.children[0], item) for item in value.items],
    "row": lambda field, value: row(field.children, value),
    "map": _map,
}


def _value(field: Any, value: Any) -> Any:
    kind = value.WhichOneof("kind")
    if kind is None:
        return None
    convert = _CONVERTERS.get(kind)
    if not convert:
        return getattr(value, kind)
    try:
        return convert(field, getattr(value, kind))
    except (OverflowError, ValueError) as error:
        raise ValueError(
            f"column {field.name!r} has a value that Python cannot hold; use to_arrow()"
        ) from error


def row(fields: Any, message: Any) -> dict[str, Any]:
    return {field.name: _value(field, value) for field, value in zip(fields, message.values, strict=True)}
