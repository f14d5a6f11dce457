"""Seeded random requests on seeded random lakes give DuckDB's rows, in its order."""

import dataclasses
import itertools
import os
import random

import pytest

from support import oracle
from support.cluster import Cluster
from support.program import wait_until
from support.queries import AGGREGATES, RandomLake, pages_of, rows_of
from support.stubs import pb, services

# RAP_SEEDS=200 searches further.
SEEDS = range(int(os.environ.get("RAP_SEEDS", "12")))


@pytest.fixture(scope="module")
def servers(module_rap):
    """One process, and a cluster."""
    return [services.LookupServiceStub(module_rap.serve().channel), Cluster(module_rap, replicas=1).lookups]


def publish(rap, servers, lake):
    """Indexes the lake, waits until the servers have the new version, and gives its number."""
    rap(*lake.index_arguments())
    version = rap.rows_and_stats("get", lake.name, "absent")[1]["version"]

    def is_served(lookups):
        if lake.name not in lookups.ListDatasets(pb.ListDatasetsRequest()).datasets:
            return False
        return lookups.DescribeDataset(pb.DescribeDatasetRequest(dataset=lake.name)).version == version

    wait_until(lambda: all(map(is_served, servers)), "the new version")
    return version


def check_pages(servers, query, expected, rng):
    sizes = [1, 2, 5, 1000] if len(expected) < 60 else [1, 7, len(expected) // 5, len(expected) // 2]
    for lookups in servers:
        pages = list(pages_of(lookups, query, lambda: rng.choice(sizes)))
        oracle.assert_rows([row for page in pages for row in rows_of(page)], expected)
        assert all(page.row_count for page in pages[:-1])
        assert {page.total_rows for page in pages if page.HasField("total_rows")} <= {len(expected)}


def check_stream(servers, query, expected):
    for lookups in servers:
        pages = lookups.Stream(query.stream_request(format=pb.FORMAT_JSON))
        oracle.assert_rows([row for page in pages for row in rows_of(page)], expected)


def check_aggregates(servers, lake, model, rng):
    query = lake.query(key_counts=(1, 3))
    asked = rng.choice([[], rng.sample(AGGREGATES, 2)])
    expected = model.aggregate(query, asked or lake.aggregates or ["count()"])
    for lookups in servers:
        rows = rows_of(lookups.Aggregate(query.aggregate_request(asked)))
        shown = [oracle.key_text(row.pop(query.by)) for row in rows]
        assert shown == ["0.0" if key == "-0.0" else key for key in query.keys]
        assert rows == expected, query


@pytest.mark.parametrize("seed", SEEDS)
def test_pages_and_aggregates_agree_with_duckdb(module_rap, servers, seed):
    rng = random.Random(seed)
    lake = RandomLake(rng, module_rap.folder, f"small{seed}")
    for _ in range(2):
        publish(module_rap, servers, lake)
        model = lake.model()
        for _ in range(20):
            query = lake.query()
            print(query)
            check_pages(servers, query, model.answer(query), rng)
        for _ in range(5):
            check_aggregates(servers, lake, model, rng)
            query = lake.query()
            print(query)
            check_stream(servers, query, model.answer(query))
        query = lake.query()
        print(query)
        oracle.assert_rows(module_rap.rows(*query.arguments()), model.answer(query))
        lake.change()


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_keys_with_many_entries_in_one_file_agree_with_duckdb(module_rap, servers, seed):
    rng = random.Random(f"large {seed}")
    lake = RandomLake(rng, module_rap.folder, f"large{seed}", file_count=2, file_rows=[11_000])
    lake.cover = ["label"] if seed % 8 == 0 else lake.cover  # Long values make entries worth keeping.
    publish(module_rap, servers, lake)
    model = lake.model()
    for _ in range(6):
        query = dataclasses.replace(lake.query(), columns=rng.choice([["id"], [lake.order_by or "day"]]))
        print(query)
        check_pages(servers, query, model.answer(query), rng)
        check_aggregates(servers, lake, model, rng)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_cursors_stay_on_their_version_while_files_are_added(module_rap, servers, seed):
    rng = random.Random(f"versions {seed}")
    lake = RandomLake(rng, module_rap.folder, f"growing{seed}")
    walks = []
    for _ in range(3):
        version, model = publish(module_rap, servers, lake), lake.model()
        for query in (lake.query() for _ in range(5)):
            pages = pages_of(rng.choice(servers), query, lambda: rng.randint(1, 40))
            walks.append((pages, [], version, model.answer(query)))
        for pages, seen, _, _ in walks:
            seen += itertools.islice(pages, 1)
        lake.add_file()
    for pages, seen, version, expected in walks:
        seen += pages
        assert {page.version for page in seen} == {version}
        oracle.assert_rows([row for page in seen for row in rows_of(page)], expected)
