"""The typed rows of a gRPC reply, in the JSON form that `rap get` prints."""

import base64
import json

from support import oracle

NANOS = 10**9


def _value(field, value):
    kind = value.WhichOneof("kind")
    if kind is None:
        return None
    held = getattr(value, kind)
    match kind:
        case "binary":
            return base64.b64encode(held).decode()
        case "real":
            return oracle.float_value(held)
        case "timestamp":
            return oracle.instant(held.seconds * NANOS + held.nanos, "ns") + (
                "Z" if "UTC" in field.type else ""
            )
        case "date":
            return oracle.instant(held * 86400, "s").split("T")[0]
        case "time":
            return oracle.instant(held, "ns").split("T")[1]
        case "json":
            return json.loads(held)
        case "list":
            return [_value(field.children[0], item) for item in held.items]
        case "map":
            return [_row(field.children, item.row) for item in held.items]
        case "row":
            return _row(field.children, held)
    return held


def _row(fields, row):
    return {field.name: _value(field, value) for field, value in zip(fields, row.values, strict=True)}


def json_rows(reply):
    return [_row(reply.schema.fields, row) for row in reply.rows]
