"""What a lookup reads, what it keeps, and what it does when a file is not as it was indexed."""

import os
import random

import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.stubs import pb, services

ROWS = 20_000


def noise(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


def write(path, **options):
    path.parent.mkdir(exist_ok=True)
    table = pa.table(
        {
            "id": [f"user-{noise(n // 2, 32)}" for n in range(ROWS)],
            "n": range(ROWS),
            "text": [noise(n, 200) for n in range(ROWS)],
        }
    )
    pq.write_table(table, path, **{"use_dictionary": False, "data_page_size": 20_000} | options)
    return table


@pytest.fixture
def lake(rap):
    path = rap.folder / "lake" / "part-0.parquet"
    table = write(path, write_page_checksum=True, write_batch_size=100)
    rap("index", "lake", "lake", "--key", "id")
    return path, table


def test_only_the_pages_of_wanted_rows_and_columns_are_read(rap, lake):
    _, table = lake
    key = table["id"][5000].as_py()
    rows, stats = rap.rows_and_stats("get", "lake", key)
    assert rows == table.slice(5000, 2).to_pylist()
    assert stats["reads"] == 2
    assert stats["bytes"] < 70_000

    rows, stats = rap.rows_and_stats("get", "lake", key, "--columns", "id,n")
    assert rows == [{"id": key, "n": 5000}, {"id": key, "n": 5001}]
    assert stats["reads"] == 1


def test_absent_key_reads_nothing(rap, lake):
    rows, stats = rap.rows_and_stats("get", "lake", "nobody")
    assert (rows, stats["reads"], stats["bytes"]) == ([], 0, 0)


def test_keys_in_one_page_share_its_read(rap, lake):
    keys = lake[1]["id"][5000:5040:2].to_pylist()
    rows, stats = rap.rows_and_stats("get", "lake", *keys)
    assert [row["n"] for row in rows] == list(range(5000, 5040))
    assert stats["reads"] == 2


@pytest.mark.parametrize(("cache", "second_reads"), [("0", 2), ("1GB", 0)])
def test_cache_spares_the_second_read(rap, lake, cache, second_reads):
    lookups = services.LookupServiceStub(rap.serve("--cache", cache).channel)
    request = pb.GetRequest(dataset="lake", key=pb.Key(text=lake[1]["id"][7].as_py()))
    first, second = lookups.Get(request), lookups.Get(request)
    assert (first.stats.reads, second.stats.reads) == (2, second_reads)
    assert first.rows == second.rows


@pytest.mark.parametrize("change", ["replaced", "truncated", "removed"])
def test_changed_file_is_an_error_even_when_cached(rap, lake, change):
    path, table = lake
    key = table["id"][0].as_py()
    lookups = services.LookupServiceStub(rap.serve().channel)
    request = pb.GetRequest(dataset="lake", key=pb.Key(text=key))
    assert len(lookups.Get(request).rows) == 2

    if change == "replaced":
        pq.write_table(table.slice(2), path)
    elif change == "truncated":
        os.truncate(path, 1000)
    else:
        path.unlink()
    with pytest.raises(grpc.RpcError) as error:
        lookups.Get(request)
    assert error.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    for message in (error.value.details(), rap.fails("get", "lake", key)):
        assert "part-0.parquet" in message
        assert "rap index lake" in message


def test_bit_rot_that_keeps_size_and_time_is_caught_by_the_page_checksum(rap, lake):
    path, table = lake
    before = path.stat()
    data = bytearray(path.read_bytes())
    data[pq.read_metadata(path).row_group(0).column(2).data_page_offset + 2000] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    message = rap.fails("get", "lake", table["id"][0].as_py())
    assert "part-0.parquet" in message
    assert "checksum" in message


def test_rows_spread_over_more_pages_than_one_portion_holds(rap):
    (rap.folder / "lake").mkdir()
    padding = "x" * 10_000
    table = pa.table({"id": [n % 50 for n in range(8000)], "text": [f"{n}{padding}" for n in range(8000)]})
    options = {"compression": "none", "use_dictionary": False, "write_batch_size": 50}
    pq.write_table(table, rap.folder / "lake" / "wide.parquet", **options)
    rap("index", "lake", "lake", "--key", "id")
    rows = rap.rows("get", "lake", 7, 3)
    assert [row["text"].rstrip("x") for row in rows] == [str(n) for k in (7, 3) for n in range(k, 8000, 50)]
