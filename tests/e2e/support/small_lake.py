"""A lake of small files that a test changes, and that knows its own rows."""

import os
import random

import pyarrow as pa
import pyarrow.parquet as pq

from support import oracle

KEYS = list(range(8))
TAGS = ["a", "b", "c"]
SCHEMA = pa.schema([("k", pa.int64()), ("tag", pa.string()), ("n", pa.int64())])


def write(file, table, **options):
    """Writes a file as lake writers do: it appears whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    hidden = file.with_name("." + file.name)
    pq.write_table(pa.table(table), hidden, **options)
    hidden.rename(file)


def spoil_unseen(file):
    """Makes a file unreadable and keeps its identity. Gives the function that mends it."""
    content, about = file.read_bytes(), file.stat()

    def fill(data):
        file.write_bytes(data)
        os.utime(file, ns=(about.st_atime_ns, about.st_mtime_ns))

    fill(bytes(len(content)))
    return lambda: fill(content)


def rows_by(files, column, values):
    """What a lookup of `values` gives, where `files` maps paths to their rows."""
    rows = [row for path in sorted(files) for row in files[path]]
    return [row for value in values for row in rows if row[column] == value]


class SmallLake:
    """Its key is `k`. Every row ever written has its own `n`."""

    def __init__(self, rap, name="lake", files=0, seed=0):
        self.rap, self.name, self.folder = rap, name, rap.folder / name
        self.rng = random.Random(seed)
        self.files = {}
        self.written = 0
        self.folder.mkdir()
        for number in range(files):
            self.put(f"{number:02d}.parquet")

    def put(self, path, count=30):
        choose = self.rng.choice
        rows = [
            {"k": choose([*KEYS, None]), "tag": choose(TAGS), "n": self.written + i} for i in range(count)
        ]
        self.written += count
        write(self.folder / path, pa.Table.from_pylist(rows, SCHEMA), row_group_size=max(20, count // 3))
        self.files[path] = rows

    def remove(self, path):
        (self.folder / path).unlink()
        del self.files[path]

    def index(self, *options):
        """Its stderr."""
        return self.rap("index", self.name, self.folder, "--key", "k", *options).stderr.decode()

    def check(self, *options, files=None):
        """The dataset has exactly the lake's rows, or those of `files`. Gives its version."""
        got, stats = self.rap.rows_and_stats("get", self.name, *KEYS, *options)
        oracle.assert_rows(got, rows_by(self.files if files is None else files, "k", KEYS))
        return stats["version"]

    def check_by_tag(self):
        got = self.rap.rows("get", self.name, "--by", "tag", *TAGS)
        oracle.assert_rows(got, rows_by(self.files, "tag", TAGS))

    @property
    def parts(self):
        """The files that hold its index."""
        return set((self.rap.catalog / self.name / "fragments").glob("*"))
