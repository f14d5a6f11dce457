"""`rap hide` and `rap unhide`. DuckDB, reading the same files less the hidden keys, is the oracle."""

import asyncio
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import deltalake
import duckdb
import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rap_client
from support.cluster import Cluster
from support.parts import contents_of
from support.program import parse_rows, wait_until
from support.rewritten import write
from support.stubs import pb, services

USERS = [f"user-{n:02}" for n in range(12)]
TRACKS = ["a", "b", "c"]
INDEX = ["--key", "user", "--by", "track", "--by", "email", "--aggregate", "sum(n)"]


class Lake:
    """Files of plays in `lake`, as the dataset `t`. Each row has its own `id`."""

    def __init__(self, rap, seed=0):
        self.rap, self.rng, self.hidden = rap, random.Random(seed), set()
        self.folder, self.next_id = rap.folder / "lake", 0
        self.folder.mkdir()

    def add_file(self, rows=60, users=USERS):
        ids = range(self.next_id, self.next_id + rows)
        self.next_id += rows
        owners = [self.rng.choice(users) for _ in ids]
        table = {
            "user": owners,
            "email": [f"{owner[::-1]}@mail" for owner in owners],
            "note": [f"secret-of-{owner.upper()}" for owner in owners],
            "track": [self.rng.choice(TRACKS) for _ in ids],
            "ts": pa.array([self.rng.choice([None, *range(ids[0], ids[0] + 9)]) for _ in ids], pa.int64()),
            "n": [self.rng.randrange(10) for _ in ids],
            "id": ids,
        }
        pq.write_table(pa.table(table), self.folder / f"{ids[0]:07}.parquet")

    def hide(self, *keys):
        self.rap("hide", "t", *keys)
        self.hidden |= set(keys)

    def unhide(self, *keys):
        self.rap("unhide", "t", *keys)
        self.hidden -= set(keys)

    def expect(self, select, where="true", rest="order by id"):
        rows = f"select * from '{self.folder}/*.parquet' where not list_contains($hidden::text[], user)"
        query = f"select {select} from ({rows}) where {where} {rest}"
        return duckdb.connect().execute(query, {"hidden": sorted(self.hidden)}).fetchall()

    def ids(self, where="true", order="id"):
        return [row[0] for row in self.expect("id", where, f"order by {order}")]


@pytest.fixture
def lake(rap):
    lake = Lake(rap)
    for _ in range(3):
        lake.add_file()
    rap("index", "t", "lake", *INDEX, "--cover", "note")
    return lake


def ids_of(rows):
    return [row["id"] for row in rows]


def rows_of(reply):
    return parse_rows(reply.json.encode())


def follow(method, request):
    """The rows of every page."""
    rows = []
    while True:
        reply = method(request)
        rows += rows_of(reply)
        if not reply.next_cursor:
            return rows
        request.cursor = reply.next_cursor


def served_ids(lookups, **fields):
    return ids_of(follow(lookups.Range, pb.RangeRequest(dataset="t", format=pb.FORMAT_JSON, **fields)))


def check_commands(lake, order, *where):
    """Every kind of lookup, as one-shot commands or through the server that `where` names."""

    def rows(command, *args):
        return lake.rap.rows(command, "t", *args, *where)

    assert ids_of(rows("get", *USERS)) == lake.ids(order=f"user, {order}")
    assert ids_of(rows("range", "--by", "email")) == lake.ids(order=f"email, {order}")
    found, stats = lake.rap.rows_and_stats("get", "t", "a", "--by", "track", "--limit", 7, *where)
    assert ids_of(found) == lake.ids("track = 'a'", order)[:7]
    assert stats["total_rows"] == len(lake.ids("track = 'a'"))
    found = rows("get", "b", "--by", "track", "--columns", "n", "--where", "n > 3")
    assert [(row["n"],) for row in found] == lake.expect("n", "track = 'b' and n > 3", f"order by {order}")
    found = rows("aggregate", *TRACKS, "--by", "track", "--aggregate", "count()", "--aggregate", "sum(n)")
    totals = [(row["track"], row["count()"], row["sum(n)"]) for row in found if row["count()"]]
    assert totals == lake.expect("track, count(*), sum(n)", rest="group by track order by track")


@pytest.mark.parametrize("seed", range(4))
def test_lookups_equal_the_model_through_hides_refreshes_and_erasures(rap, seed):
    lake, is_ordered = Lake(rap, seed), seed % 2
    rng, order = lake.rng, "ts nulls last, id" if is_ordered else "id"
    lake.add_file()
    options = ["--order-by", "ts"] * is_ordered + ["--cover", "n"] * (seed // 2)
    rap("index", "t", "lake", *INDEX, *options)
    router = Cluster(rap, shards=2, replicas=1, fetchers=1).router if seed in (1, 2) else rap.serve()
    lookups = services.LookupServiceStub(router.channel)

    def add():
        lake.add_file(users=rng.sample(USERS, 6))
        rap("index", "t")

    def remove():
        lake.add_file()
        rng.choice(sorted(lake.folder.iterdir())).unlink()
        rap("index", "t")

    def add_and_roll_back():
        add()
        rap("compact", "t")
        rap("rollback", "t")
        max(lake.folder.iterdir()).unlink()
        check_commands(lake, order)
        rap("index", "t", "--resume")

    def is_served():
        try:
            return all(
                served_ids(lookups, by=by, limit=23) == lake.ids(order=f"{by or 'user'}, {order}")
                for by in ("", "track")
            )
        except grpc.RpcError as error:  # A removed file fails lookups until the refresh is taken up.
            assert error.code() == grpc.StatusCode.FAILED_PRECONDITION
            return False

    steps = [
        *[lambda: lake.hide(*rng.sample(USERS, 2))] * 3,
        *[lambda: lake.unhide(*rng.sample(USERS, 1), *sorted(lake.hidden)[:1])] * 2,
        *[lambda: rap("compact", "t"), add] * 2,
        remove,
        add_and_roll_back,
        lambda: rap("index", "t", "--rebuild"),
    ]
    for step in steps[:1] + rng.sample(steps, len(steps)):
        step()
        check_commands(lake, order)
        wait_until(is_served, "the server to give the model's rows")


def test_large_secondary_key_loses_its_hidden_rows_on_every_page(rap):
    lake = Lake(rap)
    for _ in range(3):
        lake.add_file(12_000)
    rap("index", "t", "lake", *INDEX, "--order-by", "ts")
    lake.hide(*USERS[:5])
    lookups = services.LookupServiceStub(rap.serve().channel)
    request = pb.GetRequest(
        dataset="t", key=pb.Key(text="a"), by="track", columns=["id"], limit=3000, format=pb.FORMAT_JSON
    )
    expected = lake.ids("track = 'a'", "ts nulls last, id")
    first = lookups.Get(request)
    assert not first.HasField("total_rows") or first.total_rows == len(expected)
    assert ids_of(follow(lookups.Get, request)) == expected
    (row,) = rap.rows("aggregate", "t", "a", "--by", "track", "--aggregate", "sum(n)")
    assert [(row["sum(n)"],)] == lake.expect("sum(n)", "track = 'a'", "")


def test_hidden_key_looks_like_an_absent_one(rap, lake):
    lake.hide("user-03")
    for command in (["get", "user-03"], ["get", "30-resu@mail", "--by", "email"]):
        found, stats = rap.rows_and_stats(command[0], "t", *command[1:])
        assert (found, stats["total_rows"], stats["reads"]) == ([], 0, 0)
        assert b".parquet" not in rap("explain", "t", *command[1:]).stdout
    (row,) = rap.rows("get", "t", "a", "--by", "track", "--sql", "select count(*) as c from t")
    assert row["c"] == len(lake.ids("track = 'a'"))


def test_open_cursor_and_warm_cache_lose_hidden_rows(rap, lake):
    lookups = services.LookupServiceStub(rap.serve().channel)
    before = served_ids(lookups, by="track")
    request = pb.RangeRequest(dataset="t", by="track", limit=10, format=pb.FORMAT_JSON)
    request.cursor = lookups.Range(request).next_cursor
    lake.hide("user-03", "user-07")
    visible = set(lake.ids())
    lake.add_file()
    rap("index", "t")
    wait_until(lambda: sorted(served_ids(lookups)) == lake.ids(), "the server to hide them")
    assert ids_of(follow(lookups.Range, request)) == [id_ for id_ in before[10:] if id_ in visible]


@pytest.mark.parametrize("shape", ["serve", "cluster"])
def test_stalled_stream_drops_hidden_rows_from_the_page_that_it_holds(rap, shape):
    """The rows are one page, and several times what the connection's buffers hold."""
    users = [n // 1000 for n in range(30_000)]
    table = pa.table({"user": users, "id": range(len(users)), "text": ["x" * 1000] * len(users)})
    pq.write_table(table, rap.folder / "wide.parquet")
    rap("index", "t", "wide.parquet", "--key", "user")
    server = rap.serve() if shape == "serve" else Cluster(rap, shards=1, replicas=1, fetchers=1).router
    lookups = services.LookupServiceStub(server.channel)
    request = pb.RangeRequest(dataset="t", format=pb.FORMAT_JSON)
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stream = services.LookupServiceStub(channel).Stream(pb.StreamRequest(range=request))
        found = ids_of(rows_of(next(stream)))
        rap("hide", "t", 27)
        get = pb.GetRequest(dataset="t", key=pb.Key(integer=27), limit=1)
        wait_until(lambda: not lookups.Get(get).row_count, "the server to hide it")
        if shape == "cluster":  # The router learns of the hide from the report that has this version.
            rap("index", "t", "--cursor-ttl", "1h")
            wait_until(lambda: lookups.Get(get).version == 2, "the router to follow")
        found += [id_ for reply in stream for id_ in ids_of(rows_of(reply))]
    assert found == [id_ for id_, user in enumerate(users) if user != 27]


def test_cursor_of_an_erased_version_never_gives_a_part_of_a_key(rap, lake):
    lake.hide("user-09")
    rap("compact", "t")
    lake.add_file()
    rap("index", "t")
    lookups = services.LookupServiceStub(rap.serve().channel)
    request = pb.RangeRequest(dataset="t", limit=10, format=pb.FORMAT_JSON)
    request.cursor = lookups.Range(request).next_cursor
    expected = lake.ids(order="user, id")[10:]
    lake.unhide("user-09")
    wait_until(lambda: sorted(served_ids(lookups)) == lake.ids(), "the server to unhide it")
    try:
        assert ids_of(follow(lookups.Range, request)) == expected
    except grpc.RpcError as error:  # The server may have closed that version meanwhile.
        assert "start the lookup again" in error.details()


@pytest.mark.parametrize("layout", ["untouched", "page-per-key", "frames", "interleaved"])
def test_compaction_erases_values_from_the_catalog(rap, layout):
    lake = Lake(rap)
    lake.add_file(3000)
    source = "lake"
    if layout != "untouched":
        source = "prepared"
        rap("rewrite", "lake", source, "--key", "user", "--layout", layout, "--codec", "zstd")
    rap("index", "t", source, *INDEX, "--cover", "note", "--aggregate", "max(note)", "--retain", "0")
    traces = [b"user-11", b"11-resu", b"USER-11"]
    assert all(trace in contents_of(rap.catalog) for trace in traces)
    everything = rap.rows("range", "t")
    reads = rap.rows_and_stats("get", "t", "user-04")[1]["reads"]

    lake.hide("user-11", "user-02")
    assert b"erased hidden rows of 1 file" in rap("compact", "t").stderr
    assert not any(trace in contents_of(rap.catalog) for trace in traces)
    assert rap.rows("range", "t") == [row for row in everything if row["user"] not in lake.hidden]
    if layout in ("frames", "interleaved"):
        assert rap.rows_and_stats("get", "t", "user-04")[1]["reads"] == reads
    assert b"erased" not in rap("compact", "t").stderr
    rap("verify", "t")

    lake.unhide("user-02")
    assert not any(trace in contents_of(rap.catalog) for trace in traces)
    lake.unhide("user-11")
    assert rap.rows("range", "t") == everything


@pytest.mark.parametrize("layout", ["page-per-key", "interleaved"])
def test_categories_keep_no_hidden_value_in_a_copy_or_the_catalog(rap, layout):
    """Every file's dictionary lists all of a column's categories, used or not."""
    notes = pa.array([f"secret-of-{user}" for user in USERS])
    for number, owners in enumerate([range(6), range(6, 12)]):
        rows = {"user": USERS[owners.start : owners.stop]}
        rows["note"] = pa.DictionaryArray.from_arrays(list(owners), notes)
        write(rap.folder / f"lake/part={number}/0.parquet", rows)
    rap("rewrite", "lake", "prepared", "--key", "user", "--layout", layout)
    rap("index", "t", "prepared", "--key", "user", "--retain", "0")
    rap("hide", "t", "user-11")
    rap("compact", "t")
    assert b"user-11" not in contents_of(rap.catalog)
    assert [row["note"] for row in rap.rows("range", "t")] == notes.to_pylist()[:11]

    rap("rewrite", "lake", "clean", "--without-hidden", "t", "--codec", "none")
    assert not any(b"user-11" in path.read_bytes() for path in rap.folder.glob("clean/**/*.parquet"))
    copied = pq.read_table(rap.folder / "clean")["note"]
    assert pa.types.is_dictionary(copied.type) and copied.to_pylist() == notes.to_pylist()[:11]


def test_ordered_categories_keep_their_order_but_no_hidden_value(rap):
    """Each file lists every user, and user-11 has no row. A night's file is a batch of its own."""

    def add(night, owners):
        notes = pa.array([f"secret-of-{user}" for user in USERS])
        note = pa.DictionaryArray.from_arrays(owners, notes, ordered=True)
        tags = pa.DictionaryArray.from_arrays([n for n in owners for n in (n, None)], notes, ordered=True)
        tags = pa.ListArray.from_arrays(list(range(0, len(tags) + 1, 2)), tags)
        write(
            rap.folder / f"lake/night={night}/0.parquet",
            {"user": [USERS[n] for n in owners], "note": note, "tags": tags},
        )

    def check(kept):
        rap(
            "rewrite",
            "lake",
            "clean",
            "--sync",
            "--keep-replaced",
            "0",
            "--key",
            "user",
            "--without-hidden",
            "t",
            "--codec",
            "none",
        )
        for file in rap.folder.glob("clean/**/*.parquet"):
            assert [n for n, user in enumerate(USERS) if user.encode() in file.read_bytes()] == kept
            (note,) = pq.read_table(file)["note"].chunks
            assert note.type.ordered and note.dictionary.to_pylist() == [
                f"secret-of-{USERS[n]}" for n in kept
            ]
        assert pq.read_table(rap.folder / "clean").num_rows == len(kept)

    add(1, [5, 3, 0])
    rap("index", "t", "lake", "--key", "user")
    rap("hide", "t", "user-03", "user-11")
    check([0, 5])
    add(2, [4, 3, 1])
    check([0, 1, 4, 5])
    rap("hide", "t", "user-04")
    check([0, 1, 5])


def test_index_that_is_added_after_an_erasure_has_no_hidden_rows(rap, lake):
    lake.hide("user-03")
    rap("compact", "t")
    rap("index", "t", "--by", "note", "--retain", "0")
    assert sorted(ids_of(rap.rows("range", "t", "--by", "note"))) == lake.ids()
    rap("compact", "t")
    assert b"USER-03" not in contents_of(rap.catalog)


def test_rollback_to_an_erased_version_has_the_keys_unhidden_since(rap, lake):
    lake.hide("user-03", "user-04")
    rap("compact", "t")
    erased = rap.rows("status", "t")[0]["version"]
    first = min(lake.folder.iterdir()).name
    rap("index", "t", "--exclude", first)
    lake.unhide("user-03")
    rap("rollback", "t", "--to", erased)
    check_commands(lake, "id")
    rap("compact", "t")
    assert rap.rows("status", "t")[0]["paused"]
    lake.unhide("user-04")
    check_commands(lake, "id")


def test_racing_writers_lose_no_change(rap, lake):
    lake.hide(*USERS[:3])
    rap("compact", "t")
    lake.add_file()
    commands = [["hide", "t", user] for user in USERS[3:7]]
    commands += [["unhide", "t", USERS[0]], ["unhide", "t", USERS[1]], ["compact", "t"], ["index", "t"]]
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(lambda command: rap(*command), commands))
    lake.hidden = set(USERS[2:7])
    check_commands(lake, "id")


def test_erasure_names_a_changed_file_and_does_the_rest(rap, lake):
    lake.hide("user-03")
    gone = min(lake.folder.iterdir())
    gone.unlink()
    assert gone.name in rap.fails("compact", "t")
    files = rap.rows("status", "t")[0]["files_with_hidden_keys"]
    assert [file["erased_from_index"] for file in files] == [False, True, True]


def test_status_lists_the_files_that_hold_hidden_keys(rap, lake):
    assert "hidden_keys" not in rap.rows("status", "t")[0]
    lake.hide("user-03", "nobody")
    lake.add_file(users=["user-05"])
    lake.add_file(users=["user-03"])
    rap("index", "t")
    query = "select parse_filename(filename), count(*) from read_parquet(?, filename = true)"
    query += " where user = 'user-03' group by all order by all"
    expected = duckdb.connect().execute(query, [f"{lake.folder}/*.parquet"]).fetchall()
    for is_erased in (False, True):
        (status,) = rap.rows("status", "t")
        assert status["hidden_keys"] == 2
        found = [tuple(file.values()) for file in status["files_with_hidden_keys"]]
        assert found == [(*file, is_erased) for file in expected]
        rap("compact", "t")


def test_key_cannot_change_while_keys_are_hidden(rap, lake):
    lake.hide("user-03")
    assert "hidden keys" in rap.fails("index", "t", "--key", "email", "--rekey")
    lake.unhide("user-03")
    rap("index", "t", "--key", "id", "--rekey")
    rap("hide", "t", "5")
    assert "hidden keys" in rap.fails("rollback", "t")
    assert ids_of(rap.rows("get", "t", 4, 5, 6)) == [4, 6]


def test_keys_stay_hidden_through_a_drop_until_they_are_forgotten(rap, lake):
    server = rap.serve()
    lookups = services.LookupServiceStub(server.channel)
    lake.hide("user-03")
    rap("compact", "t")
    assert b"--forget-hidden" in rap("drop", "t").stderr
    assert rap.rows("status") == []
    wait_until(lambda: not lookups.ListDatasets(pb.ListDatasetsRequest()).datasets)
    assert "--forget-hidden" in rap.fails("index", "t", "lake", "--key", "id")
    rap("index", "t", "lake", *INDEX)
    check_commands(lake, "id")
    wait_until(lambda: lookups.ListDatasets(pb.ListDatasetsRequest()).datasets)
    assert served_ids(lookups, by="email") == lake.ids(order="email, id")

    rap("drop", "t")
    rap("drop", "t", "--forget-hidden")
    assert not (rap.catalog / "t").exists()
    lake.hidden.clear()
    rap("index", "t", "lake", *INDEX)
    check_commands(lake, "id")


def test_drop_keeps_a_damaged_list_but_not_an_empty_one(rap, lake):
    lake.hide("user-03")
    (path,) = (rap.catalog / "t" / "hidden").iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    rap("drop", "t")
    assert "the list of hidden keys" in rap.fails("index", "t", "lake", *INDEX)
    path.write_bytes(whole)
    rap("index", "t", "lake", *INDEX)
    lake.unhide("user-03")
    rap("drop", "t")
    assert not (rap.catalog / "t").exists()


def test_drop_leaves_a_folder_that_only_shares_the_lists_name(rap):
    note = rap.catalog / "t" / "hidden" / "note"
    note.parent.mkdir(parents=True)
    note.touch()
    assert "no dataset" in rap.fails("drop", "t", "--forget-hidden")
    assert note.exists()


def test_damaged_or_lost_list_fails_lookups(rap, lake):
    lake.hide("user-03")
    (path,) = (rap.catalog / "t" / "hidden").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:20] + bytes([whole[20] ^ 1]) + whole[21:]):
        path.write_bytes(damaged)
        for command in (["get", "t", "user-03"], ["verify", "t"]):
            assert "the list of hidden keys" in rap.fails(*command)
    path.write_bytes(whole)
    rap("compact", "t")
    shutil.rmtree(path.parent)
    assert "put back the folder t/hidden" in rap.fails("get", "t", "user-03")


def test_keys_are_matched_by_value(rap):
    (rap.folder / "lake").mkdir()
    table = pa.table({"tenant": ["a", "a", "b"], "k": pa.array([1, 2, 1], pa.int8()), "id": [0, 1, 2]})
    pq.write_table(table, rap.folder / "lake/0.parquet")
    rap("index", "t", "lake", "--key", "tenant", "--key", "k")
    done = rap("hide", "t", "--keys-from", "-", stdin=b'\xef\xbb\xbf["a",1]\r\n\r\n["a","01"]\r\n["b",70000]')
    assert b"hid 2 keys" in done.stderr
    pq.write_table(pa.table({"tenant": ["b"], "k": [70000], "id": [3]}), rap.folder / "lake/1.parquet")
    rap("index", "t")
    assert ids_of(rap.rows("range", "t")) == [1, 2]
    assert "key 2" in rap.fails("hide", "t", '["a",2]', '["a","two"]')
    assert "no key to hide" in rap.fails("hide", "t", status=2)
    assert "no dataset" in rap.fails("hide", "other", "1")
    assert ids_of(rap.rows("range", "t")) == [1, 2]


@pytest.mark.parametrize(
    ("folders", "typed", "later"),
    [
        (["001", "120"], "70", "070"),
        (["1", "120"], "07.0", "7"),
        (["1", "120"], "00", "0"),
        (["10", "11"], "07", "07"),
        (["10", "11"], "7", "007"),
        (["001", "120"], "7", "7"),
        (["1"], "2.5", "2.50"),
        (["2025-06-01"], "2025-06-02", "2025-6-2"),
        (["2025.06.01"], "2025-06-02", "2025.06.02"),
        (["2025-06-01"], "2025/6/2", "2025-06-02"),
        (["2025.06.01"], "2025.06.02", "2025.06.02"),
    ],
)
def test_key_is_hidden_before_its_folder_arrives(rap, folders, typed, later):
    for folder in folders:
        write(rap.folder / f"lake/k={folder}/0.parquet", {"id": [0]})
    rap("index", "t", "lake", "--key", "k", "--by", "id")
    rap("hide", "t", typed)
    write(rap.folder / f"lake/k={later}/0.parquet", {"id": [1]})
    rap("index", "t")
    assert rap.rows("get", "t", typed) == rap.rows("get", "t", "--by", "id", 1) == []
    rap("unhide", "t", typed)
    assert ids_of(rap.rows("get", "t", typed)) == [1]


def test_folder_key_stays_hidden_when_its_folders_are_spelled_anew(rap):
    """The parts before the folder's widen too, and the last folder makes the column mixed."""
    first = {
        "price": [Decimal("-1.5")],
        "at": pa.array([1], "timestamp[ms]"),
        "n": pa.array([1], "int8"),
        "id": [0],
    }
    write(rap.folder / "lake/k=7/0.parquet", first)
    rap("index", "t", "lake", *(f"--key={part}" for part in ("price", "at", "n", "k")), "--by", "id")
    key = '["-1.5","1970-01-01T00:00:00.001",1,"%s"]'
    rap("hide", "t", key % 7)
    rap("compact", "t")
    shutil.rmtree(rap.folder / "lake/k=7")
    for id_, folder in enumerate(["007", "70", "other"], 1):
        wider = {"price": [Decimal("-1.500")], "at": pa.array([1000], "timestamp[us]"), "n": [1], "id": [id_]}
        write(rap.folder / f"lake/k={folder}/0.parquet", wider)
    rap("rewrite", "lake", "clean", "--without-hidden", "t")
    rap("index", "t")
    assert ids_of(rap.rows("range", "t", "--by", "id")) == ids_in(rap.folder / "clean") == [2, 3]
    assert rap.rows("get", "t", key % "007") == []
    assert b"hid 0 keys" in rap("hide", "t", key % "007").stderr
    rap("compact", "t")
    assert b"now has 0 hidden" in rap("unhide", "t", key % "007").stderr
    assert ids_of(rap.rows("get", "t", key % "007")) == [1]


def test_hidden_number_hides_no_later_folder_of_a_month(rap):
    write(rap.folder / "lake/k=0/0.parquet", {"id": [0]})
    rap("index", "t", "lake", "--key", "k", "--by", "id")
    rap("hide", "t", "0")
    write(rap.folder / "lake/k=2024-9/0.parquet", {"id": [1]})
    rap("index", "t")
    assert ids_of(rap.rows("get", "t", "0", "2024-9")) == ids_of(rap.rows("range", "t", "--by", "id")) == [1]


def test_key_that_was_hidden_as_text_is_hidden_again_by_value(rap):
    for id_, folder in enumerate(["7", "8", "abc"]):
        write(rap.folder / f"lake/k={folder}/0.parquet", {"id": [id_]})
    rap("index", "t", "lake", "--key", "k", "--by", "id")
    rap("hide", "t", "7")
    shutil.rmtree(rap.folder / "lake/k=abc")
    rap("index", "t")
    rap("hide", "t", "7")
    assert ids_of(rap.rows("range", "t", "--by", "id")) == [1]
    (rap.folder / "lake/k=7").rename(rap.folder / "lake/k=07")
    rap("index", "t")
    assert ids_of(rap.rows("get", "t", "7", "8")) == ids_of(rap.rows("range", "t", "--by", "id")) == [1]
    rap("unhide", "t", "7")
    assert ids_of(rap.rows("get", "t", "7")) == [0]


def test_each_column_keeps_its_own_ordered_categories_and_none_is_appended(rap):
    def names(*places):
        return pa.DictionaryArray.from_arrays(list(places), ["ann", "bo"], ordered=True)

    write(rap.folder / "lake/0.parquet", {"k": [1, 2], "Name": names(0, 1), "friend": names(1, 0)})
    rap("index", "t", "lake", "--key", "k")
    rap("hide", "t", "1")
    rewrite = ["rewrite", "lake", "clean", "--key", "k", "--without-hidden", "t"]
    rap(*rewrite)
    copy = pq.read_table(rap.folder / "clean")
    assert [copy[name].chunk(0).dictionary.to_pylist() for name in ("Name", "friend")] == [["bo"], ["ann"]]
    assert "order would be lost" in rap.fails(*rewrite, "--append")


def test_spellings_that_are_two_keys_are_hidden_apart(rap):
    for id_, folder in enumerate(["7", "007"]):
        write(rap.folder / f"lake/k={folder}/0.parquet", {"id": [id_]})
    rap("index", "t", "lake", "--key", "k", "--by", "id")
    rap("hide", "t", "7")
    assert ids_of(rap.rows("get", "t", "7", "007")) == ids_of(rap.rows("range", "t", "--by", "id")) == [1]


def test_hide_warns_of_keys_that_match_no_row(rap, lake):
    assert b"warning" not in rap("hide", "t", "user-01", "user-02").stderr
    for number, where in enumerate([[], ["--server", rap.serve("--allow-source", lake.folder).address]], 3):
        keys = f'user-01\r\nuser-0{number}\r\nuser-1{number - 3} \r\n"user-0{number + 2}"'.encode()
        done = rap("hide", "t", "--keys-from", "-", *where, stdin=keys)
        assert b"warning: 2 of the new keys matched no row" in done.stderr


def test_administrator_hides_through_a_router(rap, lake):
    router = Cluster(rap, shards=2, replicas=1, fetchers=1).router
    assert "takes no ingest calls" in rap.fails("hide", "t", "user-03", "--server", router.address)
    (rap.folder / "tokens").write_text("boss boss-0123456789abcdef admin=t\n")
    server = rap.serve("--tokens", "tokens")
    token = "boss-0123456789abcdef"
    request = pb.HideRequest(dataset="t", keys=[pb.Key(text="user-03"), pb.Key(text="user-04")])
    ingest = services.IngestServiceStub(server.channel)
    for changed in (2, 0):
        reply = ingest.Hide(request, metadata=[("authorization", f"Bearer {token}")])
        assert (reply.changed_keys, reply.hidden_keys) == (changed, 2)
    rap("compact", "t")
    done = rap("unhide", "t", "user-04", "--server", server.address, env={"RAP_TOKEN": token})
    assert done.stderr == b"unhid 1 key; t now has 1 hidden\n"
    lake.hidden = {"user-03"}
    lookups = services.LookupServiceStub(router.channel)
    wait_until(lambda: sorted(served_ids(lookups)) == lake.ids(), "the cluster to follow")
    assert "user-0" not in server.log


def ids_in(folder):
    return sorted(id_ for file in folder.rglob("*.parquet") for id_ in pq.read_table(file)["id"].to_pylist())


@pytest.mark.parametrize("options", [[], ["--key", "track", "--layout", "interleaved"]])
def test_rewrite_leaves_out_hidden_rows_of_files_that_are_indexed_or_not(rap, lake, options):
    lake.hide("user-03", "user-04")
    rap("compact", "t")
    lake.add_file()
    rap("rewrite", "lake", "clean", "--without-hidden", "t", *options)
    assert ids_in(rap.folder / "clean") == lake.ids()
    assert not any(b"USER-03" in file.read_bytes() for file in (rap.folder / "clean").rglob("*.parquet"))
    rap("index", "t", "clean")
    assert rap.rows("status", "t")[0]["files_with_hidden_keys"] == []


def test_synced_copy_follows_the_list(rap, lake):
    sync = ["rewrite", "lake", "clean", "--sync", "--keep-replaced", "0"]
    rap(*sync, "--key", "user", "--without-hidden", "t")
    rap("index", "copy", "clean", "--key", "user")
    for change in (lake.hide, lake.unhide):
        change("user-03")
        rap(*sync)
        rap("index", "copy")
        assert sorted(ids_of(rap.rows("range", "copy"))) == lake.ids()
        assert rap.rows(*sync)[0]["rows"] == 0


def test_rewrite_refuses_a_source_without_the_key(rap, lake):
    lake.hide("user-03")
    pq.write_table(pa.table({"name": ["user-03"]}), rap.folder / "other.parquet")
    assert "other.parquet" in rap.fails("rewrite", "other.parquet", "clean", "--without-hidden", "t")
    pq.write_table(pa.table({"user": [3]}), rap.folder / "other.parquet")
    assert "other.parquet" in rap.fails("rewrite", "other.parquet", "clean", "--without-hidden", "t")
    assert "no dataset" in rap.fails("rewrite", "lake", "clean", "--without-hidden", "u")


def test_table_is_erased_rewritten_and_unhidden(rap):
    lake = Lake(rap)
    lake.add_file()
    rows = pq.read_table(lake.folder)
    deltalake.write_deltalake(rap.folder / "delta", rows, partition_by=["track"])
    rap("index", "t", "delta", *INDEX)
    lake.hide("user-03")
    rap("compact", "t")
    deltalake.DeltaTable(rap.folder / "delta").delete("n = 5 and track = 'a'")
    expected = lake.ids("not (n = 5 and track = 'a')")
    rap("rewrite", "delta", "clean", "--without-hidden", "t")
    assert ids_in(rap.folder / "clean") == expected
    rap("index", "t")
    assert sorted(ids_of(rap.rows("range", "t", "--by", "track"))) == expected
    lake.unhide("user-03")
    assert sorted(ids_of(rap.rows("range", "t"))) == lake.ids("not (n = 5 and track = 'a')")


@pytest.mark.tooling
def test_python_hides_in_process_and_through_a_server(rap, lake, library):
    def visible(connection):
        return sorted(ids_of(connection.range("t", by="track")))

    async def unhide(address):
        async with rap_client.AsyncClient(address) as client:
            return await client.unhide("t", ["user-05"])

    server = rap.serve("--allow-source", lake.folder)
    with library.open(rap.catalog) as local, library.open(rap.catalog) as other:
        assert visible(local) == visible(other) == lake.ids()
        assert local.hide("t", ["user-03", "user-04"]) == 2
        assert local.unhide("t", [("user-04",), ("user-09",)]) == 1
        lake.hidden = {"user-03"}
        assert visible(local) == visible(other) == lake.ids()
        with pytest.raises(TypeError):
            local.hide("t", "user-05")
        with rap_client.Client(server.address) as client:
            assert client.hide("t", ["user-03", "user-05", "user-06"]) == 2
            assert asyncio.run(unhide(server.address)) == 1
            lake.hidden.add("user-06")
            wait_until(lambda: visible(client) == visible(local) == lake.ids(), "both to follow")
            for number, connection in enumerate([local, client]):
                with pytest.warns(UserWarning, match="^1 of the new keys matched no row") as caught:
                    assert connection.hide("t", [f"user-0{number}", f"User-0{number}"]) == 2
                assert [(w.category.__name__, w.filename) for w in caught] == [("RapWarning", __file__)]
