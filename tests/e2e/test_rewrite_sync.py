"""`rap rewrite --sync` keeps a prepared copy equal to a changing source, and served throughout."""

import collections
import itertools
import json
import random
import shutil
import signal

import deltalake
import pandas as pd
import pyarrow as pa
import pytest

from support import disk_faults
from support.rewritten import connect, files_of, folders_of, read, read_file, rewrite, unordered, write
from support.stores import Minio, Proxy
from support.tables import assert_same_rows, iceberg_catalog, spark_steps

FLAT = ["--key", "k", "--sort-by", "n", "--partition-by", "none"]
KEYS = ["ann", "bob", "cy"]


class Lake:
    """The folder `lake`, in which no two rows have one `n`."""

    def __init__(self, rap):
        self.rap, self.folder, self.numbers = rap, rap.folder / "lake", itertools.count()
        self.files, self.database = {}, connect()

    def put(self, day, name="a", count=6, **more):
        rows = [{"k": KEYS[i % 3], "n": next(self.numbers), "kind": "xy"[i % 2]} | more for i in range(count)]
        self.files[write(self.folder / f"day={day}/{name}.parquet", pa.Table.from_pylist(rows))] = rows

    def remove(self, file):
        file.unlink()
        del self.files[file]

    def rows(self):
        return sorted((row["n"], row["k"]) for rows in self.files.values() for row in rows)

    def sync(self, *options, into="out"):
        return rewrite(self.rap, "lake", into, "--sync", *options)

    def served(self):
        return sorted((row["n"], row["k"]) for row in self.rap.rows("get", "t", *KEYS))

    def assert_copied(self):
        def rows(folder):
            files = f"read_parquet('{self.rap.folder}/{folder}/**/*.parquet', union_by_name = true)"
            return self.database.execute(f"SELECT n, k, kind, day FROM {files} ORDER BY n").fetchall()

        assert rows("out") == rows("lake")


@pytest.fixture
def lake(rap):
    return Lake(rap)


def snapshot(folder):
    return {path: path.stat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


def change(lake, rng, day):
    lake.put(day)
    old = rng.choice(sorted(lake.files))
    old_day = int(old.parent.name.removeprefix("day="))
    match rng.choice(["none"] * 4 + ["late", "replaced", "in place", "deleted"]):
        case "late":
            lake.put(old_day, f"late-{day}", 1)
        case "replaced":
            for file in [file for file in lake.files if file.parent == old.parent]:
                lake.remove(file)
            lake.put(old_day, f"again-{day}", 4)
        case "in place":
            lake.put(old_day, old.stem, 5)
        case "deleted" if len(lake.files) > 1:
            lake.remove(old)


@pytest.mark.parametrize(
    ("seed", "days", "options"),
    [
        (0, 60, [*FLAT, "--layout", "interleaved", "--buckets", "2"]),
        (1, 14, ["--key", "k", "--partition-by", "kind"]),
        (2, 8, ["--key", "k"]),
    ],
)
def test_copy_follows_days_of_changes_and_kills_and_lookups_stay_right(rap, lake, seed, days, options):
    rng, kills = random.Random(seed), 0
    lake.put(0)
    lake.sync(*options)
    rap("index", "t", "out", "--key", "k")
    for day in range(1, days + 1):
        before = lake.rows()
        change(lake, rng, day)
        if rng.random() < 0.4:
            process = disk_faults.start(rap, "kill", rng.randrange(1, 16), "rewrite", "lake", "out", "--sync")
            kills += disk_faults.finish(process)[0] == -signal.SIGKILL
            assert lake.served() == before
            rap("index", "t")
            before, earlier = lake.served(), before
            assert before in (earlier, lake.rows())
        lake.sync()
        lake.assert_copied()
        assert lake.served() == before
        rap("index", "t")
        runs = {(file.parent, file.name[:13]) for file in files_of(rap.folder / "out")}
        assert max(collections.Counter(folder for folder, _ in runs).values()) <= 5
    assert lake.served() == lake.rows()
    assert kills > 0


@pytest.mark.parametrize("source", ["out", "out/**/*.parquet", "out/kind=x"])
def test_index_sees_one_commit_at_every_step_of_a_run(rap, lake, source):
    def wanted():
        return [row for row in lake.rows() if "kind" not in source or row[0] % 2 == 0]

    lake.put(0)
    lake.sync("--key", "k", "--partition-by", "kind")
    before = wanted()
    lake.put(0)
    shutil.copytree(rap.folder / "out", rap.folder / "saved")
    seen = []
    for step in range(1, 60, 3):
        process = disk_faults.start(rap, "kill", step, "rewrite", "lake", "out", "--sync")
        status = disk_faults.finish(process)[0]
        rap("index", "t", source, "--key", "k")
        seen.append(lake.served())
        if status == 0:
            break
        shutil.rmtree(rap.folder / "out")
        shutil.copytree(rap.folder / "saved", rap.folder / "out")
    assert [rows for rows, _ in itertools.groupby(seen)] == [before, wanted()]


def test_first_run_that_is_killed_is_not_served_and_remembers_its_options(rap, lake):
    lake.put(0)
    out = rap.folder / "out"
    for step in range(1, 30):
        disk_faults.finish(disk_faults.start(rap, "kill", step, "rewrite", "lake", "out", "--sync", *FLAT))
        if files_of(out):
            break
    assert "unfinished" in rap.fails("index", "t", "out", "--key", "k")
    lake.sync()
    assert read(out)["k"].to_pylist() == sorted(KEYS * 2)


def test_only_new_files_are_read_even_for_a_merge_and_an_idle_run_writes_nothing(rap, tmp_path):
    with Minio(tmp_path) as minio, Proxy(minio) as proxy:
        rap.env |= minio.env(proxy.url)
        lake, merged = Lake(rap), 0
        arguments = ["s3://lake/in", "s3://lake/out", "--sync", *FLAT]
        for day in range(6):
            lake.put(day)
            minio.put(f"in/day={day}/a.parquet", max(lake.files).read_bytes())
            proxy.take_reads()
            merged += rewrite(rap, *arguments).get("merged_files", 0)
            sources = {request.target for request in proxy.take_reads() if "/in/" in request.target}
            assert sources == {f"/lake/in/day%3D{day}/a.parquet"}
            if day == 2:
                rap("index", "t", "s3://lake/out", "--key", "k")
                early = lake.rows()
        assert (merged, lake.served()) == (5, early)

        proxy.requests.clear()
        assert rewrite(rap, *arguments)["rows"] == 0
        assert {request.method for request in proxy.requests} <= {"GET", "HEAD"}
        rewrite(rap, *arguments, "--keep-replaced", "0")
        assert "rap index" in rap.fails("get", "t", "ann")
        rap("index", "t")
        assert lake.served() == lake.rows()


def test_replaced_files_stay_hidden_until_they_are_old_enough(rap, lake):
    out = rap.folder / "out"
    for _ in range(2):
        lake.put(0)
        lake.sync(*FLAT)
    before = snapshot(out)
    assert lake.sync()["rows"] == 0
    assert (snapshot(out), len(list(out.glob(".*")))) == (before, 1)
    lake.sync("--keep-replaced", "0")
    assert sorted(out.iterdir()) == [out / "_rap_manifest", *files_of(out)]


@pytest.mark.parametrize("options", [["--blob", "b=n,kind", "--shred", "n"], ["--drop", "kind"]])
def test_merged_files_equal_those_of_one_rewrite(rap, lake, options):
    for day in range(5):
        lake.put(day)
        report = lake.sync(*FLAT, *options)
    rewrite(rap, "lake", "once", *FLAT, *options)
    assert report["merged_files"] == 5
    assert read(rap.folder / "out").equals(read(rap.folder / "once"))


@pytest.mark.parametrize(("folders", "last_rows"), [("none", 13), ("kind", 7), ("day", 7)])
def test_cogroups_have_one_row_for_each_key_of_a_folder(rap, lake, folders, last_rows):
    for day, name, count in [(0, "a", 6), (1, "a", 6), (1, "late", 1)]:
        lake.put(day, name, count)
        report = lake.sync("--key", "k", "--sort-by", "n", "--partition-by", folders, "--cogroup")
        keys = "k" if folders == "none" else f"k, {folders}"
        made, wanted = (
            lake.database.execute(
                f"SELECT {keys}, {numbers} FROM '{rap.folder}/{folder}/**/*.parquet' {grouping} ORDER BY ALL"
            ).fetchall()
            for folder, numbers, grouping in [
                ("out", "[row.n FOR row IN rows]", ""),
                ("lake", "list(n ORDER BY n)", "GROUP BY ALL"),
            ]
        )
        assert made == wanted
    assert report["rows"] == last_rows


def ordered(*categories):
    return pa.DictionaryArray.from_arrays([0, 1], categories, ordered=True)


def zoned(zone):
    return pa.array([0, 1], pa.timestamp("us", zone))


def put_column(rap, day, column, field_metadata=None, metadata=None):
    fields = [("k", pa.string()), pa.field("c", column.type, metadata=field_metadata)]
    table = pa.table([KEYS[:2], column], pa.schema(fields, metadata))
    return write(rap.folder / f"lake/day={day}/a.parquet", table)


def geometry(code):
    column = {"encoding": "WKB", "crs": {"id": {"authority": "EPSG", "code": code}}}
    return (
        pa.array([b"a", b"b"]),
        None,
        {"geo": json.dumps({"primary_column": "c", "columns": {"c": column}})},
    )


def extension(name):
    return pa.array([1, 2]), {"ARROW:extension:name": name}


def spark_column(name):
    schema = {"type": "struct", "fields": [{"name": "k", "type": "string"}, {"name": "c", "type": name}]}
    return pa.array([1, 2]), None, {"org.apache.spark.sql.parquet.row.metadata": json.dumps(schema)}


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ([ordered("lo", "hi")], [ordered("hi", "lo")], "two orders"),
        (geometry(3857), geometry(2056), "one coordinate system"),
        (extension("metres"), extension("feet"), "extension types"),
        (spark_column("interval day"), spark_column("long"), "`c`"),
    ],
)
def test_nights_that_contradict_each_other_are_refused_as_by_one_rewrite(rap, lake, first, second, words):
    put_column(rap, 0, *first)
    lake.sync("--key", "k")
    put_column(rap, 1, *second)
    before = snapshot(rap.folder / "out")
    assert words in rap.fails("rewrite", "lake", "once", "--key", "k")
    assert words in rap.fails("rewrite", "lake", "out", "--sync")
    assert snapshot(rap.folder / "out") == before


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        (ordered("lo", "hi"), ordered("lo", "mid", "hi"), ordered("lo", "mid", "hi")),
        (zoned("Asia/Tokyo"), zoned("Europe/Oslo"), zoned("UTC")),
    ],
)
def test_every_file_has_the_meaning_that_all_nights_share(rap, lake, first, second, merged):
    def meaning(column):
        return column.type, pa.types.is_dictionary(column.type) and column.dictionary.to_pylist()

    def check(column):
        for file in files_of(rap.folder / "out"):
            assert meaning(read_file(file)["c"].chunk(0)) == meaning(column)

    files = []
    for day, (column, rows) in enumerate([(first, 2), (second, 4), (first, 2), (second, 2)]):
        files.append(put_column(rap, day, column))
        report = lake.sync("--key", "k")
        check(merged if day else first)
        assert (report["rows"], report["before"]["files"]) == (rows, rows // 2)
    for file in files[1::2]:
        file.unlink()
    lake.sync()
    check(first)


@pytest.mark.parametrize("options", [FLAT, FLAT[:2]])
def test_column_leaves_the_copy_with_the_last_file_that_has_it(rap, lake, options):
    def fields():
        tables = map(read_file, files_of(rap.folder / "out"))
        return {("old" in table.schema.names, table.schema.field("info").type.num_fields) for table in tables}

    for day, more in enumerate([{"old": 1, "info": {"a": 1, "b": 2}}, {"info": {"a": 1, "b": 2}}, {}, {}]):
        lake.put(day, **{"info": {"a": 1}} | more)
        assert lake.sync(*options)["rows"] == 6
    assert fields() == {(True, 2)}
    for left in [(False, 2), (False, 1), (False, 1)]:
        lake.remove(min(lake.files))
        lake.sync()
        assert fields() == {left}
        lake.assert_copied()


def test_a_new_column_costs_one_day_and_a_new_type_every_row(rap, lake):
    lake.put(0, size=1)
    lake.sync(*FLAT)
    lake.put(1, size=2.0, note="new")
    lake.put(2)
    assert lake.sync()["rows"] == 12
    lake.put(3, size=2.5)
    assert lake.sync()["rows"] == 24
    lake.put("late", size=1)
    assert lake.sync()["rows"] == 30
    schema = read(rap.folder / "out").schema
    assert (schema.field("size").type, schema.field("day").type) == (pa.float64(), pa.string())
    lake.put(4, size="large")
    before = snapshot(rap.folder / "out")
    assert "day=4" in rap.fails("rewrite", "lake", "out", "--sync")
    assert snapshot(rap.folder / "out") == before


def test_rows_that_a_table_deletes_leave_the_copy(rap):
    table = rap.folder / "table"
    for day in range(2):
        rows = pa.table({"k": KEYS, "day": [str(day)] * 3})
        deltalake.write_deltalake(table, rows, partition_by=["day"], mode="append")
        assert rewrite(rap, table, "out", "--sync", *FLAT[:2], "--partition-by", "none")["rows"] == 3
    for gone in ["k = 'bob' AND day = '0'", "day = '1'", "k != ''"]:
        deltalake.DeltaTable(table).delete(gone)
        rewrite(rap, table, "out", "--sync")
        assert unordered(read(rap.folder / "out")) == unordered(
            deltalake.DeltaTable(table).to_pyarrow_dataset().to_table()
        )


@pytest.mark.parametrize("name", ["delta_by_id", "iceberg_v3"])
def test_copy_follows_deletion_vectors_and_renamed_columns(rap, name):
    for scan in spark_steps(name, rap.folder / "table"):
        rewrite(rap, "table", "out", "--sync", "--key", "id", "--partition-by", "none")
        rap("index", "t", "out", "--key", "id")
        assert_same_rows(rap.rows("range", "t"), scan)


@pytest.mark.parametrize("options", [FLAT, FLAT[:2]])
def test_source_that_becomes_a_folder_further_up_keeps_every_row_and_gains_its_column(rap, lake, options):
    lake.put(0)
    lake.put(0, "b")
    rewrite(rap, "lake/day=0", "out", "--sync", *options)
    lake.put(1)
    lake.sync()
    lake.assert_copied()
    lake.remove(min(lake.files))
    lake.sync()
    lake.assert_copied()


def test_copy_keeps_its_folders_and_rows_when_a_tables_partitions_change(rap):
    first = pa.table({"k": ["ann"], "none": [1]})
    table = iceberg_catalog(rap.folder / "warehouse").create_table("db.t", first.schema)
    with table.update_spec() as spec:
        spec.add_identity("none")
    table.append(first)
    table.append(pa.table({"k": ["bob"], "none": [1]}))
    rewrite(rap, table.metadata_location, "out", "--sync", "--key", "k")
    with table.update_spec() as spec:
        spec.remove_field("none")
    table.append(pa.table({"k": ["cy"], "none": [2]}))
    table.delete("k = 'ann'")
    rewrite(rap, table.metadata_location, "out", "--sync")
    assert unordered(read(rap.folder / "out")) == unordered(table.scan().to_arrow())
    assert folders_of(rap.folder / "out") == ["none=1", "none=2"]


def test_default_pandas_index_is_stored_once_another_file_has_its_own(rap, lake):
    lake.folder.mkdir()
    for name, index in [("a", None), ("b", [7, 5, 9])]:
        pd.DataFrame({"k": KEYS, "n": name}, index).to_parquet(lake.folder / f"{name}.parquet")
        lake.sync(*FLAT)
    expected = pd.concat(map(pd.read_parquet, files_of(lake.folder)))
    pd.testing.assert_frame_equal(pd.read_parquet(rap.folder / "out").sort_index(), expected.sort_index())


def test_folder_of_one_earlier_rewrite_is_taken_over_and_a_lost_file_is_written_again(rap, lake):
    lake.put(0)
    rewrite(rap, "lake", "out", *FLAT)
    lake.put(1)
    assert lake.sync()["rows"] == 6
    files_of(rap.folder / "out")[0].unlink()
    assert "--sync" in rap.fails("index", "t", "out", "--key", "k")
    assert lake.sync()["rows"] == 6
    lake.assert_copied()


def test_other_options_sources_and_files_are_refused(rap, lake):
    lake.put(0)
    lake.put(1)
    lake.sync(*FLAT)
    before = snapshot(rap.folder / "out")
    for arguments, words in [
        (["lake", "--sync", "--key", "n"], "--key=k"),
        (["lake/day=1*", "--sync"], "another source"),
        (["lake/day=1*", "--sync", "--overwrite"], "another source"),
        (["lake", "--append", *FLAT], "kept by --sync"),
    ]:
        assert words in rap.fails("rewrite", arguments[0], "out", *arguments[1:])
    assert snapshot(rap.folder / "out") == before

    assert lake.sync("--key", "k")["rows"] == 0
    assert lake.sync("--overwrite", "--key", "n")["rows"] == 12
    lake.assert_copied()
    write(rap.folder / "out/stranger.parquet", {"k": ["ann"]})
    assert "stranger" in rap.fails("rewrite", "lake", "out", "--sync")


def test_day_that_has_lost_its_marker_stays_as_it_was_while_the_others_go_on(rap, lake):
    def finish(day):
        lake.put(day)
        (lake.folder / f"day={day}/_SUCCESS").touch()

    finish(0)
    lake.sync(*FLAT)
    (lake.folder / "day=0/_SUCCESS").unlink()
    lake.put(0, count=1)
    lake.put(0, "b", count=1)
    finish(1)
    assert "day=0 is held back" in rap.fails("rewrite", "lake", "out", "--sync")
    assert sorted(read(rap.folder / "out")["n"].to_pylist()) == [*range(6), *range(8, 14)]
    assert lake.sync("--wait-for", "")["rows"] == 2
    lake.assert_copied()


@pytest.mark.parametrize(("keys_return", "most_files"), [(True, 4), (False, 5)])
def test_typical_key_stays_in_four_files_and_a_row_is_written_few_times(rap, keys_return, most_files):
    days, written, counts = 16, 0, []
    for day in range(days):
        keys = [n if keys_return else 100 * day + n for n in range(100)]
        write(
            rap.folder / f"lake/{day}.parquet",
            {"k": keys * 20, "n": random.Random(day).choices(range(1 << 60), k=2000)},
        )
        report = rewrite(rap, "lake", "out", "--sync", *FLAT)
        written += report["after"]["bytes"] + report.get("merged_bytes", 0)
        counts.append(len(files_of(rap.folder / "out")))
    assert max(counts) == most_files
    assert written < 3.5 * sum(file.stat().st_size for file in files_of(rap.folder / "out"))


def test_folder_that_has_stopped_growing_ends_as_one_file(rap, lake):
    for night in range(10):
        lake.put(min(night, 3) // 3, f"night-{night}")
        lake.sync("--key", "k")
        assert len(files_of(rap.folder / "out/day=0")) == (1 if night == 9 else min(night + 1, 3))
    lake.assert_copied()
