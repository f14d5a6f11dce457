"""Parquet's Variant encoding, decoded to the JSON that rap must print."""

import base64
import struct
import uuid
from decimal import Context

import numpy as np

from support import oracle

INTEGER_SIZES = {3: 1, 4: 2, 5: 4, 6: 8}
DECIMAL_SIZES = {8: 4, 9: 8, 10: 16}
TIMESTAMPS = {12: ("us", "Z"), 13: ("us", ""), 18: ("ns", "Z"), 19: ("ns", "")}


def _numbers(data, at, size, count):
    return [int.from_bytes(data[at + i * size : at + (i + 1) * size], "little") for i in range(count)]


def split(data):
    """The names in the metadata that `data` starts with, and the bytes after that."""
    size = (data[0] >> 6) + 1
    (count,) = _numbers(data, 1, size, 1)
    ends = _numbers(data, 1 + size, size, count + 1)
    text = data[1 + size * (count + 2) :]
    return [text[ends[i] : ends[i + 1]].decode() for i in range(count)], text[ends[-1] :]


def _primitive(kind, data):
    def signed(size, at=0):
        return int.from_bytes(data[at : at + size], "little", signed=True)

    if kind < 3:
        return [None, True, False][kind]
    if kind in INTEGER_SIZES:
        return signed(INTEGER_SIZES[kind])
    if kind in DECIMAL_SIZES:
        return Context(prec=40).scaleb(signed(DECIMAL_SIZES[kind], 1), -data[0])
    if kind in TIMESTAMPS:
        return oracle.instant(signed(8), TIMESTAMPS[kind][0]) + TIMESTAMPS[kind][1]
    return {
        7: lambda: struct.unpack_from("<d", data)[0],
        11: lambda: str(np.datetime64(signed(4), "D")),
        14: lambda: oracle.float_value(struct.unpack_from("<f", data)[0], 32),
        15: lambda: base64.b64encode(data[4 : 4 + signed(4)]).decode(),
        16: lambda: data[4 : 4 + signed(4)].decode(),
        17: lambda: oracle.instant(signed(8), "us").split("T")[1],
        20: lambda: str(uuid.UUID(bytes=data[:16])),
    }[kind]()


def decode(names, data):
    """Decimals stay decimal.Decimal."""
    header, basic = divmod(data[0], 4)
    if basic < 2:
        return data[1 : 1 + header].decode() if basic else _primitive(header, data[1:])
    is_object = basic == 2
    count_size = 4 if header >> (4 if is_object else 2) & 1 else 1
    id_size, offset_size = (header >> 2 & 3) + 1 if is_object else 0, (header & 3) + 1
    (count,) = _numbers(data, 1, count_size, 1)
    offsets_at = 1 + count_size + count * id_size
    values = data[offsets_at + (count + 1) * offset_size :]
    items = [decode(names, values[at:]) for at in _numbers(data, offsets_at, offset_size, count)]
    if not is_object:
        return items
    ids = _numbers(data, 1 + count_size, id_size, count)
    return {names[number]: item for number, item in zip(ids, items, strict=True)}


def matches(got, want):
    """`got` is rap's JSON, parsed with decimal.Decimal for its floats."""
    if isinstance(want, dict):
        return (
            isinstance(got, dict)
            and got.keys() == want.keys()
            and all(matches(got[k], want[k]) for k in want)
        )
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(matches, got, want))
    if isinstance(want, float):
        return want == float(got)
    return got == want and isinstance(got, bool) == isinstance(want, bool)
