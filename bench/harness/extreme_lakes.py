"""Lakes that are each extreme in one way. In all of them `id` is the key."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.harness.lake import kept

FILES_PER_FOLDER = 100
ROWS_PER_SMALL_FILE = 20
HOT_KEY = 0


def small_file(number: int) -> pa.Table:
    ids = np.random.default_rng(number).integers(0, 200_000, ROWS_PER_SMALL_FILE)
    return pa.table({"id": ids, "file": np.full(ROWS_PER_SMALL_FILE, number)})


def many_files(lakes: Path, count: int) -> Path:
    def write(out: Path) -> None:
        for number in range(count):
            folder = out / f"batch={number // FILES_PER_FOLDER:04d}"
            folder.mkdir(parents=True, exist_ok=True)
            pq.write_table(small_file(number), folder / f"{number:06d}.parquet")

    return kept(lakes / f"files-{count}", write)


def hot_key(lakes: Path, rows: int) -> Path:
    """HOT_KEY has `rows` rows: every other row of ten files. `n` numbers the rows of the lake."""

    def write(out: Path) -> None:
        out.mkdir()
        for number, n in enumerate(np.split(np.arange(2 * rows), 10)):
            ids = np.where(n % 2 == 0, HOT_KEY, 1 + n % 100_003)
            pq.write_table(pa.table({"id": ids, "n": n}), out / f"{number}.parquet", compression="zstd")

    return kept(lakes / f"hot-key-{rows}", write)


def wide(lakes: Path, columns: int) -> Path:
    def write(out: Path) -> None:
        out.mkdir()
        rng = np.random.default_rng(0)
        for number in range(10):
            values = {f"c{i}": rng.integers(0, 1000, 10_000) for i in range(1, columns)}
            table = pa.table({"id": rng.integers(0, 20_000, 10_000), **values})
            pq.write_table(table, out / f"{number}.parquet")

    return kept(lakes / f"wide-{columns}", write)


def one_row_group(lakes: Path, size: int) -> Path:
    """One row group of about `size` bytes that do not compress: 64 bytes a row, 8 rows a key."""
    rows = size // 64

    def chunks() -> Iterator[pa.Table]:
        rng = np.random.default_rng(0)
        for start in range(0, rows, 1 << 20):
            count = min(1 << 20, rows - start)
            payload = pa.Array.from_buffers(pa.binary(56), count, [None, pa.py_buffer(rng.bytes(56 * count))])
            yield pa.table({"id": rng.integers(0, rows // 8, count), "payload": payload})

    def write(out: Path) -> None:
        out.mkdir()
        table = pa.concat_tables(chunks())
        pq.write_table(table, out / "0.parquet", row_group_size=rows, compression="none")
        assert pq.read_metadata(out / "0.parquet").num_row_groups == 1

    return kept(lakes / f"row-group-{size}", write)
