"""Lookups on seeded random files give the rows that pyarrow wrote."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import oracle, typed_rows
from support.random_data import random_schema, random_table, random_writer_options
from support.stubs import pb, services

KEYS = 9


def random_keys(rng, rows):
    """Runs of every length, so that each key has its own pattern of skipped and wanted rows."""
    keys = []
    while len(keys) < rows:
        keys += [rng.choice([*range(KEYS), None])] * rng.choice([1, 1, 1, 2, 3, 9, 40])
    return keys[:rows]


def write_lake(rng, folder):
    """Returns every row, in the order of files and rows."""
    folder.mkdir()
    schema = random_schema(rng)
    rows = []
    for number in range(rng.randint(1, 3)):
        table = random_table(rng, schema, rng.choice([1, 60, 400]))
        table = table.append_column("key", pa.array(random_keys(rng, table.num_rows), pa.int64()))
        pq.write_table(table, folder / f"{number}.parquet", **random_writer_options(rng, table.schema))
        rows += oracle.json_rows(table)
    return rows


@pytest.mark.parametrize("seed", range(30))
def test_each_key_has_the_rows_that_were_written(rap, seed):
    rows = write_lake(random.Random(seed), rap.folder / "lake")
    rap("index", "lake", "lake", "--key", "key")
    for key in random.Random(seed).sample(range(KEYS), 3):
        oracle.assert_rows(rap.rows("get", "lake", key), [row for row in rows if row["key"] == key])
    keys = [5, 0, KEYS, 8, 3, 5, 1]
    expected = [row for key in keys for row in rows if row["key"] == key]
    oracle.assert_rows(rap.rows("get", "lake", *keys), expected)


@pytest.mark.parametrize("cache", ["0", "20KB", "1GB"])
def test_typed_rows_are_the_same_whatever_the_cache_holds(rap, cache):
    rng = random.Random(cache)
    lakes = {name: write_lake(rng, rap.folder / name) for name in ("a", "b", "c", "d")}
    for name in lakes:
        rap("index", name, name, "--key", "key")
    lookups = services.LookupServiceStub(rap.serve("--cache", cache).channel)
    for _ in range(60):
        name, key = rng.choice(list(lakes)), rng.randrange(KEYS)
        columns = rng.sample(list(lakes[name][0]), rng.randint(1, 7))
        reply = lookups.Get(pb.GetRequest(dataset=name, key=pb.Key(integer=key), columns=columns))
        expected = [{column: row[column] for column in columns} for row in lakes[name] if row["key"] == key]
        oracle.assert_rows(typed_rows.json_rows(reply), expected)
