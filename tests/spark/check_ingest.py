"""Run examples/spark/build_index.py, and compare rap's rows with pyarrow's. CI does not run this.

pip install pyspark==4.0.1 pyarrow ./clients/python      # and Java 17
python tests/spark/check_ingest.py build/rap
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "spark" / "build_index.py"
USERS = [f"user {number}" for number in range(200)]


def write(lake: Path, path: str, users: list[str | None]) -> None:
    (lake / path).parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"user": pa.array(users, pa.string()), "n": pa.array(range(len(users)), pa.int64())})
    pq.write_table(table, lake / path, row_group_size=10_000)


def build_and_compare(rap: str, lake: Path, address: str) -> None:
    subprocess.run([sys.executable, EXAMPLE, address, "d", lake, "--key", "user"], check=True)
    lookup = [rap, "get", "d", "--columns", "user,n", *USERS]
    got = [json.loads(line) for line in subprocess.check_output(lookup).splitlines()]
    rows = [row for file in sorted(lake.glob("*/*")) for row in pq.ParquetFile(file).read().to_pylist()]
    want = sorted((row for row in rows if row["user"]), key=lambda row: int(row["user"].split()[1]))
    assert got == want, f"rap has {len(got)} rows, and the lake {len(want)}"


def main(rap: str, folder: Path) -> None:
    rng, lake, address = random.Random(0), folder / "lake", f"unix:{folder}/socket"
    for path in ("day=01/a.parquet", "day=01/b [1].parquet", "day=a%2Fb/c.parquet"):
        write(lake, path, rng.choices([*USERS, None], k=30_000))
    write(lake, "day=02/one-key.parquet", [USERS[0]] * 120_000)
    write(lake, "day=02/null.parquet", [None])
    write(lake, "day=02/empty.parquet", [])
    os.environ |= {"RAP_CATALOG": str(folder / "catalog"), "PYSPARK_PYTHON": sys.executable}
    command = [rap, "serve", "--listen", address, "--allow-source", str(lake)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr and b"listening" in server.stderr.readline()
            build_and_compare(rap, lake, address)
            (lake / "day=01/a.parquet").unlink()
            write(lake, "day=03/d.parquet", rng.choices(USERS, k=1000))
            build_and_compare(rap, lake, address)
        finally:
            server.terminate()
    print("Spark's index gives the lake's rows")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
