"""Sorting the reference lake into the interleaved layout, in 1 GB of memory."""

import shutil
import statistics
from pathlib import Path

import pyarrow.parquet as pq

from bench.harness import peers
from bench.harness.bench import Bench, folder_size
from bench.harness.lake import Lake, kept
from bench.harness.prepared import PREPARED
from bench.harness.timing import seconds

FINGERPRINT = (
    "count(*), sum(hash(user_id, ts, track_uri, duration_ms, platform, skipped, context, date::DATE))"
)


def sorted_copy(bench: Bench, lake: Lake, out: Path) -> None:
    connection = peers.connect()
    connection.execute("SET memory_limit = '1GiB'")
    connection.execute("SET temp_directory = ?", [str(bench.scratch / "spill")])
    connection.execute(
        f"COPY (FROM {peers.READ_PLAYS} ORDER BY user_id, ts) TO $out (FORMAT parquet, COMPRESSION zstd)",
        {"files": peers.names(lake.files), "out": str(out)},
    )


def write_with_pyarrow(source: Path, out: Path) -> None:
    file = pq.ParquetFile(source)
    with pq.ParquetWriter(out, file.schema_arrow, compression="zstd") as writer:
        for batch in file.iter_batches(batch_size=1 << 20):
            writer.write_batch(batch)


def fingerprint(files: list[Path]) -> object:
    return peers.connect().read_parquet(peers.names(files)).aggregate(FINGERPRINT).fetchall()


def run(bench: Bench) -> None:
    lake, report = bench.lake(), bench.report
    ours, theirs = bench.scratch / "fast", bench.scratch / "sorted.parquet"
    bench.rap.env["TMPDIR"] = str(bench.scratch)
    usages, peer_times = [], []
    for _ in range(bench.rounds):
        shutil.rmtree(ours, ignore_errors=True)
        theirs.unlink(missing_ok=True)
        usages.append(bench.measure("rewrite", lake.plays, ours, *PREPARED, "--memory", "1GB"))
        peer_times.append(seconds(lambda: sorted_copy(bench, lake, theirs)))
    assert fingerprint(sorted(ours.glob("*.parquet"))) == fingerprint([theirs])

    took = statistics.median(usage.seconds for usage in usages)
    report.faster(
        "rap rewrite, with its check", took, "DuckDB's sorted COPY", statistics.median(peer_times), 1
    )
    report.figure("rap rewrite, peak memory", max(u.peak_bytes for u in usages) / 1e6, "MB", at_most=1000)
    by_pyarrow = kept(lake.folder / "sorted.parquet", lambda out: write_with_pyarrow(theirs, out))
    for writer, file in {"DuckDB": theirs, "pyarrow": by_pyarrow}.items():
        size, plain = folder_size(ours), file.stat().st_size
        detail = f"{size / 1e6:.0f} MB, {plain / 1e6:.0f} MB"
        report.figure(
            f"Its size, against sorted ZSTD from {writer}", size / plain, "x", at_most=1.5, detail=detail
        )
