"""Python values as the fields of requests."""

import datetime as dt
import numbers
import uuid
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

Scalar = str | bytes | bool | int | float | Decimal | uuid.UUID | dt.date | dt.time
Key = Scalar | tuple[Scalar, ...]
"""A tuple is a composite key. A string may spell a value of any type."""

Condition = tuple[str, str, Scalar | Iterable[Scalar]] | tuple[str, str]
"""("ms", ">=", 1000), ("platform", "in", ["ios", "web"]) or ("ms", "is null")."""

_OPERATORS = {
    "=": "EQUAL",
    "==": "EQUAL",
    "!=": "NOT_EQUAL",
    "<": "LESS",
    "<=": "LESS_OR_EQUAL",
    ">": "GREATER",
    ">=": "GREATER_OR_EQUAL",
    "in": "IN",
    "not in": "NOT_IN",
    "is null": "IS_NULL",
    "is not null": "IS_NOT_NULL",
}


def _spell_time(value: dt.datetime | dt.time) -> str:
    """ISO 8601, with the nanoseconds that our types and pandas's add."""
    kind: Any = dt.datetime if isinstance(value, dt.datetime) else dt.time
    whole, _, rest = kind.isoformat(value, timespec="microseconds").partition(".")
    return f"{whole}.{rest[:6]}{getattr(value, 'nanosecond', 0):03}{rest[6:]}"


def _scalar(value: object) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolean": value}
    if isinstance(value, bytes | bytearray | memoryview):
        return {"binary": bytes(value)}
    if isinstance(value, dt.datetime | dt.time):
        return {"text": _spell_time(value)}
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, numbers.Integral):
        return {"text": str(int(value))}
    if isinstance(value, numbers.Real):
        return {"real": float(value)}
    if isinstance(value, Decimal | uuid.UUID | dt.date):
        return {"text": str(value)}
    raise TypeError(f"{value!r} cannot be a key or a filter's value")


def key(value: Key | None) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {"parts": {"values": [_scalar(part) for part in value]}}
    return _scalar(value)


def many(values: Any, what: str) -> list[Any]:
    """Refuses a lone string, which would be taken a character at a time."""
    if isinstance(values, str | bytes):
        raise TypeError(f"{what} must be a list, not {values!r}")
    return list(values)


def _condition(condition: Condition) -> dict[str, Any]:
    if isinstance(condition, str) or len(condition) not in (2, 3):
        raise TypeError(f'`where` is a list of conditions such as ("ms", ">", 5), not of {condition!r}')
    column, spelling, *values = condition
    operator = _OPERATORS.get(spelling.lower())
    if not operator:
        raise ValueError(f"there is no operator {spelling!r}; use one of: {', '.join(_OPERATORS)}")
    if operator in ("IN", "NOT_IN"):
        if not values:
            raise TypeError(f"{spelling!r} needs a list of values")
        values = many(values[0], f"the value of {spelling!r}")
    return {"column": column, "op": f"OPERATOR_{operator}", "values": [_scalar(value) for value in values]}


def selection(dataset: str, by: str, where: Iterable[Condition]) -> dict[str, Any]:
    conditions = [_condition(condition) for condition in many(where, "`where`")]
    return {"dataset": dataset, "by": by, "filter": {"conditions": conditions}}


def paging(columns: Iterable[str], descending: bool, limit: int | None, cursor: str | None) -> dict[str, Any]:
    if limit is not None and limit < 1:
        raise ValueError("`limit` must be at least 1, or None for every row")
    return {"columns": many(columns, "`columns`"), "descending": descending, "limit": limit, "cursor": cursor}
