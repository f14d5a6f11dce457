"""Makes sources for `rap rewrite`, and reads what it wrote."""

import json
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from support import oracle

LAYOUTS = ["plain", "page-per-key", "frames", "interleaved"]


def write(path, table, **options):
    """`table` may be a dictionary of columns."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def rewrite(rap, source, destination, *options):
    """The report."""
    (report,) = rap.rows("rewrite", source, destination, *options)
    return report


def files_of(folder):
    return sorted(Path(folder).rglob("*.parquet"))


def folders_of(folder):
    return sorted({str(file.parent.relative_to(folder)) for file in files_of(folder)})


def read_file(file):
    return pq.ParquetFile(file, page_checksum_verification=True).read()


def read(folder):
    """The files' own columns, in order of path."""
    return pa.concat_tables(read_file(file) for file in files_of(folder))


def unordered(rows):
    """JSON rows, or a table's, in a form that compares whatever their order."""
    rows = oracle.json_rows(rows) if isinstance(rows, pa.Table) else rows
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def indexed_rows(rap, name, folder, key, *options):
    """Indexes a folder, and gives every row that has a key."""
    rap("index", name, folder, "--key", key, *options)
    return rap.rows("range", name)


def connect():
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    return database
