"""Lakes that are extreme in one way. They take 8 GB of disk, and ten minutes to make at first."""

import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import pyarrow as pa

from bench.harness import extreme_lakes, peers
from bench.harness.bench import Bench, Usage, folder_size, getter
from bench.harness.timing import agree, race, seconds, time_each
from bench.suites import ingest
from support.program import RAP

DEFAULT = False

MB = 1 << 20
HOT_ROWS = 10_000_000


def run(bench: Bench) -> None:
    for case in (ten_times, many_files, hot_key, wide, one_row_group):
        case(bench)
        bench.rap.close()


def build(bench: Bench, work: str, name: str, lake: Path, *options: str, memory_mb: int = 1024) -> Usage:
    catalog = ["--catalog", catalog_of(bench, name)]
    usage = bench.measure("index", name, lake, "--rebuild", f"--memory={memory_mb}MB", *options, *catalog)
    detail = f"{usage.seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU"
    work = f"{work}: peak of rap index --memory {memory_mb}MB"
    bench.report.figure(work, usage.peak_bytes / MB, "MB", at_most=memory_mb, detail=detail)
    return usage


def catalog_of(bench: Bench, name: str) -> Path:
    return bench.scratch / f"{name}-catalog"


def serve(bench: Bench, name: str) -> Any:
    return bench.rap.serve("--cache", "0", "--catalog", catalog_of(bench, name))


def peak_of(server: Any) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def check_and_time(bench: Bench, work: str, name: str, lake: Path, server: Any, keys: list[int]) -> None:
    """DuckDB scans once for all the keys."""
    times, answers = time_each(getter(server, name), [str(key) for key in keys])
    files = "read_parquet($files, hive_types_autocast = false)"
    query = f"FROM {files} WHERE id IN ({', '.join(map(str, keys))})"
    scanned = peers.connect().sql(query, params={"files": f"{lake}/**/*.parquet"}).to_arrow_table()
    assert scanned.num_rows > 0
    agree(name, {"rap": [page for pages in answers for page in pages], "DuckDB": scanned})
    bench.report.figure(f"{work}: a lookup, no cache", statistics.median(times) * 1000, "ms")


def ten_times(bench: Bench) -> None:
    report = bench.report
    lakes = {"one": bench.lake(), "ten": bench.lake("--users", "2000000", "--buckets", "40")}
    builds = {}
    for name, lake in lakes.items():
        for file in lake.files:
            file.read_bytes()
        builds[name] = build(bench, f"{len(lake.files):,} files", name, lake.plays, "--key", "user_id")
    report.within("Ten times the lake: rap index", builds["ten"].seconds, "one", builds["one"].seconds, 11)
    report.within("The same in CPU time", builds["ten"].cpu_seconds, "one", builds["one"].cpu_seconds, 11)
    report.figure("Its catalog", folder_size(catalog_of(bench, "ten")) / 1e6, "MB")
    build(bench, "Ten times the lake", "spilled", lakes["ten"].plays, "--key", "user_id", memory_mb=128)

    # Users are paired by their number of rows, so that both lakes are asked for the same work.
    counts = lakes["one"].row_counts
    by_count = {count: user for user, count in lakes["ten"].row_counts.items()}
    pairs = [(user, by_count[counts[user]]) for user in lakes["one"].users()]
    servers = {name: serve(bench, name) for name in lakes}
    one, ten = (getter(servers[name], name) for name in lakes)
    oracle = peers.duckdb_told_the_bucket(lakes["ten"])
    for _, user in pairs[:8]:
        agree(user, {"rap": ten(user), "DuckDB": oracle(user)})
    times = race({"one": lambda p: one(p[0]), "ten": lambda p: ten(p[1])}, pairs, bench.rounds, check=False)
    report.within("Ten times the lake: a lookup, no cache", times["ten"], "one", times["one"], 1.2)
    report.figure("Its server's peak memory", peak_of(servers["ten"]), "MB")


def many_files(bench: Bench) -> None:
    report, work = bench.report, "90,000 files"
    tenth, lake = (extreme_lakes.many_files(bench.lakes, count) for count in (9_000, 90_000))
    small = build(bench, "9,000 files", "tenth", tenth, "--key", "id")
    large = build(bench, work, "files", lake, "--key", "id")
    report.within(f"{work}: CPU of rap index", large.cpu_seconds, "9,000", small.cpu_seconds)
    refresh = bench.measure("index", "files", "--catalog", catalog_of(bench, "files"))
    listing = ["find", str(lake), "-type", "f", "-printf", "%s %T@\n"]
    find = seconds(lambda: subprocess.run(listing, stdout=subprocess.DEVNULL, check=True))
    report.within(f"{work}: a refresh with nothing new", refresh.seconds, "find", find)
    start = time.perf_counter()
    server = serve(bench, "files")
    report.figure(f"{work}: a server is ready", time.perf_counter() - start, "s", at_most=5)
    check_and_time(bench, work, "files", lake, server, list(range(32)))
    server.stop()
    few = ingest.commits(bench, "few", next(lake.iterdir()), "id")
    ingest.compare(bench, work, ingest.commits(bench, "many", lake, "id"), "100 files", few)


def hot_key(bench: Bench) -> None:
    report, work = bench.report, "A key with 10M rows"
    lake = extreme_lakes.hot_key(bench.lakes, HOT_ROWS)
    build(bench, work, "hot", lake, "--key=id", "--order-by=n", "--aggregate=sum(n)", memory_mb=256)
    server = serve(bench, "hot")
    lookup = ["hot", str(extreme_lakes.HOT_KEY), "--server", server.address]
    start = time.perf_counter()
    (newest,) = bench.rap.rows("get", *lookup, "--desc", "--limit=1")
    report.figure(f"{work}: rap get of its newest", (time.perf_counter() - start) * 1000, "ms")
    assert newest["n"] == 2 * HOT_ROWS - 2
    assert json.loads(bench.rap("aggregate", *lookup).stdout)["sum(n)"] == HOT_ROWS * (HOT_ROWS - 1)
    start = time.perf_counter()
    output = subprocess.check_output([RAP, "get", *lookup, "--format=arrow"], env=bench.rap.env)
    report.figure(f"{work}: rap get of them all", time.perf_counter() - start, "s")
    assert pa.ipc.open_stream(output).read_all()["n"].equals(pa.chunked_array([range(0, 2 * HOT_ROWS, 2)]))
    report.figure(f"{work}: the server's peak memory", peak_of(server), "MB")


def wide(bench: Bench) -> None:
    work, lake = "1,000 columns", extreme_lakes.wide(bench.lakes, 1000)
    build(bench, work, "wide", lake, "--key", "id", memory_mb=128)
    check_and_time(bench, work, "wide", lake, serve(bench, "wide"), list(range(8)))


def one_row_group(bench: Bench) -> None:
    work, lake = "A 2 GB row group", extreme_lakes.one_row_group(bench.lakes, 2 << 30)
    build(bench, work, "group", lake, "--key", "id", memory_mb=128)
    build(bench, work, "group", lake, "--key", "id")
    check_and_time(bench, work, "group", lake, serve(bench, "group"), list(range(32)))
