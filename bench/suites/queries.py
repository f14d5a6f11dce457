"""Covering, aggregates, order, filters, batches and a secondary index, on the reference lake."""

import statistics
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from bench.harness import peers
from bench.harness.bench import Bench, getter
from bench.harness.lake import Lake
from bench.harness.redis_peer import Redis
from bench.harness.timing import agree, race, seconds
from support import typed_rows
from support.stubs import pb, services

COVERED = ["ts", "duration_ms"]
WEEK = ("2025-07-07", "2025-07-14")
NATIVE_REQUESTS = 5000
BATCH_KEYS = 1000
SINGLE_KEYS = 200  # Those of the batch that are timed one by one.


def run(bench: Bench) -> None:
    lake = bench.lake()
    covering = ["--cover", "duration_ms", "--aggregate", "count()", "--aggregate", "sum(duration_ms)"]
    bench.rap("index", "ordered", lake.plays, "--key", "user_id", "--order-by", "ts", *covering)
    bench.rap("index", "plays", lake.plays, "--key", "user_id", "--by", "track_uri")
    server = bench.rap.serve("--cache", "0")
    from_the_index(bench, lake, server)
    pruning(bench, lake, server)
    batch(bench, lake, server)
    rare_tracks(bench, lake, server)


def duckdb_rows(lake: Lake) -> Callable[..., pa.Table]:
    """Runs SQL in which `{plays}` stands for the whole lake."""
    connection, files = peers.connect(), peers.names(lake.files)

    def query(sql: str, **parameters: object) -> pa.Table:
        statement = sql.format(plays=peers.READ_PLAYS)
        return connection.sql(statement, params={"files": files, **parameters}).to_arrow_table()

    return query


def parser_of(redis: Redis, reply_type: Any) -> Callable[[str], list[Any]]:
    return lambda user: [reply_type.FromString(redis.client.get(user))]


def from_the_index(bench: Bench, lake: Lake, server: Any) -> None:
    """Redis holds rap's own replies, ready to send."""
    report, stub = bench.report, services.LookupServiceStub(server.channel)
    users = [user for user in lake.users(200) if lake.row_counts[user] <= 1000]
    covered = getter(server, "ordered", columns=COVERED)

    def totals(user: str) -> list[Any]:
        return [stub.Aggregate(pb.AggregateRequest(dataset="ordered", keys=[pb.Key(text=user)]))]

    plays = duckdb_rows(lake)("FROM {plays} WHERE user_id IN (SELECT unnest($users))", users=users)
    sums = plays.group_by("user_id").aggregate([([], "count_all"), ("duration_ms", "sum")])
    expected = {
        "A covered lookup": (covered, plays.select(COVERED)),
        "An aggregate": (totals, sums.rename_columns(["user_id", "count()", "sum(duration_ms)"])),
    }
    for work, (lookup, rows) in expected.items():
        replies = {user: lookup(user)[0] for user in users}
        agree(work, {"rap": list(replies.values()), "DuckDB": rows})
        report.figure(work, sum(reply.stats.reads for reply in replies.values()), "reads", at_most=0)
        redis = Redis(bench, {user: reply.SerializeToString() for user, reply in replies.items()})
        from_redis = parser_of(redis, type(replies[users[0]]))
        times = race({"rap": lookup, "Redis": from_redis}, users, bench.rounds)
        report.within(f"{work} from Python", times["rap"], "Redis", times["Redis"], at_most=3)
        if lookup is covered:
            covered_from_c(bench, server, redis, sorted(users, key=lake.row_counts.__getitem__))


def covered_from_c(bench: Bench, server: Any, redis: Redis, users: list[str]) -> None:
    options = ["--columns", ",".join(COVERED), "--requests", NATIVE_REQUESTS]
    ours, theirs = [], []
    for _ in range(bench.rounds):
        ours.append(bench.load(server, "ordered", users, *options)["p50_ms"] / 1000)
        theirs.append(redis.load(users[len(users) // 2], NATIVE_REQUESTS)["p50_latency_ms"] / 1000)
    bench.report.within(
        "A covered lookup from C", statistics.median(ours), "Redis", statistics.median(theirs), at_most=3
    )


def pruning(bench: Bench, lake: Lake, server: Any) -> None:
    stub, user = services.LookupServiceStub(server.channel), lake.heavy_user
    everything = typed_rows_of(getter(server, "ordered")(user))
    agree(user, {"rap": everything, "DuckDB": peers.duckdb_told_the_bucket(lake)(user)})

    def files_read(request: Any) -> set[str]:
        return {read.path for read in stub.Explain(pb.ExplainRequest(get=request)).reads}

    newest = pb.GetRequest(dataset="ordered", key=pb.Key(text=user), descending=True, limit=50)
    assert typed_rows.json_rows(stub.Get(newest)) == everything[::-1][:50]
    bench.report.figure("A heavy user's newest 50 rows", len(files_read(newest)), "files", at_most=2)

    for dataset, column in (("ordered", "ts"), ("plays", "ts"), ("plays", "date")):
        operators = (pb.OPERATOR_GREATER_OR_EQUAL, pb.OPERATOR_LESS)
        week = pb.Filter(
            conditions=[
                pb.Condition(column=column, op=op, values=[pb.Scalar(text=day)])
                for op, day in zip(operators, WEEK, strict=True)
            ]
        )
        expected = [row for row in everything if WEEK[0] <= row["date"] < WEEK[1]]
        agree(column, {"rap": getter(server, dataset, filter=week)(user), "the whole history": expected})
        files = files_read(pb.GetRequest(dataset=dataset, key=pb.Key(text=user), filter=week))
        how = "with" if dataset == "ordered" else "without"
        work = f"One week of theirs by {column}, {how} --order-by"
        bench.report.figure(work, len(files), "files", at_least=7, at_most=7)


def typed_rows_of(pages: list[Any]) -> list[dict[str, Any]]:
    return [row for page in pages for row in typed_rows.json_rows(page)]


def batch(bench: Bench, lake: Lake, server: Any) -> None:
    """Both give an Arrow table."""
    stub, users, query = services.LookupServiceStub(server.channel), lake.users(BATCH_KEYS), duckdb_rows(lake)
    keys = [pb.Key(text=user) for user in users]
    request = pb.StreamRequest(
        batch_get=pb.BatchGetRequest(dataset="plays", keys=keys, format=pb.FORMAT_ARROW)
    )

    def together() -> pa.Table:
        return pa.concat_tables(pa.ipc.open_stream(page.arrow).read_all() for page in stub.Stream(request))

    def with_in() -> pa.Table:
        listed = ", ".join(f"'{user}'" for user in users)
        return query(f"FROM {{plays}} WHERE user_id IN ({listed})")

    def in_order(table: pa.Table) -> pa.Table:
        return table.sort_by([(name, "ascending") for name in table.column_names])

    ours = in_order(together())
    assert ours.equals(in_order(with_in().cast(ours.schema)))
    times = {
        work: statistics.median(seconds(work) for _ in range(bench.rounds)) for work in (together, with_in)
    }
    single = getter(server, "plays", format=pb.FORMAT_ARROW, limit=1_000_000)
    one_by_one = seconds(lambda: [single(user) for user in users[:SINGLE_KEYS]]) * BATCH_KEYS / SINGLE_KEYS
    bench.report.faster("1,000 keys in a batch", times[together], "one by one", one_by_one, at_least=5)
    bench.report.faster("1,000 keys in a batch", times[together], "DuckDB", times[with_in], at_least=1)


def rare_tracks(bench: Bench, lake: Lake, server: Any) -> None:
    query = duckdb_rows(lake)
    rare = "SELECT track_uri FROM {plays} GROUP BY 1 HAVING count(*) BETWEEN 1 AND 10 ORDER BY 1 LIMIT 3"
    contenders = {
        "rap": getter(server, "plays", by="track_uri"),
        "DuckDB": lambda track: query("FROM {plays} WHERE track_uri = $track", track=track),
    }
    times = race(contenders, query(rare)["track_uri"].to_pylist(), 1)
    bench.report.faster("A rare track_uri", times["rap"], "DuckDB", times["DuckDB"], at_least=20)
