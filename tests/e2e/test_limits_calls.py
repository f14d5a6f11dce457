"""The limits of docs/limits.md that lookups and servers meet, each under a cap on memory and time."""

import json

import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import flight

from support.capped import CappedRap
from support.gate import Gate
from support.program import parse_rows, wait_until
from support.stubs import pb, services

MB = 1 << 20
INVALID, EXHAUSTED = "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"
ROWS = [{"k": 1, "v": 10}, {"k": 1, "v": 11}, {"k": 2, "v": 20}]
ONE = pb.Key(integer=1)
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def index(rap, name, table):
    pq.write_table(table, rap.folder / f"{name}.parquet")
    rap("index", name, f"{name}.parquet", "--key", "k")


@pytest.fixture(scope="module")
def rap(tmp_path_factory):
    runner = CappedRap(tmp_path_factory.mktemp("rap"))
    index(runner, "d", pa.Table.from_pylist(ROWS))
    index(runner, "long", pa.table({"k": [1] * 70_000, "v": range(70_000)}))
    index(runner, "heavy", pa.table({"k": [1] * 5 + [2], "v": ["v" * MB] * 5 + ["v" * 5 * MB]}))
    yield runner
    runner.close()


@pytest.fixture(scope="module")
def server(rap):
    return rap.serve("--allow-source", rap.folder)


@pytest.fixture(scope="module")
def stub(server):
    return services.LookupServiceStub(server.channel)


def refusal(code, call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request)
    assert caught.value.code().name == code, caught.value.details()
    return caught.value.details()


def get(dataset="d", **fields):
    return pb.GetRequest(**{"dataset": dataset, "key": ONE} | fields)


# ---- Lookups ----


def test_keys_of_a_list(rap):
    keys = b"3\n" * 999_999 + b"2\n"
    assert rap.rows("get", "d", "--keys-from", "-", stdin=keys) == ROWS[2:]
    assert "at most 1000000 keys" in rap.fails("get", "d", "--keys-from", "-", stdin=keys + b"1\n")
    assert "at most 56 MB" in rap.fails("get", "d", "--keys-from", "/dev/zero")


def test_keys_of_a_request(stub):
    request = pb.BatchGetRequest.FromString(pb.BatchGetRequest(keys=[ONE]).SerializeToString() * 1_000_001)
    request.dataset = "d"
    assert "at most 1000000 keys" in refusal(INVALID, stub.BatchGet, request)


def test_columns_of_a_request(stub):
    assert "at most 10000 columns" in refusal(INVALID, stub.Get, get(columns=["v"] * 10_001))


def test_aggregates_of_a_request(stub):
    request = pb.AggregateRequest(dataset="d", keys=[ONE], aggregates=["sum(v)"] * 257)
    assert "at most 256 aggregates" in refusal(INVALID, stub.Aggregate, request)


def test_many_aggregates_of_many_keys_are_made_a_page_at_a_time(rap, stub):
    index(rap, "columns", pa.table({"k": [1], **{f"c{number}": [number] for number in range(256)}}))
    request = pb.AggregateRequest(
        dataset="columns",
        keys=[pb.Key(integer=number) for number in range(200_000)],
        aggregates=[f"count_by(c{number})" for number in range(256)],
    )
    page = stub.Aggregate(request)
    assert 0 < page.row_count < len(request.keys) and page.next_cursor


def test_conditions_of_a_filter(rap):
    conditions = [word for n in range(11, 268) for word in ("--where", f"v != {n}")]
    assert rap.rows("get", "d", 1, *conditions[:-2]) == ROWS[:1]
    error = rap.fails("get", "d", 1, *conditions)
    assert "257 conditions" in error and "the limits are 256 and 100000" in error


def test_values_of_a_filter(stub):
    def request(count):
        values = [pb.Scalar(integer=2 * n) for n in range(count)]
        condition = pb.Condition(column="v", op=pb.OPERATOR_IN, values=values)
        return get("long", filter=pb.Filter(conditions=[condition]), limit=65_536)

    assert stub.Get(request(100_000)).row_count > 0
    assert "100001 values" in refusal(INVALID, stub.Get, request(100_001))


def test_groups_of_count_by(rap):
    index(rap, "groups", pa.table({"k": pa.repeat(1, 1_000_001), "v": pa.arange(0, 1_000_001)}))
    assert "over 1000000 distinct values" in rap.fails("aggregate", "groups", 1, "--aggregate", "count_by(v)")


def test_rows_of_a_page(stub):
    assert stub.Get(get("long")).row_count == 1000
    page = stub.Get(get("long", limit=1_000_000, format=pb.FORMAT_JSON))
    assert page.row_count == 65_536 and page.next_cursor
    assert "at most 1000000 rows" in refusal(INVALID, stub.Get, get("long", limit=1_000_001))


def test_bytes_of_a_page(server, stub):
    page = stub.Get(get("heavy"))
    assert page.row_count == 3 and page.next_cursor and page.ByteSize() <= 4_000_000

    larger_row = get("heavy", key=pb.Key(integer=2))
    assert "larger than max" in refusal(EXHAUSTED, stub.Get, larger_row)
    with grpc.insecure_channel(server.address, [("grpc.max_receive_message_length", -1)]) as channel:
        assert services.LookupServiceStub(channel).Get(larger_row).row_count == 1


def test_cursor(stub):
    assert "8 MB" in refusal(INVALID, stub.Get, get(cursor="A" * (8 * MB + 4)))


def test_files_of_an_explanation(rap):
    (rap.folder / "many").mkdir()
    for number in range(10_001):
        (rap.folder / "many" / f"{number}.parquet").hardlink_to(rap.folder / "d.parquet")
    rap("index", "many", "many", "--key", "k")
    (explained,) = rap.rows("explain", "many", 2)
    assert explained["truncated"] and len(explained["files"]) == 10_000


# ---- SQL ----


def chain(length):
    tables = [f"t{n + 1} AS (SELECT v FROM t{n})" for n in range(length)]
    return f"WITH t0 AS (SELECT 1 AS v), {', '.join(tables)} SELECT v FROM t{length}"


def subqueries(count):
    """Each has 1,900 columns."""
    columns = ", ".join(f"1 AS c{n}" for n in range(1900))
    return f"WITH w AS (SELECT {columns}) SELECT {', '.join(['(SELECT c1 FROM w)'] * count)}"


@pytest.mark.parametrize(
    ("within", "past", "code", "words"),
    [
        ("SELECT 1".ljust(100_000), "SELECT 1".ljust(100_001), INVALID, "the limit is 100000"),
        ("SELECT length(zeroblob(16 << 20))", "SELECT zeroblob((16 << 20) + 1)", EXHAUSTED, "limit of 16"),
        (f"SELECT 'a' LIKE '{'a' * 256}'", f"SELECT 'a' LIKE '{'a' * 257}'", INVALID, "over 256 bytes"),
        ("SELECT 1" + "+1" * 999, "SELECT 1" + "+1" * 1000, INVALID, "maximum depth 1000"),
        (f"SELECT {'(' * 90}1{')' * 90}", f"SELECT {'(' * 5000}1{')' * 5000}", INVALID, "stack overflow"),
        (chain(1900), chain(2100), INVALID, "too complex to check"),
        (subqueries(100), subqueries(530), INVALID, "too complex to check"),
        ("SELECT 1", f"{ENDLESS} SELECT zeroblob(1 << 20) FROM n", EXHAUSTED, "memory limit of 256"),
        ("SELECT zeroblob(3900000)", "SELECT zeroblob(2100000) FROM d", EXHAUSTED, "or call Stream"),
    ],
    ids=["text", "value", "pattern", "expression", "brackets", "chain", "subqueries", "memory", "response"],
)
def test_sql(stub, within, past, code, words):
    assert stub.Get(get(sql=within)).row_count == 1
    assert words in refusal(code, stub.Get, get(sql=past))


@pytest.mark.tooling  # It waits for SQLite, so once is enough.
def test_time_of_sql(stub):
    assert "time limit of 10 seconds" in refusal(
        EXHAUSTED, stub.Get, get(sql=f"{ENDLESS} SELECT count(*) FROM n")
    )


def test_columns_of_sql(rap):
    index(rap, "wide", pa.table({"k": [1]} | {f"c{n}": [n] for n in range(2000)}))
    sql = ["get", "wide", 1, "--sql", "SELECT c1999 FROM wide"]
    assert "--columns" in rap.fails(*sql)
    assert rap.rows(*sql, "--columns", ",".join(f"c{n}" for n in range(2000))) == [{"c1999": 1999}]


# ---- Servers ----


def test_bytes_of_a_request(stub):
    assert "larger than max" in refusal(EXHAUSTED, stub.Get, get(cursor="x" * 64 * MB))


def test_headers_of_a_call(stub):
    def call(size):
        return stub.Get(get(), metadata=[("note", "n" * size)])

    assert call(15_000).row_count == 2
    assert "metadata size" in refusal(EXHAUSTED, call, 17_000)


def test_unpacked_size_of_a_request(server):
    empty_keys = b"\x0a\x01d" + b"\x12\x00" * 8_000_000
    call = server.channel.unary_unary("/rap.v1.LookupService/BatchGet")
    assert "too many fields" in refusal(EXHAUSTED, call, empty_keys)


@pytest.mark.parametrize(
    ("ticket", "words"),
    [(b" " * 4 * MB + b"{}", "the limit is 4194304"), (b"[" * 33 + b"]" * 33, "nesting too deep")],
    ids=["size", "nesting"],
)
def test_flight_ticket(server, ticket, words):
    with flight.connect(f"grpc://{server.address}") as client, pytest.raises(pa.ArrowInvalid, match=words):
        client.do_get(flight.Ticket(ticket)).read_all()


@pytest.fixture
def gate(tmp_path):
    """A runner whose dataset `d` is read through a gate, which is shut."""
    runner = CappedRap(tmp_path)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "d.parquet")
    with Gate((tmp_path / "d.parquet").read_bytes()) as web:
        runner("index", "d", f"{web.url}/d.parquet", "--key", "k")
        web.opened.clear()
        yield runner, web
    runner.close()


def test_calls_at_once(gate):
    rap, web = gate
    server = rap.serve("--max-running", 2, "--max-queued", 3, "--metrics-listen", "127.0.0.1:0")
    call = services.LookupServiceStub(server.channel).Get
    held = [call.future(get()) for _ in range(5)]
    wait_until(lambda: server.metric("rap_rpc_queued") == 3)
    assert "the server is overloaded" in refusal(EXHAUSTED, call, get())
    web.opened.set()
    assert [future.result().row_count for future in held] == [2] * 5


def test_calls_on_one_connection(gate):
    rap, web = gate
    server = rap.serve("--max-running", 1, "--metrics-listen", "127.0.0.1:0")
    call = services.LookupServiceStub(server.channel).Get
    assert call(get(key=pb.Key(integer=3))).row_count == 0  # Now the client knows the limit.
    held = [call.future(get()) for _ in range(1030)]
    wait_until(lambda: server.metric("rap_rpc_queued") == 1023)
    web.opened.set()
    assert [future.result().row_count for future in held] == [2] * 1030


def test_log_lines_in_a_second(rap):
    server = rap.serve("--log-slow", "1us", "--metrics-listen", "127.0.0.1:0")
    call = services.LookupServiceStub(server.channel).Get

    def lines_are_dropped():
        for future in [call.future(get()) for _ in range(250)]:
            future.result()
        return server.metric("rap_log_dropped_total")

    wait_until(lines_are_dropped)
    assert len(server.logged("slow call")) >= 100


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"name {'t' * 15} read=d", "16 to 4096"),
        (f"name {'t' * 4097} read=d", "16 to 4096"),
        (f"{'n' * 64} {'t' * 16} read=d", "at most 63 bytes"),
        ("#" * (4 * MB + 1), "larger than 4 MB"),
    ],
    ids=["short", "long", "name", "file"],
)
def test_tokens(rap, line, words):
    (rap.folder / "tokens").write_text(line)
    assert words in rap.fails("serve", "--listen", "127.0.0.1:0", "--tokens", "tokens")


# ---- Ingest ----


def test_ingest_calls(rap, server):
    stub = services.IngestServiceStub(server.channel)
    (rap.folder / "lake").mkdir()
    pq.write_table(pa.table({"k": [1]}), rap.folder / "lake" / "a.parquet")
    options = {"source": str(rap.folder / "lake"), "key": ["k"]}

    many_globs = pb.BeginRequest(dataset="fed", options=options | {"exclude": ["a"] * 10_001})
    assert "the limit is 10000" in refusal(INVALID, stub.Begin, many_globs)
    job = {"dataset": "fed", "job": stub.Begin(pb.BeginRequest(dataset="fed", options=options)).job}
    for add, words in [(["a"] * 100_001, "at most 100000 files"), (["a" * 4097], "the limit is 4096")]:
        assert words in refusal(INVALID, stub.ChangeFiles, pb.ChangeFilesRequest(**job, add=add))


# ---- MCP ----


def mcp_replies(rap, *flags, before=b"", **arguments):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    calls = [("initialize", hello), ("tools/call", {"name": "get_rows", "arguments": arguments})]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(calls)
    ]
    return parse_rows(rap("mcp", *flags, stdin=before + "".join(lines).encode()).stdout)


def test_mcp_message(rap):
    refused, _, answered = mcp_replies(rap, before=b"x" * MB + b"x\n", dataset="d", key=1)
    assert "at most 1048576 bytes" in refused["error"]["message"]
    assert answered["result"]["structuredContent"]["rows"] == ROWS[:2]


@pytest.mark.parametrize("dataset", ["long", "heavy"])
def test_mcp_result(rap, dataset):
    result = mcp_replies(rap, dataset=dataset, key=1, limit=1000)[-1]["result"]
    assert len(result["structuredContent"]["rows"]) <= 1000
    assert len(result["content"][0]["text"]) < 33 << 10 and "was cut" in result["content"][0]["text"]


def test_mcp_time(gate):
    result = mcp_replies(gate[0], "--timeout", "100ms", dataset="d", key=1)[-1]["result"]
    assert result["isError"] and "deadline" in result["content"][0]["text"]
