"""Seeded random schemas, tables and pyarrow writer options. `rng` is a random.Random."""

import decimal
import math

import numpy as np
import pyarrow as pa

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
SCALARS = [
    *INTEGERS,
    pa.bool_(),
    pa.float16(),
    pa.float32(),
    pa.float64(),
    pa.decimal128(7, 2),
    pa.decimal128(18, 0),
    pa.decimal128(38, 10),
    pa.decimal256(60, 5),
    pa.string(),
    pa.string(),
    pa.string(),
    pa.binary(),
    pa.binary(5),
    pa.uuid(),
    pa.date32(),
    pa.time32("ms"),
    pa.time64("us"),
    pa.time64("ns"),
    pa.timestamp("ms", "UTC"),
    pa.timestamp("us"),
    pa.timestamp("ns", "UTC"),
]
CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
WORDS = ["", "a", "ab", "track:", "Zürich", "国家", " ", '"', "\\", "\n", "\0", "😀", "x" * 40]
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def random_type(rng, depth=2, scalars=SCALARS):
    shape = rng.choice(["scalar"] * 4 + ["list", "struct", "map"]) if depth else "scalar"
    if shape == "list":
        return pa.list_(random_field(rng, "element", depth - 1, scalars))
    if shape == "struct":
        return pa.struct([random_field(rng, f"f{i}", depth - 1, scalars) for i in range(rng.randint(1, 3))])
    if shape == "map":
        return pa.map_(rng.choice([pa.string(), pa.int32()]), random_field(rng, "value", depth - 1, scalars))
    return rng.choice(scalars)


def random_field(rng, name, depth=2, scalars=SCALARS):
    return pa.field(name, random_type(rng, depth, scalars), nullable=rng.random() < 0.7)


def random_schema(rng, columns=6, depth=3, scalars=SCALARS):
    return pa.schema([random_field(rng, f"c{i}", depth, scalars) for i in range(columns)])


def _integer(rng, low, high):
    near_zero = max(low, min(high, rng.randint(-100, 100)))
    return rng.choice([low, high, near_zero, near_zero, rng.randint(low, high), rng.randint(low, high)])


def _scalar(rng, kind):
    types = pa.types
    if types.is_boolean(kind):
        return rng.random() < 0.5
    if types.is_unsigned_integer(kind):
        return _integer(rng, 0, 2**kind.bit_width - 1)
    if types.is_integer(kind):
        return _integer(rng, -(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
    if types.is_floating(kind):
        odd = rng.choice([0.0, -0.0, math.nan, math.inf, -math.inf, 0.1, 1e-7])
        return odd if rng.random() < 0.2 else rng.uniform(-1, 1) * 10 ** rng.randint(-3, 4)
    if types.is_decimal(kind):
        return decimal.Decimal(
            f"{_integer(rng, 1 - 10**kind.precision, 10**kind.precision - 1)}e-{kind.scale}"
        )
    if types.is_string(kind):
        return "".join(rng.choices(WORDS, k=rng.randint(0, 4))) + rng.choice(["", str(rng.randrange(1000))])
    if types.is_binary(kind):
        return rng.randbytes(rng.randint(0, 12))
    if types.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    if types.is_date(kind):
        return _integer(rng, -719162, 2932896)
    if types.is_time(kind):
        return _integer(rng, 0, 86400 * TICKS_PER_SECOND[kind.unit] - 1)
    return _integer(rng, -(9 * 10**9) * TICKS_PER_SECOND[kind.unit], 9 * 10**9 * TICKS_PER_SECOND[kind.unit])


def _scalar_array(rng, kind, nulls):
    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, _scalar_array(rng, pa.binary(16), nulls))
    pool = [_scalar(rng, kind) for _ in range(rng.choice([1, 3, 20, len(nulls) + 1]))]
    values = []
    while len(values) < len(nulls):
        values += [rng.choice(pool)] * rng.choice([1, 1, 1, 1, 1, 2, 12])
    values = [None if null else value for value, null in zip(values, nulls, strict=False)]
    return pa.array(values, pa.float64()).cast(kind) if pa.types.is_floating(kind) else pa.array(values, kind)


def _offsets(lengths):
    return pa.array(np.cumsum([0, *lengths]), pa.int32())


def random_array(rng, field, length):
    """Values with runs, repeats, extremes and a random share of nulls."""
    kind = field.type
    share = rng.choice([0, 0.1, 0.1, 0.5, 0.95]) if field.nullable else 0
    nulls = [rng.random() < share for _ in range(length)]
    mask = pa.array(nulls, pa.bool_())
    if not pa.types.is_nested(kind):
        return _scalar_array(rng, kind, nulls)
    if pa.types.is_struct(kind):
        children = [random_array(rng, child, length) for child in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    lengths = [0 if null else rng.choice([0, 1, 1, 2, 3, 7]) for null in nulls]
    if pa.types.is_list(kind):
        items = random_array(rng, kind.value_field, sum(lengths))
        return pa.ListArray.from_arrays(_offsets(lengths), items, type=kind, mask=mask)
    keys = pa.array([key for n in lengths for key in rng.sample(range(50), n)], pa.int32()).cast(
        kind.key_type
    )
    items = random_array(rng, kind.item_field, sum(lengths))
    return pa.MapArray.from_arrays(_offsets(lengths), keys, items, type=kind, mask=mask)


def random_table(rng, schema, rows):
    return pa.table([random_array(rng, field, rows) for field in schema], schema=schema)


def _leaves(path, kind):
    if pa.types.is_struct(kind):
        return [leaf for child in kind for leaf in _leaves(f"{path}.{child.name}", child.type)]
    if pa.types.is_map(kind):
        keys = _leaves(f"{path}.key_value.key", kind.key_type)
        return keys + _leaves(f"{path}.key_value.value", kind.item_type)
    if pa.types.is_list(kind):
        return _leaves(f"{path}.list.element", kind.value_type)
    return [(path, kind)]


def _encodings(kind):
    types = pa.types
    if types.is_boolean(kind):
        return ["PLAIN", "RLE"]
    if types.is_integer(kind) or types.is_temporal(kind):
        return ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
    if types.is_floating(kind):
        return ["PLAIN", "BYTE_STREAM_SPLIT"]
    if types.is_string(kind) or types.is_binary(kind):
        return ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
    return ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]


def random_writer_options(rng, schema):
    """Arguments for pyarrow.parquet.write_table."""
    leaves = [leaf for field in schema for leaf in _leaves(field.name, field.type)]
    encodings = {path: rng.choice(_encodings(kind)) for path, kind in leaves if rng.random() < 0.6}
    return {
        "compression": rng.choice(CODECS),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 100, 2000, 1 << 20]),
        "write_batch_size": rng.choice([1, 7, 64, 1024]),
        "row_group_size": rng.choice([37, 200, 1 << 20]),
        "dictionary_pagesize_limit": rng.choice([50, 1 << 20]),
        "use_dictionary": [path for path, _ in leaves if path not in encodings],
        "column_encoding": encodings,
        "write_page_index": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
        "write_statistics": rng.random() < 0.7,
    }
