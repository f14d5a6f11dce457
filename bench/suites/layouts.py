"""What each layout costs and gains, on a tenth of the reference lake's users."""

import statistics

from bench.harness import peers
from bench.harness.bench import Bench, folder_size, getter
from bench.harness.prepared import SORTED
from bench.harness.timing import agree, race, seconds

DEFAULT = False

INTERLEAVED = ["--layout", "interleaved"]
LAYOUTS = {
    "plain": [],
    "page-per-key": ["--layout", "page-per-key"],
    "frames": ["--layout", "frames"],
    "interleaved": INTERLEAVED,
    "aligned": [*INTERLEAVED, "--align", "4KB"],
    "grouped": [*INTERLEAVED, "--group", "ts,track_uri"],
}
SCANS = {"all columns": "max(COLUMNS(*))", "one column": "sum(duration_ms)"}


def run(bench: Bench) -> None:
    lake, report = bench.lake("--users", "20000"), bench.report
    for name, options in LAYOUTS.items():
        bench.rap("rewrite", lake.plays, name, *SORTED, *options)
        bench.rap("index", name, name, "--key", "user_id")
    server, users = bench.rap.serve("--cache", "0"), lake.users()
    lookups = {name: getter(server, name) for name in LAYOUTS}
    lookups["grouped"] = getter(server, "grouped", columns=["ts", "track_uri"])
    agree(users[0], {name: lookups[name](users[0]) for name in LAYOUTS if name != "grouped"})
    times = race(lookups, users, bench.rounds, check=False)

    def scan(name: str, columns: str) -> float:
        files = peers.connect().read_parquet(str(bench.scratch / name / "*.parquet"))
        return statistics.median(
            seconds(lambda: files.select(columns).fetchall()) for _ in range(bench.rounds)
        )

    plain = {label: scan("plain", columns) for label, columns in SCANS.items()}
    for name in LAYOUTS:
        stats = [lookups[name](user)[0].stats for user in users]
        report.figure(
            f"{name}: size",
            folder_size(bench.scratch / name) / folder_size(bench.scratch / "plain"),
            "x plain",
        )
        report.figure(f"{name}: a lookup", statistics.median(each.reads for each in stats), "reads")
        report.figure(f"{name}: a lookup", statistics.median(each.bytes for each in stats), "bytes")
        report.figure(f"{name}: a lookup", times[name] * 1000, "ms")
        for label, columns in SCANS.items() if name != "plain" else ():
            report.figure(f"{name}: DuckDB's scan of {label}", scan(name, columns) / plain[label], "x plain")
