"""A small listening history, for tests of the ways in which clients reach rows."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

START = dt.datetime(2025, 6, 1, tzinfo=dt.UTC)
DAYS = 6
ROWS_A_DAY = {"ann": 40, "bob": 7, "heavy": 12000}  # The last is more than one page of a lookup.


def _day(rng, day):
    users = [user for user, count in ROWS_A_DAY.items() for _ in range(count)]
    rng.shuffle(users)

    def column(make, kind=None):
        return pa.array([make() for _ in users], kind)

    midnight = int(START.timestamp() * 1000) + day * 86_400_000
    ticks = [midnight + tick * 250 for tick in sorted(rng.sample(range(4 * 86_400), len(users)))]
    return pa.table(
        {
            "user_id": users,
            "ts": pa.array(ticks, pa.timestamp("ms", "UTC")),
            "track_uri": column(lambda: f"track:{int(rng.paretovariate(0.7)) % 50}"),
            "ms": column(lambda: rng.randrange(300_000) if rng.random() < 0.9 else None, pa.int32()),
            "skipped": column(lambda: rng.random() < 0.3),
            "price": column(lambda: Decimal(rng.randrange(1000)) / 100, pa.decimal128(9, 2)),
            "tags": column(lambda: ["live", "rock", "ñu"][: rng.randrange(4)], pa.list_(pa.string())),
            "device": column(lambda: {"os": rng.choice(["ios", "web", None]), "build": rng.randrange(5)}),
        }
    )


def index(rap, name="plays"):
    """Writes the lake and indexes it. Returns all its rows, in order of time."""
    rng, days = random.Random(0), []
    for day in range(DAYS):
        date = f"{START + dt.timedelta(days=day):%Y-%m-%d}"
        file = rap.folder / name / f"date={date}" / "part-0.parquet"
        file.parent.mkdir(parents=True)
        pq.write_table(_day(rng, day), file)
        table = pq.ParquetFile(file).read()
        days.append(table.append_column("date", pa.array([date] * len(table))))
    options = ["--key", "user_id", "--order-by", "ts", "--by", "track_uri", "--aggregate", "sum(ms)"]
    rap("index", name, rap.folder / name, *options)
    return pa.concat_tables(days)


def index_table(rap, name, table, *options):
    """Indexes one file by its column `k`, unless `options` say otherwise."""
    (rap.folder / name).mkdir()
    pq.write_table(table, rap.folder / name / "part-0.parquet")
    rap("index", name, rap.folder / name, *(options or ["--key", "k"]))


def of_user(table, user):
    return table.filter(pc.field("user_id") == user)
