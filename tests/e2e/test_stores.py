"""Lakes and catalogs on MinIO, fake-gcs-server and Azurite, with faults put between them and rap."""

import json
import random
import re
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, unquote

import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import oracle
from support.program import PATIENCE_S, RAP, wait_until
from support.remote_lake import at_first, get, new_lake, parquet, rows_of
from support.stores import Azurite, FakeGcs, Minio
from support.tables import assert_same_rows, spark_table

only_s3 = pytest.mark.parametrize("store", ["minio"], indirect=True)


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="module")
def gcs(tmp_path_factory):
    with FakeGcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with Azurite(tmp_path_factory.mktemp("azure")) as server:
        yield server


@pytest.fixture(params=["minio", "gcs", "azure"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def lake(rap, store):
    with new_lake(rap, store) as made:
        yield made


# ---- Lakes and catalogs ----


def test_a_lake_and_its_catalog_live_in_the_store(lake):
    rap = lake.rap
    rap.env["RAP_CATALOG"] = f"{lake.url}-catalog"
    lake.add("a.parquet", "sub/b c+d.parquet", "é/100%25 ?#&<x>'\".parquet", "z/~!$(),;:@[]*\t")
    lake.index()
    lake.check()
    lake.remove("a.parquet")
    lake.add("sub/b c+d.parquet", "new.parquet", tag="again")
    assert b"1 new, 1 read again, 1 gone" in rap("index", "t").stderr
    rap("compact", "t")
    rap("verify", "t")
    assert get(rap.serve()) == lake.expected()
    rap.close()
    rap("drop", "t")
    assert "t" in rap.fails("get", "t", 3)
    assert not rap.catalog.exists()


def test_a_key_is_hidden_erased_and_unhidden_in_the_store(lake):
    rap = lake.rap
    rap.env["RAP_CATALOG"] = f"{lake.url}-catalog"
    lake.add("a.parquet", "b.parquet")
    lake.index("--by", "note")
    server = rap.serve()
    assert get(server) == lake.expected()
    rap("hide", "t", 3)
    wait_until(lambda: get(server) == [], "the server to hide it")
    assert {row["id"] for row in rap.rows("range", "t", "--by", "note")} == {0, 1, 2, 4}
    rap("compact", "t")
    rap("unhide", "t", 3)
    wait_until(lambda: get(server) == lake.expected(), "the server to unhide it")
    rap.close()


def test_a_source_may_be_one_file_or_a_glob(lake):
    lake.add("a/1.parquet", "a/2.parquet", "b/1.parquet", "a/1.parquet.bak")
    for name, source, files in [("one", "a/1.parquet", 1), ("glob", "*/1.parquet", 2)]:
        lake.rap("index", name, f"{lake.url}/{source}", "--key", "id")
        assert len(lake.rap.rows("get", name, 3)) == 8 * files
    oracle.assert_rows(
        lake.rap.rows("cat", f"{lake.url}/b/1.parquet"), oracle.json_rows(rows_of("b/1.parquet"))
    )


def test_a_listing_is_followed_through_its_pages_without_a_key(lake):
    def two_a_page(request, go):
        if "prefix" not in request.form:
            return go(request)
        if lake.store.scheme == "s3":
            request.target += "&max-keys=2"
            return go(request)
        if lake.store.scheme == "az":
            request.target += "&maxresults=2"
            return go(request)
        # fake-gcs-server has no pages of its own.
        page, start = json.loads(go(request)[1]), int(request.form.get("pageToken", 0))
        items = page.get("items", [])
        more = {"nextPageToken": str(start + 2)} if items[start + 2 :] else {}
        return 200, page | {"items": items[start : start + 2]} | more

    if lake.store.scheme == "s3":
        lake.store.allow_everyone(lake.prefix)
        del lake.rap.env["AWS_ACCESS_KEY_ID"], lake.rap.env["AWS_SECRET_ACCESS_KEY"]
    if lake.store.scheme == "az":
        lake.rap.env |= lake.store.signed_env(lake.proxy.url, "rl")
    lake.add(*(f"{i} +.parquet" for i in range(7)))
    lake.proxy.fault = two_a_page
    lake.rap("index", "t", lake.url, "--key", "id")
    assert sum(request.form.get("prefix") == f"{lake.prefix}/" for request in lake.proxy.requests) == 4
    lake.check()


def test_a_lookup_is_one_round_of_pinned_gets(lake):
    lake.add(*(f"{i}.parquet" for i in range(12)))
    lake.index()
    all_are_out = threading.Barrier(12)
    seen = set()

    def hold_until_all_are_out(request, go):
        if request.target not in seen:
            seen.add(request.target)
            all_are_out.wait(PATIENCE_S)
        return go(request)

    lake.proxy.fault = hold_until_all_are_out
    lake.check()
    requests = lake.proxy.requests
    assert len({(request.target, request.headers["Range"]) for request in requests}) == 12
    assert all(r.method == "GET" and (r.headers["If-Match"] or r.form["ifGenerationMatch"]) for r in requests)


def test_a_large_fragment_is_uploaded_in_parts(lake, tmp_path):
    rng = random.Random(0)
    rows = pa.table({"id": range(9000), "blob": [rng.randbytes(1000) for _ in range(9000)]})
    pq.write_table(rows, tmp_path / "big.parquet")
    lake.rap.env["RAP_CATALOG"] = lake.url
    lake.rap("index", "t", "big.parquet", "--key", "id", "--cover", "blob")
    assert any(re.search("uploads=|resumable|comp=blocklist", r.target) for r in lake.proxy.requests)
    oracle.assert_rows(lake.rap.rows("get", "t", 8999), oracle.json_rows(rows[8999:]))
    lake.rap("verify", "t")


@only_s3
@pytest.mark.parametrize("may_copy", [True, False])
def test_dropping_a_column_lets_the_store_copy_the_rest(lake, may_copy):
    """Of two row groups of 17 MB, each holds one whole part. Sending them would take 34 MB."""
    rng = random.Random(0)
    rows = pa.table({"gone": range(1700), "blob": [rng.randbytes(20_000) for _ in range(1700)]})
    content = pa.BufferOutputStream()
    pq.write_table(rows, content, row_group_size=850, use_dictionary=False, write_batch_size=1)
    lake.store.put(f"{lake.prefix}/é +%.parquet", content.getvalue().to_pybytes())
    if not may_copy:
        refusal = 403, b"<Error><Code>AccessDenied</Code></Error>"
        lake.proxy.fault = lambda request, go: (
            refusal if request.headers["x-amz-copy-source"] else go(request)
        )
    lake.rap("rewrite", lake.url, f"{lake.url}-small", "--drop", "gone")
    sent = sum(len(request.body) for request in lake.proxy.requests)
    assert sent < 18e6 if may_copy else sent > 34e6
    copy = lake.store.call("GET", quote(f"/lake/{lake.prefix}-small/é +%.parquet"))
    assert pq.read_table(pa.BufferReader(copy)).equals(rows.drop_columns("gone"))


def test_rewrite_reads_and_writes_the_store(lake):
    lake.add("a.parquet", "b/c.parquet")
    for alias in ["lake//", "lake/./", "lake/x/../"]:
        same = lake.url.replace("lake/", alias, 1)
        assert "overlaps" in lake.rap.fails("rewrite", lake.url, same, "--drop", "id", "--overwrite")
    lake.rap("rewrite", lake.url, f"{lake.url}-sorted", "--key", "id")
    lake.rap("index", "t", f"{lake.url}-sorted", "--key", "id")
    assert_same_rows(lake.rap.rows("range", "t"), pa.concat_tables(lake.files.values()))


@pytest.mark.parametrize(("name", "step"), [("delta_by_id", 4), ("iceberg_v3", 4), ("iceberg_equality", 4)])
def test_a_table_in_the_store_is_read_through_its_log(lake, tmp_path, name, step):
    scan = spark_table(name, tmp_path / "table", step)
    lake.store.upload(tmp_path / "table", lake.prefix)
    lake.index()
    assert_same_rows(lake.rap.rows("range", "t"), scan)
    lake.proxy.take_reads()
    assert b"up to date" in lake.rap("index", "t").stderr
    assert all("_delta_log" in read.target for read in lake.proxy.take_reads())


@only_s3
@pytest.mark.parametrize(
    ("name", "poll", "bulk"), [("delta_by_id", "_last_", "_sidecars"), ("iceberg_v3", ".json", ".avro")]
)
def test_a_watch_reads_checkpoints_and_manifests_only_after_a_commit(lake, tmp_path, name, poll, bulk):
    spark_table(name, tmp_path / "table", 2)
    lake.store.upload(tmp_path / "table", lake.prefix)
    lake.index()
    command = [RAP, "index", "t", "--watch", "10ms"]
    with subprocess.Popen(command, env=lake.rap.env, stderr=subprocess.PIPE) as watch:
        try:
            assert b"up to date" in watch.stderr.readline()
            assert any(bulk in request.path for request in lake.proxy.requests)
            lake.proxy.requests.clear()
            wait_until(lambda: sum(poll in request.path for request in lake.proxy.requests) >= 3)
        finally:
            watch.terminate()
    assert not any(bulk in request.path for request in lake.proxy.requests)


def is_commit(request):
    is_probe = b".rap-probe-" in request.target.encode() + request.body[:300]
    return not is_probe and (request.headers["If-None-Match"] or "ifGenerationMatch=0" in request.target)


def test_two_indexers_that_commit_at_once_lose_nothing(lake):
    rap = lake.rap
    rap.env["RAP_CATALOG"] = f"{lake.url}-catalog"
    lake.add("a.parquet")
    lake.index()
    lake.add("b.parquet")
    is_held, may_go = threading.Event(), threading.Event()
    statuses = []

    def hold(request, go):
        is_held.set()
        may_go.wait(PATIENCE_S)
        statuses.append((reply := go(request))[0])
        return reply

    lake.proxy.fault = at_first(
        1, hold, only=lambda r: is_commit(r) and b"versions" in r.target.encode() + r.body[:300]
    )
    with ThreadPoolExecutor() as pool:
        loser = pool.submit(rap, "index", "t", "--by", "note")
        assert is_held.wait(PATIENCE_S)
        lake.add("c.parquet")
        rap("index", "t")
        may_go.set()
        loser.result()
    assert statuses == [409 if lake.store.scheme == "az" else 412]
    lake.check()
    assert rap.rows("get", "t", "--by", "note", "c.parquet 3") == [{"id": 3, "note": "c.parquet 3"}]


def test_a_commit_whose_reply_is_lost_is_made_once(lake):
    lake.rap.env["RAP_CATALOG"] = f"{lake.url}-catalog"
    lake.add("a.parquet")
    written = set()

    def lose_first_reply(request, go):
        reply, is_new = go(request), is_commit(request) and (request.target, request.body) not in written
        written.add((request.target, request.body))
        return None if is_new else reply

    lake.proxy.fault = lose_first_reply
    assert b"now at version 1" in lake.rap("index", "t", lake.url, "--key", "id").stderr
    lake.check()


@only_s3
@pytest.mark.parametrize(
    ("has_page_index", "page_size", "most_read"),
    [(True, 20_000, 0.1), (True, 150_000, 0.1), (False, 20_000, 1.2), (False, 10**6, 0.4)],
)
def test_indexing_makes_few_requests_and_skips_what_it_can(lake, has_page_index, page_size, most_read):
    rng = random.Random(0)
    blobs = {name: [rng.randbytes(100) for _ in range(20_000)] for name in "ab"}
    options = {"row_group_size": 10_000, "data_page_size": page_size, "use_dictionary": False}
    file = parquet(pa.table({"id": range(20_000)} | blobs), write_page_index=has_page_index, **options)
    for name in "ab":
        lake.store.put(f"{lake.prefix}/{name}.parquet", file)
    lake.rap("index", "t", lake.url, "--key", "id")
    ranges = {}
    for read in lake.proxy.take_reads():
        first, last = map(int, re.findall(r"\d+", read.headers["Range"]))
        ranges.setdefault(read.target, {})[first, last] = last - first
    plain, tried = sorted(ranges.values(), key=len)
    assert len(plain) <= 20 and sum(plain.values()) < len(file) * most_read

    # For its hint on seek points, a first build reads the pages of five keys in one file. pyarrow
    # ends a page only after a batch of 1,024 values.
    batch, most_pages = 1024 * 104, 5 * len(blobs)
    largest_page = (page_size // batch + 1) * batch + 1000
    trial = [size for place, size in tried.items() if place not in plain]
    assert len(trial) <= most_pages and sum(trial) < min(most_pages * largest_page, len(file))


@only_s3
def test_a_watch_outlasts_an_outage(lake, tmp_path):
    lake.add("a.parquet")
    lake.index()
    log = tmp_path / "watch.log"
    command = [RAP, "index", "t", "--watch", "100ms"]
    env = lake.rap.env | {"RAP_STORE_ATTEMPTS": "2"}
    lake.proxy.fault = lambda request, go: None
    with log.open("wb") as output, subprocess.Popen(command, env=env, stderr=output) as watch:
        try:
            wait_until(lambda: b"tried again" in log.read_bytes())
            lake.add("b.parquet")
            lake.proxy.fault = None
            wait_until(lambda: b"version 2" in log.read_bytes())
        finally:
            watch.terminate()
    lake.check()


# ---- Faults ----


def reset(request, go):
    request.handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.handler.connection.close()


def cut_short(request, go):
    status, body, headers = go(request)
    return status, body[:-1], {"content-length": len(body)} | headers


def ignore_range(request, go):
    """The store must still get the header, which is signed."""
    status, body, headers = go(request)
    size = int(headers.pop("content-range").rpartition("/")[2])
    return 200, body.ljust(size), headers | {"content-length": size}


def with_headers(**changes):
    def fault(request, go):
        status, body, headers = go(request)
        headers |= {name.replace("_", "-"): value for name, value in changes.items()}
        return status, body, {name: value for name, value in headers.items() if value}

    return fault


def shift_range(request, go):
    status, body, headers = go(request)
    first, last, size = map(int, re.findall(r"\d+", headers["content-range"]))
    return status, body, headers | {"content-range": f"bytes {first + 1}-{last + 1}/{size}"}


def honest_short_body(request, go):
    status, body, headers = cut_short(request, go)
    return status, body, headers | {"content-length": len(body)}


def test_passing_faults_are_retried_in_indexing_and_in_lookups(lake):
    slow_down = (503, "<Error><Code>SlowDown</Code></Error>")
    replies = [slow_down, (500, ""), (429, ""), (408, ""), None]
    faults = [reset, cut_short, *(lambda request, go, reply=reply: reply for reply in replies)]
    lake.add(*(f"{i}.parquet" for i in range(len(faults))))
    seen = set()

    def fail_each_request_once(request, go):
        identity = (request.target, request.headers["Range"])
        if identity in seen:
            return go(request)
        seen.add(identity)
        number = re.search(r"(\d)\.parquet", request.target)
        return faults[int(number[1]) if number else 1](request, go)

    lake.proxy.fault = fail_each_request_once
    lake.index()
    seen.clear()
    lake.check()
    assert len(lake.proxy.take_reads()) >= 2 * len(faults)


def test_a_reply_that_is_not_the_range_asked_for_is_an_error(lake):
    lake.add("a.parquet")
    lake.index()
    for fault, reason in [
        (ignore_range, "ignored the Range"),
        (shift_range, "another range"),
        (honest_short_body, "not as long"),
        (with_headers(content_range=None), "Content-Range"),
        (with_headers(etag='"other"', x_goog_generation="7"), "changed"),
        (with_headers(etag=None, x_goog_generation=None), "which version"),
        (cut_short, "cannot read"),
        (lambda request, go: (503, ""), "503"),
    ]:
        lake.proxy.fault = fault
        done = lake.rap.run("get", "t", 3, env={"RAP_STORE_ATTEMPTS": "2"})
        assert (done.returncode, done.stdout) == (1, b"")
        assert reason in done.stderr.decode()
        assert f"{lake.url}/a.parquet" in done.stderr.decode()


def test_a_file_wrongly_marked_as_gzip_is_read_as_it_is(lake):
    lake.add("a.parquet", encoding="gzip")
    lake.index()
    lake.check()


def test_a_replaced_or_removed_object_is_an_error_until_it_is_indexed_again(lake):
    lake.add("a.parquet", "b.parquet", tag="1")
    lake.index()
    for change in (lambda: lake.add("a.parquet", tag="2"), lambda: lake.remove("a.parquet")):
        change()
        said = lake.rap.fails("get", "t", 3)
        assert f"{lake.url}/a.parquet" in said
        assert "rap index t" in said
        assert "a.parquet" in lake.rap.fails("verify", "t")
        lake.index()
        lake.check()


@only_s3
def test_a_read_that_hangs_is_hedged_and_a_deadline_ends_retries(lake):
    lake.add("a.parquet")
    lake.index()
    server = lake.rap.serve("--cache", "0")
    is_over = threading.Event()
    lake.proxy.fault = at_first(1, lambda request, go: is_over.wait(PATIENCE_S) and None)
    assert get(server, timeout=20) == lake.expected()
    is_over.set()

    lake.proxy.fault = lambda request, go: (503, "")
    lake.proxy.take_reads()
    with pytest.raises(grpc.RpcError) as failure:
        get(server, timeout=0.3)
    assert failure.value.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
    time.sleep(1)
    assert len(lake.proxy.take_reads()) <= 6


@only_s3
def test_equal_reads_in_flight_are_made_once(lake):
    lake.add("a.parquet")
    lake.index()
    server = lake.rap.serve("--cache", "0", "--metrics-listen", "127.0.0.1:0")
    may_go = threading.Event()
    lake.proxy.fault = lambda request, go: may_go.wait(PATIENCE_S) and go(request)
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(get, server) for _ in range(8)]
        wait_until(lambda: server.metric("rap_store_shared_reads_total") == 7)
        may_go.set()
    assert all(answer.result() == lake.expected() for answer in answers)
    assert len(lake.proxy.take_reads()) <= 1 + server.metric("rap_store_hedges_total")


@only_s3
def test_connections_to_a_host_are_bounded_and_kept_alive(lake):
    lake.add(*(f"{i}.parquet" for i in range(12)))
    lake.index()
    lake.rap.env["RAP_STORE_CONNECTIONS"] = "3"
    server = lake.rap.serve("--cache", "0", "--metrics-listen", "127.0.0.1:0")
    assert get(server) == get(server) == lake.expected()
    connections = {read.handler.client_address for read in lake.proxy.take_reads()}
    # The loser of a hedge is closed.
    assert len(connections) <= 3 + server.metric("rap_store_hedges_total")


# ---- The disk cache ----


@only_s3
def test_the_disk_cache_outlasts_a_kill_and_serves_nothing_corrupt_or_stale(lake, tmp_path):
    lake.add("a.parquet", "b.parquet", tag="1")
    lake.index()
    folder = tmp_path / "cache"

    def files_read():
        server = lake.rap.serve("--disk-cache", folder)
        assert get(server) == lake.expected()
        wait_until(lambda: sum(b"a.parquet" in path.read_bytes() for path in cached()))
        server.kill()
        return {unquote(read.path).rpartition("/")[2] for read in lake.proxy.take_reads()}

    def cached():
        return [path for path in folder.rglob("*") if path.is_file()]

    assert files_read() == {"a.parquet", "b.parquet"}
    assert files_read() == set()
    lake.add("a.parquet", tag="2")
    lake.index()
    assert files_read() == {"a.parquet"}
    for path in cached():
        path.write_bytes(path.read_bytes().replace(b"parquet", b"barquet"))
    assert files_read() == {"a.parquet", "b.parquet"}


# ---- Errors ----


def test_a_missing_bucket_or_file_is_named(lake):
    scheme = lake.store.scheme
    kind = "container" if scheme == "az" else "bucket"
    assert f"no {kind} 'nowhere'" in lake.rap.fails("index", "t", f"{scheme}://nowhere/x", "--key", "id")
    assert f"{lake.url}/none" in lake.rap.fails("cat", f"{lake.url}/none")
    assert f"{lake.url} has no data files" in lake.rap.fails("index", "t", lake.url, "--key", "id")


@only_s3
def test_a_refusal_names_the_bucket_the_credentials_and_the_permission(lake):
    lake.add("a.parquet")
    lake.index()
    said = lake.rap.fails("get", "t", 3, env={"AWS_SECRET_ACCESS_KEY": "hunter2"})
    assert "SignatureDoesNotMatch" in said
    assert "AWS_ACCESS_KEY_ID" in said
    assert "hunter2" not in said
    anonymous = {"AWS_NO_SIGN_REQUEST": "1"}
    said = lake.rap.fails("get", "t", 3, env=anonymous)
    assert all(part in said for part in ("s3:GetObject", "bucket 'lake'", "no credentials"))


@only_s3
def test_a_bucket_in_another_region_is_found(lake):
    lake.add("a.parquet")
    lake.rap.env["AWS_REGION"] = "us-west-2"
    lake.index()
    lake.check()


@only_s3
def test_a_session_token_of_the_store_is_accepted(lake):
    form = b"Action=AssumeRole&Version=2011-06-15&DurationSeconds=900"
    kind = {"content-type": "application/x-www-form-urlencoded"}
    answer = lake.store.call("POST", "/", form, kind, service="sts").decode()
    names = {
        "ACCESS_KEY_ID": "AccessKeyId",
        "SECRET_ACCESS_KEY": "SecretAccessKey",
        "SESSION_TOKEN": "SessionToken",
    }
    lake.rap.env |= {f"AWS_{name}": re.search(f"<{tag}>(.*?)<", answer)[1] for name, tag in names.items()}
    lake.add("a.parquet")
    lake.index()
    lake.check()
