"""The reference lake's own files as a Delta table and as an Iceberg table."""

import json
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Field, QueryBuilder, Schema, convert_to_deltalake
from deltalake.schema import PrimitiveType
from deltalake.transaction import AddAction

from bench.harness import peers
from bench.harness.bench import Bench, getter
from bench.harness.lake import Lake
from bench.harness.timing import race
from support.tables import folder_of, iceberg_catalog


@dataclass(frozen=True)
class Table:
    kind: str
    folder: Path
    engine: str
    scan: peers.Lookup
    commit: Callable[[Path], object]  # Adds a file that is in the folder.


def run(bench: Bench) -> None:
    lake = bench.lake()
    tables = [delta(lake, bench.scratch / "delta"), iceberg(lake, bench.scratch / "warehouse")]
    bench.rap("index", "plain", lake.plays, "--key", "user_id")
    for table in tables:
        bench.rap("index", table.kind, table.folder, "--key", "user_id")
    server, users = bench.rap.serve("--cache", "0"), lake.users()
    # The Iceberg table has no `date`, which only the folders' names give.
    columns = pq.read_schema(lake.files[0]).names
    ours = {name: getter(server, name, columns=columns) for name in ["plain", "Delta", "Iceberg"]}
    times = race(ours, users, 3 * bench.rounds)
    for table in tables:
        work = f"A user's rows from {table.kind}"
        bench.report.within(work, times[table.kind], "the plain folder", times["plain"], at_most=1.1)
        pair = race({"rap": ours[table.kind], "engine": table.scan}, users[:5], 1)
        bench.report.faster(work, pair["rap"], table.engine, pair["engine"], at_least=10)
        refresh(bench, lake, table)


def link(lake: Lake, folder: Path) -> list[Path]:
    links = [folder / file.relative_to(lake.plays) for file in lake.files]
    for file, path in zip(lake.files, links, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(file, path)
    return links


def delta(lake: Lake, folder: Path) -> Table:
    link(lake, folder)
    partitions = Schema([Field("date", PrimitiveType("string"))])
    convert_to_deltalake(folder, partition_by=partitions, partition_strategy="hive")
    table = DeltaTable(folder)
    engine = QueryBuilder().register("plays", table)

    def scan(user: str) -> pa.Table:
        return pa.table(
            engine.execute(f"SELECT * EXCEPT (date) FROM plays WHERE user_id = '{user}'").read_all()
        )

    def commit(path: Path) -> None:
        stats = json.dumps({"numRecords": pq.read_metadata(path).num_rows})
        action = AddAction(
            str(path.relative_to(folder)), path.stat().st_size, {"date": "new"}, 0, True, stats
        )
        DeltaTable(folder).create_write_transaction([action], "append", table.schema(), ["date"])

    return Table("Delta", folder, "delta-rs", scan, commit)


def iceberg(lake: Lake, warehouse: Path) -> Table:
    table = iceberg_catalog(warehouse).create_table("db.plays", pq.read_schema(lake.files[0]))
    table.add_files(peers.names(link(lake, folder_of(table) / "data")))

    def scan(user: str) -> pa.Table:
        return table.scan(f"user_id = '{user}'").to_arrow()

    return Table("Iceberg", folder_of(table), "PyIceberg", scan, lambda path: table.add_files([str(path)]))


def refresh(bench: Bench, lake: Lake, table: Table) -> None:
    times = []
    for number in range(bench.rounds):
        path = table.folder / f"added-{number}.parquet"
        os.link(lake.files[number], path)
        table.commit(path)
        times.append(bench.measure("index", table.kind).seconds)
    work = f"A refresh of {table.kind} after a one-file commit"
    bench.report.figure(work, statistics.median(times) * 1000, "ms", at_most=1000)
