"""The reference lake, its variants, and the users that are looked up in it."""

import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

MAKE_LAKE = Path(__file__).resolve().parent.parent / "make_lake.py"


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` write `path`, unless an earlier run did. For data that does not depend on rap."""
    if not path.exists():
        partial = path.with_name(path.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        make(partial)
        partial.rename(path)
    return path


@dataclass(frozen=True)
class Lake:
    folder: Path  # Also holds what peers derive from the lake.

    @staticmethod
    def generate(lakes: Path, *options: str) -> "Lake":
        """`options` go to make_lake.py."""
        name = "-".join(["lake", *(option.lstrip("-") for option in options)])
        command = [sys.executable, str(MAKE_LAKE), *options, "--out"]
        return Lake(kept(lakes / name, lambda out: subprocess.run([*command, out], check=True)))

    @property
    def plays(self) -> Path:
        return self.folder / "plays"

    @cached_property
    def files(self) -> list[Path]:
        return sorted(self.plays.glob("*/*.parquet"))

    @cached_property
    def buckets(self) -> int:
        return len({file.name for file in self.files})

    def bucket_name(self, user: str) -> str:
        """The name of the user's file in each day's folder."""
        return f"bucket-{int(user[:8], 16) % self.buckets:03d}.parquet"

    @cached_property
    def row_counts(self) -> dict[str, int]:
        """Each user's rows, in order of user_id."""

        def count(out: Path) -> None:
            rows = duckdb.read_parquet([str(file) for file in self.files])
            rows.aggregate("user_id, count(*) AS n").order("user_id").write_parquet(str(out))

        table = pq.read_table(kept(self.folder / "users.parquet", count))
        return dict(zip(table["user_id"].to_pylist(), table["n"].to_pylist(), strict=True))

    def users(self, count: int = 32, skip: int = 0) -> list[str]:
        """A fixed random sample. Samples that `skip` past one another share no user."""
        everyone = list(self.row_counts)
        random.Random(0).shuffle(everyone)
        return everyone[skip : skip + count]

    @property
    def heavy_user(self) -> str:
        return max(self.row_counts, key=self.row_counts.__getitem__)
