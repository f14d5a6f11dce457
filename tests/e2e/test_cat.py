"""`rap cat`, and through it the Parquet reader."""

import json
import random
import resource
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import footers, oracle, random_data, variants
from support.capped import IS_SANITIZED
from support.program import parse_rows
from support.rewritten import connect, write


def random_file(path, seed, rows, **overrides):
    rng = random.Random(seed)
    schema = random_data.random_schema(rng)
    table = random_data.random_table(rng, schema, rows)
    write(path, table, **random_data.random_writer_options(rng, schema) | overrides)
    return table


@pytest.mark.parametrize("seed", range(40))
def test_random_file_reads_as_it_was_written(rap, seed):
    table = random_file(rap.folder / "a.parquet", seed, rows=[0, 1, 150, 300][min(seed, 2 + seed % 2)])
    oracle.assert_rows(rap.rows("cat", "a.parquet"), oracle.json_rows(table))


def test_columns_and_limit_choose_a_part(rap):
    table = pa.table({"a": range(20_000), "s": [{"x": n, "y": [n] * (n % 3)} for n in range(20_000)]})
    write(rap.folder / "a.parquet", table, row_group_size=7_000)
    rows = rap.rows("cat", "a.parquet", "--columns", "s.y,A", "--limit", 15_000)
    assert rows == [{"s": {"y": [n] * (n % 3)}, "a": n} for n in range(15_000)]
    assert "s.y" in rap.fails("cat", "a.parquet", "--columns", "s.yy")


def test_old_forms_of_types_and_lists_read_the_same(rap):
    table = pa.table(
        {
            "ts": pa.array([-(10**18), 1, None], pa.timestamp("ns", "UTC")),
            "d": pa.array([Decimal("-12.50"), None, Decimal("0.01")], pa.decimal128(9, 2)),
            "l": [[[1, None], []], None, [None]],
        }
    )
    old = {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False, "version": "1.0"}
    write(rap.folder / "a.parquet", table, store_decimal_as_integer=True, **old)
    oracle.assert_rows(rap.rows("cat", "a.parquet"), oracle.json_rows(table))


# ---- Damage ----


def refusal(rap, data, **options):
    (rap.folder / "bad.parquet").write_bytes(data)
    error = rap.fails("cat", "bad.parquet", **options)
    assert "bad.parquet" in error
    return error


def test_truncated_file_is_refused_by_name(rap):
    random_file(rap.folder / "a.parquet", 3, rows=50)
    data = (rap.folder / "a.parquet").read_bytes()
    body, _ = footers.split(data)
    for size in (0, 3, 4, 11, 12, len(body) // 2, len(body), len(data) - 9, len(data) - 4, len(data) - 1):
        assert ("truncated" if size >= 4 else "not a Parquet file") in refusal(rap, data[:size])
    refusal(rap, body[: len(body) // 2] + data[len(body) :])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("has_checksums", [True, False])
def test_changed_byte_never_gives_a_crash_or_fewer_rows(rap, seed, has_checksums):
    options = {"write_page_checksum": has_checksums, "write_page_index": False, "write_statistics": False}
    table = random_file(rap.folder / "a.parquet", seed, rows=40, store_schema=False, **options)
    data, rng = (rap.folder / "a.parquet").read_bytes(), random.Random(seed)
    found = [page for chunk in footers.chunks(footers.split(data)[1]) for page in footers.pages(data, chunk)]
    in_bodies = {at for _, header, end in found for at in range(end - header[footers.PAGE_SIZE], end)}
    for at in rng.sample(range(4, len(data)), 12):
        damaged = bytearray(data)
        damaged[at] ^= 1 << rng.randrange(8)
        (rap.folder / "bad.parquet").write_bytes(damaged)
        done = rap.run("cat", "bad.parquet")
        if done.returncode == 0:
            assert done.stdout.count(b"\n") == len(table), at
            assert not (has_checksums and at in in_bodies), at
        else:
            assert b"bad.parquet" in done.stderr, at


def set_rows(footer, count):
    footer[footers.NUM_ROWS] = footer[footers.ROW_GROUPS][0][footers.GROUP_ROWS] = count
    for chunk in footers.chunks(footer):
        chunk[footers.METADATA][footers.NUM_VALUES] = count


def first_chunk(footer):
    return footers.chunks(footer)[0][footers.METADATA]


FOOTER_LIES = {
    "more rows": lambda footer: set_rows(footer, 1 << 50),
    "fewer rows": lambda footer: set_rows(footer, 99),
    "negative rows": lambda footer: set_rows(footer, -1),
    "another total": lambda footer: footer.update({footers.NUM_ROWS: 101}),
    "no row group": lambda footer: footer[footers.ROW_GROUPS].clear(),
    "no chunk": lambda footer: footer[footers.ROW_GROUPS][0][footers.COLUMNS].clear(),
    "huge chunk": lambda footer: first_chunk(footer).update({footers.COMPRESSED_SIZE: 1 << 60}),
    "chunk outside": lambda footer: first_chunk(footer).update({footers.DICTIONARY_OFFSET: 0, 9: 1 << 40}),
    "no dictionary": lambda footer: first_chunk(footer).update({footers.DICTIONARY_OFFSET: 0}),
    "LZO": lambda footer: first_chunk(footer).update({footers.CODEC: 3}),
    "huge struct": lambda footer: footer[footers.SCHEMA][0].update({5: 2**31 - 1}),
}

PAGE_LIES = {
    "huge page": (0, lambda header: header.update({footers.PAGE_SIZE: 2**30})),
    "huge when decompressed": (0, lambda header: header.update({footers.PAGE_RAW_SIZE: 2**30})),
    "past the limit": (1, lambda header: header.update({footers.PAGE_RAW_SIZE: 2**31 - 1})),
    "huge dictionary": (0, lambda header: header[footers.DICTIONARY_HEADER].update({1: 2**31 - 1})),
    "small dictionary": (0, lambda header: header[footers.DICTIONARY_HEADER].update({1: 2})),
    "more values": (1, lambda header: header[footers.DATA_HEADER].update({1: 2**31 - 1})),
    "fewer values": (1, lambda header: header[footers.DATA_HEADER].update({1: 50})),
    "unknown encoding": (1, lambda header: header[footers.DATA_HEADER].update({2: 77})),
}


def small_file(rap, codec="zstd"):
    words = [f"word-{n % 9}" for n in range(100)]
    return write(
        rap.folder / "a.parquet", {"w": words}, compression=codec, data_page_version="1.0"
    ).read_bytes()


def thrifty_refusal(rap, data):
    """No one allocation may pass 64 MB: the sanitizer's build has its own setting for that."""
    if IS_SANITIZED:
        return refusal(rap, data, env={"ASAN_OPTIONS": "max_allocation_size_mb=64:abort_on_error=1"})
    return refusal(rap, data, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (64 << 20,) * 2))


def test_edited_file_is_still_read(rap):
    """So a refusal in the next tests comes from the lie, and not from how it was written."""
    (rap.folder / "same.parquet").write_bytes(footers.join(*footers.split(small_file(rap))))
    assert rap.rows("cat", "same.parquet") == rap.rows("cat", "a.parquet")


@pytest.mark.parametrize("lie", FOOTER_LIES)
def test_lying_footer_is_refused_with_no_large_allocation(rap, lie):
    body, footer = footers.split(small_file(rap))
    FOOTER_LIES[lie](footer)
    thrifty_refusal(rap, footers.join(body, footer))


@pytest.mark.parametrize("codec", ["zstd", "brotli"])
@pytest.mark.parametrize("lie", PAGE_LIES)
def test_lying_page_header_is_refused_with_no_large_allocation(rap, lie, codec):
    data = small_file(rap, codec)
    _, footer = footers.split(data)
    number, change = PAGE_LIES[lie]
    body = b"PAR1"
    for place, (_, header, end) in enumerate(list(footers.pages(data, footers.chunks(footer)[0]))):
        stored = data[end - header[footers.PAGE_SIZE] : end]
        if place == number:
            change(header)
        first_chunk(footer)[footers.DATA_OFFSET] = len(body)
        body += footers.encode(header) + stored
    first_chunk(footer)[footers.COMPRESSED_SIZE] = len(body) - 4
    assert "column `w`" in thrifty_refusal(rap, footers.join(body, footer))


@pytest.mark.parametrize("codec", ["zstd", "brotli"])
def test_page_that_truly_has_a_huge_ratio_is_read(rap, codec):
    write(rap.folder / "a.parquet", {"w": ["a" * (20 << 20)]}, compression=codec)
    assert rap.rows("cat", "a.parquet") == [{"w": "a" * (20 << 20)}]


def test_lying_lengths_are_refused_with_no_large_allocation(rap):
    data = small_file(rap)
    assert "longer than the file" in thrifty_refusal(rap, data[:-8] + b"\xff\xff\xff\x7fPAR1")
    endless_list = b"\x15\x02\x19\xfc" + footers.varint(1 << 40)
    assert "corrupt" in thrifty_refusal(
        rap, b"PAR1" + endless_list + bytes([len(endless_list)]) + b"\0\0\0PAR1"
    )


# ---- Limits ----


def test_footer_past_the_limit_is_refused_unread(rap):
    size = (256 << 20) + 1
    with open(rap.folder / "a.parquet", "wb") as file:
        file.write(b"PAR1")
        file.seek(4 + size)
        file.write(size.to_bytes(4, "little") + b"PAR1")
    assert "limit is 268435456" in rap.fails("cat", "a.parquet")


def test_schema_nests_up_to_the_limit(rap):
    for depth in (123, 124):
        value = 7
        for _ in range(depth):
            value = {"s": value}
        write(rap.folder / f"{depth}.parquet", {"s": [value]}, store_schema=False)
    assert rap.rows("cat", "123.parquet") == [value]
    assert "nested more than 124 deep" in rap.fails("cat", "124.parquet")


def test_row_with_too_many_values_is_refused(rap):
    count = (1 << 26) + 1
    body, footer = footers.split(
        write(rap.folder / "a.parquet", {"l": [[None]]}, compression="none").read_bytes()
    )
    levels = [b"\x02\x00" + footers.varint((count - 1) << 1) + b"\x01", footers.varint(count << 1) + b"\x02"]
    page = b"".join(len(runs).to_bytes(4, "little") + runs for runs in levels)
    body = (
        b"PAR1" + footers.encode({1: 0, 2: len(page), 3: len(page), 5: {1: count, 2: 0, 3: 3, 4: 3}}) + page
    )
    first_chunk(footer).update({footers.NUM_VALUES: count, 7: len(body) - 4, 9: 4, 11: 0})
    assert "more than 67108864 values" in refusal(rap, footers.join(body, footer))


# ---- The public files ----


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("datapage_v1-corrupt-checksum.parquet", "checksum"),
        ("rle-dict-uncompressed-corrupt-checksum.parquet", "checksum"),
        ("uniform_encryption.parquet.encrypted", "encrypted"),
        ("large_string_map.brotli.parquet", "limit"),
    ],
)
def test_public_file_is_refused_with_its_name_and_the_reason(rap, parquet_testing, name, word):
    error = rap.fails("cat", parquet_testing / "other" / name)
    assert name in error and word in error.replace(name, "")


@pytest.mark.parametrize("name", ["map_no_value", "nested_structs.rust"])
def test_odd_public_file_reads_as_pyarrow_reads_it(rap, parquet_testing, name):
    file = parquet_testing / "other" / f"{name}.parquet"
    signless = rap("cat", file).stdout.replace(b'"+', b'"')  # numpy puts no sign before a long year.
    oracle.assert_rows(parse_rows(signless), oracle.json_rows(pq.read_table(file)))


def test_map_whose_keys_are_optional_is_read(rap, parquet_testing):
    file = parquet_testing / "other" / "incorrect_map_schema.parquet"
    ((entries,),) = (
        connect().execute("SELECT map_entries(my_map) FROM read_parquet(?)", [str(file)]).fetchall()
    )
    assert rap.rows("cat", file) == [{"my_map": entries}]


def test_sparks_int96_past_the_range_of_nanoseconds_is_read(rap, parquet_testing):
    microseconds = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000]
    microseconds += [None, 9089380393200000000]
    got = [row["a"] for row in rap.rows("cat", parquet_testing / "other" / "int96_from_spark.parquet")]
    assert [text and text.lstrip("+") for text in got] == [
        n and oracle.instant(n, "us") + "Z" for n in microseconds
    ]


def exact_rows(done):
    return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]


def test_public_variant_values_print_as_json(rap, parquet_testing):
    values = sorted((parquet_testing / "variant").glob("*.value"))
    parts = [
        {"metadata": file.with_suffix(".metadata").read_bytes(), "value": file.read_bytes()}
        for file in values
    ]
    body, footer = footers.split(
        write(rap.folder / "a.parquet", {"v": parts}, store_schema=False).read_bytes()
    )
    footer[footers.SCHEMA][1][10] = {16: {}}
    (rap.folder / "a.parquet").write_bytes(footers.join(body, footer))
    rows = exact_rows(rap("cat", "a.parquet"))
    assert len(rows) == len(values) > 20
    for file, row, part in zip(values, rows, parts, strict=True):
        want = variants.decode(variants.split(part["metadata"])[0], part["value"])
        assert variants.matches(row["v"], want), (file.name, row, want)


def test_public_shredded_variants_are_put_together_or_refused(rap, parquet_testing):
    folder = parquet_testing / "shredded_variant"
    cases = [case for case in json.loads((folder / "cases.json").read_text()) if "parquet_file" in case]
    assert len(cases) > 100
    for case in cases:
        name = case["parquet_file"]
        done = rap.run("cat", folder / name)
        if "error_message" in case or (done.returncode and "notes" in case):
            assert done.returncode == 1 and name in done.stderr.decode(), name
            continue
        assert done.returncode == 0, done.stderr
        expected = case.get("variant_files") or [case["variant_file"]]
        for row, file in zip(exact_rows(done), expected, strict=True):
            want = file and variants.decode(*variants.split((folder / file).read_bytes()))
            assert variants.matches(row["var"], want), (name, row, want)
