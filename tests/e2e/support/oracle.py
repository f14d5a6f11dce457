"""The JSON that rap must print for data that pyarrow holds."""

import base64
import json
import math
import uuid

import numpy as np
import pyarrow as pa

DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


class Narrow(float):
    """A 16- or 32-bit float. It equals any double that rounds to it, since rap prints it short."""

    def __new__(cls, value, dtype):
        self = super().__new__(cls, value)
        self.dtype = dtype
        return self

    def __eq__(self, other):
        with np.errstate(over="ignore"):
            return isinstance(other, int | float) and float(self.dtype(other)) == float(self)

    def __ne__(self, other):
        return not self == other

    __hash__ = float.__hash__


def float_value(value, width=64):
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value if width == 64 else Narrow(value, np.float32 if width == 32 else np.float16)


def instant(ticks, unit):
    seconds, fraction = divmod(ticks, 10 ** DIGITS[unit])
    return str(np.datetime64(seconds, "s")) + f".{fraction:0{DIGITS[unit]}d}".rstrip("0").rstrip(".")


def _scalars(array):
    """The array's Python values, and the function that gives one its JSON form."""
    kind, types = array.type, pa.types
    if types.is_temporal(kind):
        ticks = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        if types.is_date32(kind):
            return ticks, lambda days: str(np.datetime64(days, "D"))
        if types.is_time(kind):
            return ticks, lambda value: instant(value, kind.unit).split("T")[1]
        if types.is_timestamp(kind):
            return ticks, lambda value: instant(value, kind.unit) + ("Z" if kind.tz else "")
        return ticks, int
    if types.is_floating(kind):
        return array.cast(pa.float64()).to_pylist(), lambda value: float_value(value, kind.bit_width)
    if types.is_decimal(kind):
        return array.to_pylist(), lambda value: f"{value:.{kind.scale}f}"
    return array.to_pylist(), lambda v: base64.b64encode(v).decode() if isinstance(v, bytes) else v


def json_values(array):
    """One JSON value for each element of a pyarrow array."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in json_values(chunk)]
    kind = array.type
    if kind == pa.uuid():
        return [value and str(uuid.UUID(bytes=value)) for value in array.storage.to_pylist()]
    if isinstance(kind, pa.BaseExtensionType):
        return json_values(array.storage)
    if pa.types.is_dictionary(kind):
        return json_values(array.dictionary_decode())
    if not pa.types.is_nested(kind):
        values, convert = _scalars(array)
        return [None if value is None else convert(value) for value in values]

    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        columns = [json_values(array.field(i)) for i in range(len(names))]
        values = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    else:
        items = json_values(array.values)
        if pa.types.is_map(kind):
            items = [dict(zip(("key", "value"), item.values(), strict=True)) for item in items]
        offsets = array.offsets.to_pylist()
        values = [items[offsets[i] : offsets[i + 1]] for i in range(len(array))]
    return [
        value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)
    ]


def json_rows(table):
    """One JSON object for each row of a pyarrow table."""
    columns = [json_values(column) for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def key_text(value):
    """A JSON value as it is typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value)


def same(got, want):
    """Equality that tells 0.0 from -0.0, and true from 1."""
    if isinstance(want, float):
        if type(got) is int and not isinstance(want, Narrow):
            got = float(got)
        is_number = isinstance(got, int | float) and not isinstance(got, bool)
        return is_number and want == got and math.copysign(1, got) == math.copysign(1, want)
    if type(got) is not type(want):
        return False
    if isinstance(want, dict):
        return got.keys() == want.keys() and all(same(got[name], want[name]) for name in want)
    if isinstance(want, list):
        return len(got) == len(want) and all(map(same, got, want))
    return got == want


def assert_rows(got, want):
    """The same rows in the same order."""
    for number, (got_row, want_row) in enumerate(zip(got, want, strict=False)):
        assert same(got_row, want_row), f"row {number}:\n  got  {got_row}\n  want {want_row}"
    assert len(got) == len(want), f"got {len(got)} rows, want {len(want)}"
