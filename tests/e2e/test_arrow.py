"""Arrow output is valid, equals pyarrow's reading of the file, and other engines take it."""

import datetime as dt
import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import oracle, plays, random_data
from support.stubs import pb, services


def read_stream(data):
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)
    return table


def cat(rap, file, *options):
    return read_stream(rap("cat", file, "--format", "arrow", *options).stdout)


def assert_equal(got, want):
    assert got.schema == want.schema
    if not got.equals(want):  # To pyarrow a NaN equals nothing.
        oracle.assert_rows(oracle.json_rows(got), oracle.json_rows(want))


def read_parquet(file):
    return pq.ParquetFile(file, arrow_extensions_enabled=True).read()


def assert_engines_take(table):
    assert pl.from_arrow(table).shape == table.shape
    assert duckdb.from_arrow(table).to_arrow_table().shape == table.shape


def test_public_files_equal_pyarrows_reading(rap, parquet_testing):
    files = sorted(parquet_testing.glob("*.parquet"))
    assert files
    others = ["map_no_value.parquet", "nested_structs.rust.parquet"]
    for file in [*files, *(parquet_testing / "other" / name for name in others)]:
        print(file.name)
        table = cat(rap, file)
        assert_equal(table, read_parquet(file))
        if not any(pa.types.is_float16(field.type) for field in table.schema):  # DuckDB has none.
            assert_engines_take(table)


def test_shredded_variants_come_whole_as_the_extension_type(rap, parquet_testing):
    """pyarrow leaves them shredded, so the reference is the encoded value that comes with each."""
    expected = sorted((parquet_testing / "shredded_variant").glob("case-???_row-0.variant.bin"))
    assert expected
    for encoded in expected:
        table = cat(rap, encoded.with_name(encoded.name[:8] + ".parquet"))
        assert table.schema.field("var").metadata[b"ARROW:extension:name"] == b"arrow.parquet.variant"
        value = table["var"][0].as_py()
        assert encoded.read_bytes().startswith(value["metadata"])
        if value["value"][0] & 3 == 0 and value["value"][0] >> 2 != 16:  # Others have several encodings.
            assert value["metadata"] + value["value"] == encoded.read_bytes(), encoded.name


@pytest.mark.parametrize("seed", range(25))
def test_random_files_equal_pyarrows_reading(rap, seed):
    rng = random.Random(seed)
    schema = random_data.random_schema(rng)
    table = random_data.random_table(rng, schema, rng.choice([0, 1, 9, 250]))
    file = rap.folder / "random.parquet"
    pq.write_table(table, file, store_schema=False, **random_data.random_writer_options(rng, schema))
    assert_equal(cat(rap, file), read_parquet(file))


@pytest.mark.parametrize("seed", range(4))
def test_polars_and_duckdb_see_what_they_see_in_pyarrows_table(rap, seed):
    rng = random.Random(seed)
    scalars = [
        kind for kind in random_data.SCALARS if kind not in (pa.float16(), pa.decimal256(60, 5), pa.uuid())
    ]
    table = random_data.random_table(rng, random_data.random_schema(rng, 10, 2, scalars), 60)
    file = rap.folder / "random.parquet"
    pq.write_table(table, file, store_schema=False)
    ours, theirs = rap("cat", file, "--format", "arrow").stdout, read_parquet(file)
    assert pl.read_ipc_stream(ours).equals(pl.from_arrow(theirs))
    assert_equal(*(duckdb.from_arrow(rows).to_arrow_table() for rows in (read_stream(ours), theirs)))


def test_int96_beyond_nanoseconds_comes_in_microseconds(rap):
    table = pa.table({"at": pa.array([dt.datetime(9999, 12, 31), dt.datetime(2025, 6, 1), None])})
    pq.write_table(
        table, rap.folder / "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert_equal(cat(rap, "spark.parquet"), table)


def test_text_that_is_not_utf8_is_an_error_that_names_the_column(rap):
    pq.write_table(pa.table({"raw": [b"\xff"]}), rap.folder / "raw.parquet")
    message = rap.fails("cat", "raw.parquet", "--format", "arrow", "--binary-as-text")
    assert "`raw` has text that is not UTF-8" in message


def test_lookups_give_arrow_on_the_command_line_and_in_pages(rap):
    rng = random.Random(7)
    table = random_data.random_table(rng, random_data.random_schema(rng, 12), 200)
    table = table.append_column("user_id", pa.array(rng.choices("ab", k=200)))
    plays.index_table(rap, "mixed", table, "--key", "user_id")
    stub = services.LookupServiceStub(rap.serve().channel)
    for key in ("a", "absent"):
        want = plays.of_user(read_parquet(rap.folder / "mixed" / "part-0.parquet"), key)
        assert_equal(read_stream(rap("get", "mixed", key, "--format", "arrow").stdout), want)
        request = pb.GetRequest(dataset="mixed", key=pb.Key(text=key), format=pb.FORMAT_ARROW, limit=33)
        pages = [stub.Get(request)]
        while pages[-1].next_cursor:
            request.cursor = pages[-1].next_cursor
            pages.append(stub.Get(request))
        assert_equal(pa.concat_tables(read_stream(page.arrow) for page in pages), want)
