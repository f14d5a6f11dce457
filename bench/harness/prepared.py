"""The reference lake, rewritten so that a user's rows are one small read."""

from pathlib import Path

from bench.harness.bench import Bench
from bench.harness.lake import Lake

SORTED = ("--key", "user_id", "--sort-by", "ts", "--buckets", "4", "--partition-by", "none")
PREPARED = (*SORTED, "--layout", "interleaved")


def prepare(bench: Bench, lake: Lake, dataset: str = "fast") -> Path:
    """Rewrites `lake` into the scratch folder, indexes it as `dataset`, and returns its folder."""
    folder = bench.scratch / dataset
    bench.measure("rewrite", lake.plays, folder, *PREPARED)
    bench.measure("index", dataset, folder, "--key", "user_id")
    return folder
