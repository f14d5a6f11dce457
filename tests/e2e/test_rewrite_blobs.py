"""--blob packs columns into one that other programs can unpack."""

import datetime as dt
import json
import random
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2, json_format, message_factory

from support import oracle, random_data
from support.rewritten import connect, files_of, indexed_rows, read, rewrite, write

# A Variant has no long decimal or nanosecond time, and shows other decimals and half floats otherwise.
VARIANT_SCALARS = [
    kind
    for kind in random_data.SCALARS
    if not pa.types.is_decimal(kind) and kind not in (pa.time64("ns"), pa.float16())
]


def random_source(rap, seed, scalars):
    rng = random.Random(seed)
    table = random_data.random_table(rng, random_data.random_schema(rng, scalars=scalars), 120)
    write(rap.folder / "in" / "0.parquet", table.add_column(0, "k", [[n // 7 for n in range(120)]]))
    return [{"k": n // 7, "c0": row.pop("c0"), "b": row} for n, row in enumerate(oracle.json_rows(table))]


BLOB = ["--key", "k", "--blob", "b=c1,c2,c3,c4,c5"]


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, []),
        (1, ["--layout", "frames"]),
        (2, ["--shred", "c2,c4"]),
        (3, ["--shred", "c1,c5", "--layout", "interleaved"]),
        (4, ["--shred", "c1,c2,c3,c4,c5", "--layout", "page-per-key"]),
    ],
)
def test_variant_holds_any_nesting(rap, seed, options):
    expected = random_source(rap, seed, VARIANT_SCALARS)
    rewrite(rap, "in", "out", *BLOB, *options)
    oracle.assert_rows(indexed_rows(rap, "d", "out", "k"), expected)
    assert len(read(rap.folder / "out")) == len(expected)


def test_json_holds_every_type(rap):
    expected = random_source(rap, 5, random_data.SCALARS)
    rewrite(rap, "in", "out", *BLOB, "--blob-format", "json")
    rows = oracle.json_rows(read(rap.folder / "out"))
    oracle.assert_rows([row | {"b": json.loads(row["b"])} for row in rows], expected)


@pytest.fixture
def orders(rap):
    table = pa.table(
        {
            "k": [n // 50 for n in range(500)],
            "price": pa.array([Decimal(n) / 4 if n % 5 else None for n in range(500)], pa.decimal128(9, 2)),
            "at": pa.array(range(500), pa.timestamp("ms")),
            "Ship To": [{"city": "Zürich" * (n % 40), "zip": n or None} for n in range(500)],
            "sizes": [[None, [], [n, None]][n % 3] for n in range(500)],
            "big": pa.array([2**64 - 1 - n for n in range(500)], pa.uint64()),
        }
    )
    write(rap.folder / "in" / "0.parquet", table)
    return table


ORDER_BLOB = ["--key", "k", "--blob", "b=price,at,Ship To,sizes,big"]


@pytest.mark.parametrize("shred", [[], ["--shred", "price,sizes"]])
def test_duckdb_reads_the_variant_and_a_key_is_one_read(rap, orders, shred):
    rewrite(rap, "in", "out", *ORDER_BLOB, *shred, "--layout", "interleaved")
    fields = """b.price::DECIMAL(9, 2), b['at']::TIMESTAMP, b['Ship To'].city::TEXT, b.sizes::BIGINT[],
                b.big::UBIGINT"""
    got = connect().sql(f"SELECT {fields} FROM '{rap.folder}/out/*.parquet'").fetchall()
    assert got == [
        (r["price"], r["at"], r["Ship To"]["city"], r["sizes"], r["big"]) for r in orders.to_pylist()
    ]
    leaves = pq.read_metadata(files_of(rap.folder / "out")[0]).schema
    assert ("b.typed_value.price.typed_value" in [leaf.path for leaf in leaves]) == bool(shred)
    rap("index", "d", "out", "--key", "k")
    rows, stats = rap.rows_and_stats("get", "d", 3)
    assert (len(rows), rows[1]["b"]["price"], stats["reads"]) == (50, 37.75, 1)


def test_shredded_variant_inside_a_cogroup(rap, orders):
    rewrite(rap, "in", "out", "--key", "k", "--blob", "b=at,big", "--shred", "big", "--cogroup")
    blobs = [row["b"] for group in indexed_rows(rap, "d", "out", "k") for row in group["rows"]]
    assert blobs == oracle.json_rows(orders.select(["at", "big"]))


def test_protobuf_is_read_by_the_schema_in_the_footer(rap, orders):
    rewrite(rap, "in", "out", *ORDER_BLOB, "--blob-format", "protobuf")
    (file,) = files_of(rap.folder / "out")
    (rap.folder / "b.proto").write_bytes(pq.read_metadata(file).metadata[b"rap.proto.b"])
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_out=b.set", "b.proto"]
    subprocess.run(protoc, cwd=rap.folder, check=True)
    described = descriptor_pb2.FileDescriptorSet.FromString((rap.folder / "b.set").read_bytes())
    blob = message_factory.GetMessages(described.file)["Blob"]

    messages = [blob.FromString(value) for value in read(rap.folder / "out")["b"].to_pylist()]
    for message, row in zip(messages, orders.to_pylist(), strict=True):
        assert (Decimal(message.price) if message.HasField("price") else None) == row["price"]
        assert dt.datetime(1970, 1, 1) + dt.timedelta(milliseconds=message.at) == row["at"]
        assert (message.ship_To_3.city, message.big) == (row["Ship To"]["city"], row["big"])
    sizes = [json_format.MessageToDict(message).get("sizes") for message in messages[:3]]
    assert sizes == [None, {}, {"item": [{"value": "2"}, {}]}]


def test_quoted_names_with_commas_go_into_blobs_and_groups(rap):
    write(rap.folder / "in.parquet", {"k": [1], "a,b": [2], "c,d": [3]})
    options = ["--key", "k", "--layout", "frames", "--blob", 'x="a,b"', "--group", '"c,d",x']
    rewrite(rap, "in.parquet", "out", *options)
    assert rap.rows("cat", *files_of(rap.folder / "out")) == [{"k": 1, "x": {"a,b": 2}, "c,d": 3}]


def test_int96_is_packed_as_microseconds_or_refused(rap):
    def write_times(name, times):
        write(rap.folder / name, {"k": [1], "t": times}, use_deprecated_int96_timestamps=True)

    write_times("last.parquet", [dt.datetime.max])
    rewrite(rap, "last.parquet", "out", "--blob", "b=t")
    assert rap.rows("cat", *files_of(rap.folder / "out")) == [
        {"k": 1, "b": {"t": "9999-12-31T23:59:59.999999Z"}}
    ]
    write_times("fine.parquet", pa.array([1], pa.timestamp("ns")))
    assert "--blob-format json" in rap.fails("rewrite", "fine.parquet", "other", "--blob", "b=t")


def test_value_that_a_variant_cannot_hold_is_refused(rap):
    write(rap.folder / "in.parquet", {"k": [1], "time": pa.array([1], pa.time64("ns"))})
    message = rap.fails("rewrite", "in.parquet", "out", "--blob", "b=time")
    assert "time" in message
    assert "--blob-format json" in message
