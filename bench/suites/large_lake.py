"""What a lake far larger than memory gets: a store at +30 ms, a cache a tenth of its size, skewed keys."""

import itertools
import json
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

import rap
from bench.harness import peers
from bench.harness.bench import Bench, cpu_seconds, folder_size, getter
from bench.harness.lake import Lake, kept
from bench.harness.prepared import prepare
from bench.harness.redis_peer import Redis
from bench.harness.report import Chart
from bench.harness.slow_store import SlowStore
from bench.harness.timing import agree, time_each
from support.program import TOOLS

ZIPF = 0.99  # As in YCSB.
WARMING, TIMED, TIMED_IN_PROCESS, TIMED_IF_SLOW = 50_000, 2000, 300, 30
CALLERS = {"untouched": 2, "rewritten": 16}  # Few enough that none waits long for a core.

# List prices in US dollars, us-east-1.
GET, CORE_HOUR, S3_GB_MONTH = 0.40 / 1e6, 0.0405, 0.023
REDIS_GB_MONTH = 2 * 730 * 0.437 / 26.32  # ElastiCache's cache.r7g.xlarge, and one replica.
DYNAMO_READ, DYNAMO_GB_MONTH = 0.125 / 2 / 1e6, 0.25  # On demand and eventually consistent, for 4 KB.


def run(bench: Bench) -> None:
    lake = bench.lake()
    folders = {"untouched": lake.plays, "rewritten": prepare(bench, lake)}
    store = SlowStore(bench, {"lake": lake.folder, "scratch": bench.scratch})
    bench.rap("index", "untouched", "s3://lake/plays", "--key", "user_id")
    bench.rap("index", "rewritten", "s3://scratch/fast", "--key", "user_id")
    keys = skewed_keys(lake, WARMING + TIMED)
    caches = {dataset: folder_size(folder) // 10 for dataset, folder in folders.items()}
    for dataset, cache in caches.items():
        served(bench, store, dataset, cache, keys)
    key_value_stores(bench, lake, keys[WARMING:])
    in_process(bench, lake, store, caches, keys)


def skewed_keys(lake: Lake, count: int) -> list[str]:
    """How often a user is asked for has nothing to do with their rows, which fit one page."""
    users = [user for user in lake.users(len(lake.row_counts)) if lake.row_counts[user] <= 1000]
    weights = itertools.accumulate(rank**-ZIPF for rank in range(1, len(users) + 1))
    return random.Random(0).choices(users, cum_weights=list(weights), k=count)


def report(bench: Bench, name: str, p50_ms: float, p99_ms: float, rate: float) -> None:
    bench.report.figure(f"{name}: p50", p50_ms, "ms")
    bench.report.figure(f"{name}: p99", p99_ms, "ms")
    bench.report.figure(f"{name}: lookups for each second of CPU", rate, "a second")


def warming_batches(keys: list[str]) -> list[list[str]]:
    """Batches read each page once for many keys, so they fill the cache sooner."""
    return [list(dict.fromkeys(keys[at : at + 2000])) for at in range(0, WARMING, 2000)]


def served(bench: Bench, store: SlowStore, dataset: str, cache: int, keys: list[str]) -> None:
    server = bench.rap.serve("--cache", cache)
    for batch in warming_batches(keys):
        bench.rap("get", dataset, "--server", server.address, *batch)
    store.take_requests()
    before = cpu_seconds(server.process)
    load = ("--requests", TIMED, "--concurrency", CALLERS[dataset])
    figures = bench.load(server, dataset, keys[WARMING:], *load)
    cpu, gets = (cpu_seconds(server.process) - before) / TIMED, len(store.take_requests()) / TIMED
    server.stop()
    name = f"Server: rap, {dataset}"
    report(bench, name, figures["p50_ms"], figures["p99_ms"], 1 / cpu)
    bench.report.figure(f"{name}: p90", figures["p90_ms"], "ms")
    bench.report.figure(f"{name}: GETs for a lookup", gets, "requests")
    bench.report.figure(f"{name}: a million, calculated", 1e6 * (gets * GET + cpu * CORE_HOUR / 3600), "$")


def key_value_stores(bench: Bench, lake: Lake, keys: list[str]) -> None:
    """Redis holds each reply. DynamoDB's prices are for an item of that size for each user."""
    lookup = getter(bench.rap.serve(), "fast")
    replies = {user: lookup(user)[0].SerializeToString() for user in set(keys)}
    redis = Redis(bench, replies)
    sizes = [len(replies[user]) for user in keys]
    typical = min(replies, key=lambda user: abs(len(replies[user]) - statistics.mean(sizes)))
    before = cpu_seconds(redis.process)
    figures = redis.load(typical, 100_000, CALLERS["rewritten"])
    rate = 100_000 / (cpu_seconds(redis.process) - before)
    report(bench, "Server: Redis, all in memory", figures["p50_latency_ms"], figures["p99_latency_ms"], rate)

    bytes_a_row = sum(map(len, replies.values())) / sum(lake.row_counts[user] for user in replies)
    gb_a_byte = 1024 / folder_size(lake.plays)  # For a lake of 1 TB.
    copy_gb = bytes_a_row * sum(lake.row_counts.values()) * gb_a_byte
    units = statistics.mean(-(-size // 4096) for size in sizes)
    index_gb = folder_size(bench.rap.catalog / "untouched") * gb_a_byte
    for name, dollars in {
        "rap's index in S3, a month for each TB": index_gb * S3_GB_MONTH,
        "A copy in Redis, a month for each TB": copy_gb * REDIS_GB_MONTH,
        "A copy in DynamoDB, a month for each TB": copy_gb * DYNAMO_GB_MONTH,
        "A million lookups in DynamoDB": 1e6 * units * DYNAMO_READ,
    }.items():
        bench.report.figure(f"{name}, calculated", dollars, "$")


@dataclass(frozen=True)
class Timed:
    seconds: list[float]
    cpu_seconds: float
    first_rows: pa.Table  # Of the first TIMED_IF_SLOW users.


def timed(lookup: peers.Lookup, users: list[str]) -> Timed:
    clock = []

    def clocked(user: str) -> pa.Table:
        clock.append(time.process_time())
        return lookup(user)

    seconds, answers = time_each(clocked, users)
    return Timed(seconds, time.process_time() - clock[0], pa.concat_tables(answers[:TIMED_IF_SLOW]))


def timed_rap(bench: Bench, store: SlowStore, dataset: str, cache: int, keys: list[str]) -> Timed:
    variables = {"AWS_ENDPOINT_URL": store.url, "AWS_NO_SIGN_REQUEST": "true"}
    with rap.open(bench.rap.catalog, cache=cache, env=variables) as opened:
        for batch in warming_batches(keys):
            opened.batch(dataset, batch).to_arrow()
        return timed(lambda user: opened.get(dataset, user).to_arrow(), keys[WARMING:][:TIMED_IN_PROCESS])


def timed_isolated(bench: Bench, lake: Lake, store: SlowStore, peer: str, users: list[str]) -> Timed:
    script = [TOOLS / "peers/bin/python", Path(peers.__file__).with_name("isolated_peers.py")]
    source = peers.sorted_parquet(lake)
    copy = kept(
        lake.folder / f"sorted.{peer.lower()}",
        lambda out: subprocess.run([*script, "write", peer, source, out, *users], check=True),
    )
    rows = bench.scratch / "rows.arrow"
    command = [*script, "time", peer, f"s3://lake/{copy.name}", store.url, rows, *users]
    seconds, cpu = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return Timed(seconds, cpu, pa.ipc.open_stream(rows.read_bytes()).read_all())


def in_process(bench: Bench, lake: Lake, store: SlowStore, caches: dict[str, int], keys: list[str]) -> None:
    users = keys[WARMING:][:TIMED_IN_PROCESS]
    results = {f"rap, {name}": timed_rap(bench, store, name, cache, keys) for name, cache in caches.items()}
    for name, by_user in {"Lance with a B-tree": False, "Lance with a B-tree, sorted": True}.items():
        url = f"s3://lake/{peers.lance_copy(lake, by_user=by_user).name}"
        lookup = peers.lance_btree(url, store.storage_options)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lookup, keys[:TIMED_IN_PROCESS]))
        results[name] = timed(lookup, users if by_user else users[:100])
    for peer in ("Vortex", "Paimon"):
        results[f"{peer}, sorted"] = timed_isolated(bench, lake, store, peer, users[:TIMED_IF_SLOW])

    agree("the first users", {name: result.first_rows for name, result in results.items()})
    for name, result in results.items():
        cuts = statistics.quantiles(result.seconds, n=100, method="inclusive")
        rate = len(result.seconds) / result.cpu_seconds
        report(bench, f"In process: {name}", 1000 * cuts[49], 1000 * cuts[98], rate)
    means = {name: statistics.mean(result.seconds) for name, result in results.items()}
    title = "The mean time for one user's rows: a store at +30 ms, skewed keys, in process"
    bench.report.chart = Chart(title, means)
