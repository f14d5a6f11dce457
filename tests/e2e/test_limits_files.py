"""The limits of docs/limits.md that files, tables and stores meet, each under a cap on memory and time."""

import json
import random
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import footers
from support.capped import CappedRap
from support.gate import Gate
from support.mock_server import MockServer
from support.program import wait_until
from support.tables import folder_of, iceberg_catalog, plans, spark_table

MB = 1 << 20


@pytest.fixture
def rap(tmp_path):
    return CappedRap(tmp_path)


def write(rap, columns, name="a.parquet", **options):
    pq.write_table(pa.table(columns), rap.folder / name, **{"store_schema": False} | options)
    return rap.folder / name


def edited(rap, columns, edit):
    path = write(rap, columns)
    body, footer = footers.split(path.read_bytes())
    edit(footer)
    path.write_bytes(footers.join(body, footer))
    return path


def of_pages(rap, columns, header, page, copies=1, rows=1):
    """A file of one column like `columns`, whose pages are copies of this one."""
    path = write(rap, columns, compression="none", use_dictionary=False)
    _, footer = footers.split(path.read_bytes())
    pages = (footers.encode({1: 0, 2: len(page), 3: len(page)} | header) + page) * copies
    footers.chunks(footer)[0][footers.METADATA].update(
        {footers.NUM_VALUES: header[footers.DATA_HEADER][1] * copies, footers.COMPRESSED_SIZE: len(pages)}
    )
    footer[footers.NUM_ROWS] = footer[footers.ROW_GROUPS][0][footers.GROUP_ROWS] = rows
    path.write_bytes(footers.join(b"PAR1" + pages, footer))
    return path


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(size)
    return path


def repeated(flag, values):
    return [word for value in values for word in (flag, value)]


# ---- Parquet ----


def test_footer(rap):
    size = 256 * MB + 1
    with open(sparse(rap.folder / "a.parquet", 4 + size), "r+b") as file:
        file.write(b"PAR1")
        file.seek(4 + size)
        file.write(size.to_bytes(4, "little") + b"PAR1")
    assert "the limit is 268435456" in rap.fails("cat", "a.parquet")


def test_page(rap):
    header = {footers.PAGE_RAW_SIZE: 1024 * MB + 1, footers.DATA_HEADER: {1: 1, 2: 0, 3: 3, 4: 3}}
    assert "the limit is 1073741824" in rap.fails("cat", of_pages(rap, {"k": [1]}, header, bytes(16)))


def test_page_header(rap):
    """Old writers put a page's least and greatest value in its header, however long."""
    page = b"\x02\0\0\0\x02\x01" + (7).to_bytes(8, "little")

    def with_statistics(size):
        header = {footers.DATA_HEADER: {1: 1, 2: 0, 3: 3, 4: 3, 5: {1: bytes(size)}}}
        return of_pages(rap, {"k": [1]}, header, page)

    assert rap.rows("cat", with_statistics(15 * MB)) == [{"k": 7}]
    assert "16 MB" in rap.fails("cat", with_statistics(33 * MB))


@pytest.mark.parametrize(("kind", "most"), [("struct", 123), ("list", 61)])
def test_nesting_of_a_schema(rap, kind, most):
    def nested(depth):
        return 7 if not depth else {"s": nested(depth - 1)} if kind == "struct" else [nested(depth - 1)]

    rap("index", "d", write(rap, {"k": [1], "v": [nested(most)]}), "--key", "k")
    assert rap.rows("get", "d", 1) == [{"k": 1, "v": nested(most)}]
    assert "nested more than 124 deep" in rap.fails("cat", write(rap, {"v": [nested(most + 1)]}))


def test_nesting_of_a_variant(rap):
    def nested(depth):
        value = b"\0"
        for _ in range(depth):
            value = b"\x07\x01\0\0" + len(value).to_bytes(2, "little") + value
        parts = {"v": [{"metadata": b"\x01\0\0", "value": value}]}
        return edited(rap, parts, lambda footer: footer[footers.SCHEMA][1].update({10: {16: {}}}))

    assert rap("cat", nested(1000)).stdout == b'{"v":' + b"[" * 1000 + b"null" + b"]" * 1000 + b"}\n"
    assert "nested more than 1000 deep" in rap.fails("cat", nested(1001))


@pytest.mark.parametrize(("stored", "most"), [(bytes([12]), 4096), (12, 38)])
def test_digits_of_a_decimal(rap, stored, most):
    def with_digits(digits):
        annotation = {7: 0, 8: digits, 10: {5: {1: 0, 2: digits}}}
        return edited(rap, {"d": [stored]}, lambda footer: footer[footers.SCHEMA][1].update(annotation))

    assert rap.rows("cat", with_digits(most)) == [{"d": "12"}]
    assert f"DECIMAL({most + 1}, 0)" in rap.fails("cat", with_digits(most + 1))


def test_values_of_a_column_in_one_row(rap):
    count = (1 << 26) + 1
    levels = [b"\x02\x00" + footers.varint((count - 1) << 1) + b"\x01", footers.varint(count << 1) + b"\x02"]
    page = b"".join(len(runs).to_bytes(4, "little") + runs for runs in levels)
    path = of_pages(rap, {"l": [[None]]}, {footers.DATA_HEADER: {1: count, 2: 0, 3: 3, 4: 3}}, page)
    assert "more than 67108864 values" in rap.fails("cat", path)


# ---- Indexing ----


def test_rows_of_a_file(rap):
    nulls = footers.varint(1 << 31) + b"\0"
    header = {footers.DATA_HEADER: {1: 1 << 30, 2: 0, 3: 3, 4: 3}}
    path = of_pages(rap, {"k": [1]}, header, len(nulls).to_bytes(4, "little") + nulls, copies=4, rows=1 << 32)
    assert "the limit for one file is 4294967295" in rap.fails("index", "d", path, "--key", "k")


def test_size_of_a_key(rap):
    key = "k" * 65_530
    rap("index", "d", write(rap, {"k": [key]}), "--key", "k")
    assert rap.rows("get", "d", key) == [{"k": key}]
    assert "at most 65536 bytes" in rap.fails("get", "d", "k" * 65_537)
    path = write(rap, {"k": [1], "long": ["k" * 65_537]})
    assert "at most 65536" in rap.fails("index", "e", path, "--key", "long")
    assert "at most 65536" in rap.fails("index", "e", path, "--key", "k", "--by", "long")


@pytest.mark.parametrize("flag", ["--key", "--by", "--cover", "--aggregate"])
def test_columns_of_an_index(rap, flag):
    path = write(rap, {"k": [1]} | {f"c{n}": [n] for n in range(65)})
    values = [f"sum(c{n})" if flag == "--aggregate" else f"c{n}" for n in range(65)]
    command = ["index", "d", path, *([] if flag == "--key" else ["--key", "k"])]
    assert f"{flag} is given 65 times, and the limit is 64" in rap.fails(*command, *repeated(flag, values))
    rap(*command, *repeated(flag, values[:64]))


def test_covered_values_of_a_row(rap):
    path = write(rap, {"k": [1], "v": ["v" * (64 * MB + 1)]}, use_dictionary=False, write_statistics=False)
    assert "the limit is 67108864" in rap.fails("index", "d", path, "--key", "k", "--cover", "v")


def test_names_of_datasets_and_jobs(rap):
    source = [write(rap, {"k": [1]}), "--key", "k"]
    rap("index", "d" * 128, *source, "--job", "j" * 128, "--part", "0/1")
    assert rap.rows("get", "d" * 128, 1) == [{"k": 1}]
    assert "up to 128" in rap.fails("index", "d" * 129, *source)
    assert "up to 128" in rap.run("index", "d", *source, "--job", "j" * 129, "--part", "0/1").stderr.decode()


# ---- Rewriting ----


def test_folders_of_a_rewrite(rap):
    path = write(rap, {"p": range(100_001), "v": range(100_001)})
    assert "more than 100000 folders" in rap.fails("rewrite", path, "out", "--partition-by", "p")


def test_name_of_a_folder(rap):
    rap("rewrite", write(rap, {"p": ["p" * 253], "v": [1]}), "out", "--partition-by", "p")
    path = write(rap, {"p": ["p" * 254], "v": [1]})
    assert "more than 255 bytes" in rap.fails("rewrite", path, "out2", "--partition-by", "p")


def test_columns_of_a_curve(rap):
    names = [f"c{n}" for n in range(9)]
    command = ["rewrite", write(rap, {name: [1, 2] for name in names}), "out", "--cluster-by"]
    assert "from 2 to 8 columns" in rap.fails(*command, ",".join(names), status=2)
    rap(*command, ",".join(names[:8]))


def test_cogrouped_rows_of_a_key(rap):
    path = write(rap, {"k": [1] * 20_000, "v": [f"{n:01000}" for n in range(20_000)]})
    error = rap.fails("rewrite", path, "out", "--key", "k", "--cogroup", "--memory", "16MB")
    assert "too much to cogroup" in error and "raise --memory" in error


@pytest.mark.parametrize(("layout", "most"), [("frames", 48 << 10), ("plain", 32 * MB)])
def test_ordered_categories(rap, layout, most):
    def source(size):
        """A dictionary has four bytes of length for each value."""
        values = [letter * (most // 4 - 4) for letter in "abc"] + ["d" * (size - most // 4 * 3 - 4)]
        column = pa.DictionaryArray.from_arrays([0], values, ordered=True)
        return write(rap, {"k": [1], "c": column}, store_schema=True, dictionary_pagesize_limit=2 * most)

    options = ["--key", "k", "--layout", layout]
    rap("rewrite", source(most), "out", *options)
    error = rap.fails("rewrite", source(most + 1), "out2", *options)
    assert "categories of `c`" in error and "too many" in error


def test_manifest_of_a_copy(rap):
    sparse(rap.folder / "out" / "_rap_manifest", 1024 * MB + 1)
    error = rap.fails("rewrite", write(rap, {"k": [1]}), "out", "--sync")
    assert "_rap_manifest" in error and "the limit of 1.0 GB" in error


def test_list_of_used_columns(rap):
    path = write(rap, {"k": [1]})
    assert "longer than 16 MB" in rap.fails("inspect", path, "--used-columns", "/dev/zero")


# ---- Tables ----


def test_log_file_of_a_table(rap):
    sparse(rap.folder / "table" / "_delta_log" / f"{0:020}.json", 1024 * MB + 1)
    assert "the limit of 1.0 GB" in rap.fails("index", "d", "table", "--key", "k")


def test_nesting_of_a_tables_schema(rap):
    kind = "long"
    for _ in range(130):
        kind = {"type": "array", "elementType": kind, "containsNull": True}
    fields = [{"name": "k", "type": kind, "nullable": True, "metadata": {}}]
    schema = json.dumps({"type": "struct", "fields": fields})
    actions = [
        {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
        {"metaData": {"id": "t", "format": {"provider": "parquet"}, "schemaString": schema}},
    ]
    commit = sparse(rap.folder / "table" / "_delta_log" / f"{0:020}.json", 0)
    commit.write_text("\n".join(map(json.dumps, actions)))
    assert "nests more than 128 deep" in rap.fails("index", "d", "table", "--key", "k")


def test_properties_of_a_hudi_table(rap):
    spark_table("hudi_v6", rap.folder / "table", 0)
    path = rap.folder / "table" / ".hoodie" / "hoodie.properties"
    text = path.read_bytes() + b"\n#"
    path.write_bytes(text.ljust(64 * MB))
    rap("index", "d", "table", "--key", "id")
    path.write_bytes(text.ljust(64 * MB + 1))
    assert "the limit of 64" in rap.fails("index", "e", "table", "--key", "id")


@pytest.fixture
def iceberg(rap):
    table = iceberg_catalog(rap.folder / "warehouse").create_table("db.t", plans([0]).schema)
    table.append(plans([1]))
    return table


def test_moves_of_iceberg_metadata(rap, iceberg):
    def move(number):
        """As engines that put the commit of the property in the old folder."""
        old = Path(iceberg.metadata_location.removeprefix("file://")).parent
        new = rap.folder / f"log-{number}"
        iceberg.transaction().set_properties({"write.metadata.path": new.as_uri()}).commit_transaction()
        shutil.copy(*new.glob("*.json"), old)
        iceberg.transaction().set_properties({"move": str(number)}).commit_transaction()

    for number in range(8):
        move(number)
    rap("index", "d", folder_of(iceberg), "--key", "id")
    move(8)
    assert "more than 8 times" in rap.fails("index", "e", folder_of(iceberg), "--key", "id")


def test_iceberg_metadata_files_with_no_number(rap, iceberg):
    folder = folder_of(iceberg) / "metadata"
    first, last = sorted(folder.glob("*.metadata.json"))
    newest, *older = (folder / f"{uuid.UUID(int=number)}.metadata.json" for number in range(1002))
    for path in older[1:]:
        shutil.copy(first, path)
    first.unlink()
    last.rename(newest).touch()
    rap("index", "d", folder.parent, "--key", "id")
    shutil.copy2(older[1], older[0])
    assert "more than 1000 metadata files" in rap.fails("index", "e", folder.parent, "--key", "id")


def test_equality_deletes(rap):
    spark_table("iceberg_equality", rap.folder / "table", 1)
    (path,) = (p for p in (rap.folder / "table").rglob("*.parquet") if pq.read_schema(p).names == ["id"])
    rows = pa.table([pa.nulls(10_000_001, pa.int32())], schema=pq.read_schema(path))
    with pq.ParquetWriter(path, rows.schema) as writer:
        for _ in range(10):
            writer.write_table(rows)
    assert "limit of 100000000 equality deletes" in rap.fails("index", "d", "table", "--key", "id")


# ---- Stores ----


def test_redirects(rap):
    with Gate(write(rap, {"k": [1]}).read_bytes()) as web:
        web.redirects = {f"/{n}": f"/{n - 1}" for n in range(1, 7)}
        assert rap.rows("cat", f"{web.url}/5") == [{"k": 1}]
        assert "too many redirects" in rap.fails("cat", f"{web.url}/6")


def test_tries_of_a_request(rap):
    with MockServer(lambda request: (503, "busy")) as web:
        assert "503" in rap.fails("cat", f"{web.url}/f", env={"RAP_STORE_ATTEMPTS": "3"})
        assert len(web.requests) == 3


def test_requests_in_flight_to_a_host(rap):
    path = write(rap, {"k": [1, 2] * 3, "v": [random.randbytes(300_000) for _ in range(6)]}, row_group_size=1)
    with Gate(path.read_bytes()) as web:
        rap("index", "d", f"{web.url}/a.parquet", "--key", "k")
        web.opened.clear()
        with ThreadPoolExecutor() as threads:
            lookup = threads.submit(rap.rows, "get", "d", 1, env={"RAP_STORE_CONNECTIONS": "2"})
            wait_until(lambda: len(web.waiting) >= 2)
            time.sleep(0.1)
            in_flight = len(web.waiting)
            web.opened.set()
        assert (in_flight, len(lookup.result())) == (2, 3)


def test_page_of_a_listing(rap):
    with MockServer(lambda request: (200, bytes(32 * MB + 1))) as store:
        env = {"AWS_ENDPOINT_URL": store.url, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
        assert "the limit of 32" in rap.fails("index", "d", "s3://lake/plays/", "--key", "k", env=env)


# ---- Options ----


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("index d --job j --part 0/10001", "the most is 10000"),
        ("index d --memory 1023KB", "the least is 1.0 MB"),
        ("index d --watch 9ms", "the least is 10"),
        ("index d --settle 8d", "the most is"),
        ("rewrite a b --key k --buckets 65537", "the most is 65536"),
        ("rewrite a b --key k --buckets 4000000000", "the most is 65536"),
        ("rewrite a b --memory 15MB", "the least is 16"),
        ("rewrite a b --row-group-size 1025MB", "the most is 1.0 GB"),
        ("rewrite a b --align 2MB", "the most is 1.0 MB"),
        ("shard --shard 0/257", "the most is 256"),
        ("router --fetcher unix:f" + " --shard unix:s" * 257, "at most 256 shards"),
        ("serve --max-running 1048577", "the most is 1048576"),
        ("serve --memory 1MB", "the least is 16 MB"),
        ("serve --max-queued 1048577", "the most is 1048576"),
        ("mcp --max-rows 1000001", "the most is 1000000"),
        ("mcp --max-bytes 65MB", "the most is 64"),
        ("mcp --timeout 61m", "the most is 1.0 h"),
        ("bench d --concurrency 4097", "the most is 4096"),
        ("bench d --connections 257", "the most is 256"),
        ("get d k --limit 18446744073709551615", "the most is 9223372036854775807"),
    ],
    ids=lambda text: text[:40],
)
def test_value_of_an_option(rap, command, words):
    assert words in rap.fails(*command.split(), status=2)
