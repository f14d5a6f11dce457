"""Data that we did not design: TPC-H's lineitem table, as tpchgen-cli's own Parquet writer makes it."""

import random
import subprocess
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.dataset

from bench.harness import peers
from bench.harness.bench import Bench, folder_size, getter
from bench.harness.lake import kept
from bench.harness.timing import race
from support.program import tool

# The files are in order of the first, so an engine can prune by it. The second is scattered.
KEYS = {"l_orderkey": "An order's lines", "l_partkey": "A part's lines"}


def run(bench: Bench) -> None:
    folder = kept(bench.lakes / "tpch", generate)
    files, report = folder / "lineitem", bench.report
    usage = bench.measure("index", "lineitem", files, "--key", "l_orderkey", "--by", "l_partkey")
    report.figure("rap index, by order and by part", usage.seconds, "s")
    report.figure("The catalog", 100 * folder_size(bench.rap.catalog) / folder_size(files), "% of data")

    copy = lance.dataset(kept(folder / "lineitem.lance", lambda out: write_lance(files, out)))
    servers = {"no cache": bench.rap.serve("--cache", "0"), "pages cached": bench.rap.serve()}
    for column, work in KEYS.items():
        ours = {name: getter(server, "lineitem", by=column) for name, server in servers.items()}
        theirs = {"DuckDB": duckdb_lookup(files, column), "Lance": lance_lookup(copy, column)}
        times = race({**ours, **theirs}, sample_keys(files, column), bench.rounds)
        for name in ours:
            for peer in theirs:
                report.faster(f"{work}, {name}", times[name], peer, times[peer])


def generate(out: Path) -> None:
    options = ["--scale-factor=1", "--tables=lineitem", "--parts=16", f"--output-dir={out}"]
    subprocess.run([tool("tpchgen-cli"), "parquet", *options], check=True, capture_output=True)


def sample_keys(files: Path, column: str) -> list[str]:
    values = pyarrow.dataset.dataset(files).to_table([column])[column].unique()
    return [str(values[i]) for i in random.Random(0).sample(range(len(values)), 32)]


def write_lance(files: Path, out: Path) -> None:
    rows = peers.connect().read_parquet(f"{files}/*.parquet").to_arrow_reader()
    copy = lance.write_dataset(rows, out)
    for column in KEYS:
        copy.create_scalar_index(column, "BTREE")


def lance_lookup(copy: lance.LanceDataset, column: str) -> peers.Lookup:
    return lambda key: copy.to_table(filter=f"{column} = {int(key)}")


def duckdb_lookup(files: Path, column: str) -> peers.Lookup:
    connection, names = peers.connect(), peers.names(sorted(files.iterdir()))

    def lookup(key: str) -> pa.Table:
        query = f"FROM read_parquet($files) WHERE {column} = $key"
        return connection.sql(query, params={"files": names, "key": int(key)}).to_arrow_table()

    return lookup
