"""Seeded random requests on seeded random lakes give DuckDB's rows, in its order."""

import dataclasses
import itertools
import os
import random

import pytest

from support import oracle
from support.program import wait_until
from support.queries import AGGREGATES, RandomLake, pages_of, rows_of
from support.stubs import pb, services

# RAP_SEEDS=200 searches further.
SEEDS = range(int(os.environ.get("RAP_SEEDS", "12")))


@pytest.fixture(scope="module")
def lookups(module_rap):
    return services.LookupServiceStub(module_rap.serve().channel)


def publish(rap, lookups, lake):
    """Indexes the lake, waits until the server has the new version, and gives its number."""
    rap(*lake.index_arguments())
    version = rap.rows_and_stats("get", lake.name, "absent")[1]["version"]

    def is_served():
        if lake.name not in lookups.ListDatasets(pb.ListDatasetsRequest()).datasets:
            return False
        return lookups.DescribeDataset(pb.DescribeDatasetRequest(dataset=lake.name)).version == version

    wait_until(is_served, "the new version")
    return version


def check_pages(lookups, query, expected, rng):
    sizes = [1, 2, 5, 1000] if len(expected) < 60 else [1, 7, len(expected) // 5, len(expected) // 2]
    pages = list(pages_of(lookups, query, lambda: rng.choice(sizes)))
    oracle.assert_rows([row for page in pages for row in rows_of(page)], expected)
    assert all(page.row_count for page in pages[:-1])
    assert {page.total_rows for page in pages if page.HasField("total_rows")} <= {len(expected)}


def check_aggregates(lookups, lake, model, rng):
    query = lake.query(key_counts=(1, 3))
    asked = rng.choice([[], rng.sample(AGGREGATES, 2)])
    rows = rows_of(lookups.Aggregate(query.aggregate_request(asked)))
    assert [oracle.key_text(row.pop(query.by)) for row in rows] == [
        {"-0.0": "0", "0.0": "0", "1.0": "1"}.get(key, key) for key in query.keys
    ]
    assert rows == model.aggregate(query, asked or lake.aggregates or ["count()"]), query


@pytest.mark.parametrize("seed", SEEDS)
def test_pages_and_aggregates_agree_with_duckdb(module_rap, lookups, seed):
    rng = random.Random(seed)
    lake = RandomLake(rng, module_rap.folder, f"small{seed}")
    for _ in range(2):
        publish(module_rap, lookups, lake)
        model = lake.model()
        for _ in range(20):
            query = lake.query()
            print(query)
            check_pages(lookups, query, model.answer(query), rng)
        for _ in range(5):
            check_aggregates(lookups, lake, model, rng)
        query = lake.query()
        print(query)
        oracle.assert_rows(module_rap.rows(*query.arguments()), model.answer(query))
        lake.change()


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_keys_with_many_entries_in_one_file_agree_with_duckdb(module_rap, lookups, seed):
    rng = random.Random(f"large {seed}")
    lake = RandomLake(rng, module_rap.folder, f"large{seed}", file_count=2, file_rows=[11_000])
    publish(module_rap, lookups, lake)
    model = lake.model()
    for _ in range(6):
        query = dataclasses.replace(lake.query(), columns=rng.choice([["id"], [lake.order_by or "day"]]))
        print(query)
        check_pages(lookups, query, model.answer(query), rng)
        check_aggregates(lookups, lake, model, rng)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_cursors_stay_on_their_version_while_files_are_added(module_rap, lookups, seed):
    rng = random.Random(f"versions {seed}")
    lake = RandomLake(rng, module_rap.folder, f"growing{seed}")
    walks = []
    for _ in range(3):
        version, model = publish(module_rap, lookups, lake), lake.model()
        for query in (lake.query() for _ in range(5)):
            walks.append(
                (pages_of(lookups, query, lambda: rng.randint(1, 40)), [], version, model.answer(query))
            )
        for pages, seen, _, _ in walks:
            seen += itertools.islice(pages, 1)
        lake.add_file()
    for pages, seen, version, expected in walks:
        seen += pages
        assert {page.version for page in seen} == {version}
        oracle.assert_rows([row for page in seen for row in rows_of(page)], expected)
