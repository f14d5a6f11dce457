"""The unit costs that docs/operations.md sizes a cluster by."""

import duckdb

from bench.harness.bench import Bench, folder_size
from bench.harness.prepared import prepare
from support.cluster import Cluster

DEFAULT = False
CALLS = 200


def run(bench: Bench) -> None:
    lake, report = bench.lake(), bench.report
    files = duckdb.read_parquet([str(file) for file in lake.files], filename=True)
    ((entries,),) = files.aggregate("count(DISTINCT (user_id, filename))").fetchall()
    keys, rows = len(lake.row_counts), sum(lake.row_counts.values())
    counts = f"{entries:,} entries of {keys:,} keys, {rows:,} rows"

    build = bench.measure("index", "plays", lake.plays, "--key", "user_id")
    report.figure("Build", build.cpu_seconds / rows * 1e9, "ns CPU/row", detail=counts)
    report.figure("Catalog, untouched lake", folder_size(bench.rap.catalog) / entries, "B/entry")
    alone = bench.rap.start(
        "shard", "--shard", "0/1", "--data-dir", "plays", "--metrics-listen", "127.0.0.1:0"
    )
    report.figure(
        "Loading a shard", alone.metric("process_cpu_seconds_total") / entries * 1e9, "ns CPU/entry"
    )
    alone.stop()
    untouched = folder_size(bench.scratch / "plays")
    report.figure("Shard's disk, untouched lake", untouched / entries, "B/entry")

    prepare(bench, lake)
    report.figure("Catalog, prepared lake", folder_size(bench.rap.catalog / "fast") / keys, "B/entry")
    cluster = Cluster(bench.rap, "--metrics-listen", "127.0.0.1:0", shards=1, replicas=1, fetchers=1)
    shard = cluster.shards[0][0]
    report.figure("Shard's disk, prepared lake", (folder_size(shard.data) - untouched) / keys, "B/entry")

    cold = bench.rap.start("fetcher", "--cache", "0", "--metrics-listen", "127.0.0.1:0")
    flags = ["--shard", shard.address, "--fetcher", cold.address, "--metrics-listen", "127.0.0.1:0"]
    uncached = (bench.rap.start("router", *flags), cold)
    bench.load(cluster.router, "plays", lake.users(1000, skip=CALLS), "--requests", 1000)
    for work, dataset, (router, fetcher) in [
        ("Untouched lake, no cache", "plays", uncached),
        ("Untouched lake, warm", "plays", (cluster.router, cluster.fetchers[0].server)),
        ("Prepared lake, no cache", "fast", uncached),
    ]:
        tiers = {"router": router, "shard": shard.server, "fetcher": fetcher}
        before = {name: tier.metric("process_cpu_seconds_total") for name, tier in tiers.items()}
        figures = bench.load(router, dataset, lake.users(CALLS), "--requests", CALLS, "--concurrency", 4)
        detail = ", ".join(f"{figures[name] / CALLS:,.0f} {name}" for name in ("rows", "reads", "bytes"))
        for name, tier in tiers.items():
            used = tier.metric("process_cpu_seconds_total") - before[name]
            report.figure(f"{work}: {name}", used / CALLS * 1000, "ms CPU", detail=detail)
