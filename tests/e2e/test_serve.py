"""A server's life: health, reflection, deadlines, overload, drain, logs and metrics."""

import json
import signal
import socket
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import people
from support.gate import Gate
from support.people import code_of
from support.program import PATIENCE_S, tool, wait_until
from support.stubs import pb, services
from support.typed_rows import json_rows

HEALTH = health_pb2.HealthCheckResponse
METRICS = ("--metrics-listen", "127.0.0.1:0")
GET = "rap.v1.LookupService/Get"


@pytest.fixture(scope="module")
def server(module_rap):
    people.index(module_rap, "people")
    return module_rap.serve(*METRICS, "--health-listen", "127.0.0.1:0", "--cache", "0")


@pytest.fixture
def gate(rap):
    """The dataset `people`, on a web server that holds up every read."""
    with Gate(people.write(rap.folder / "people.parquet").read_bytes()) as gate:
        rap("index", "people", f"{gate.url}/people.parquet", "--key", "id")
        gate.opened.clear()
        yield gate


def start_get(server, number=1, **options):
    return services.LookupServiceStub(server.channel).Get.future(people.request(number), **options)


def health(channel, service=""):
    return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service)).status


def grpcurl(*args):
    return subprocess.run([tool("grpcurl"), "-plaintext", *args], check=True, capture_output=True).stdout


def test_grpcurl_needs_no_proto_file(server):
    assert {b"rap.v1.LookupService", b"grpc.health.v1.Health"} <= set(grpcurl(server.address, "list").split())
    assert b"rpc Get (" in grpcurl(server.address, "describe")
    assert b"string dataset = 1" in grpcurl(server.address, "describe", "rap.v1.GetRequest")
    request = '{"dataset":"people","key":{"text":"person-2"},"format":"FORMAT_JSON"}'
    reply = json.loads(grpcurl("-d", request, server.address, GET))
    assert list(map(json.loads, reply["json"].splitlines())) == people.rows_of(2)


def test_health_knows_the_services_and_no_other(server):
    for service in ("", "rap.v1.LookupService", "liveness"):
        assert health(server.channel, service) == HEALTH.SERVING
    assert code_of(health, server.channel, "rap.v1.Nothing") == "NOT_FOUND"


def test_health_port_serves_nothing_else(server):
    with grpc.insecure_channel(server.logged_address("health_address")) as channel:
        assert health(channel) == HEALTH.SERVING
        assert code_of(people.get, channel) == "UNIMPLEMENTED"


def test_wrong_names_get_the_nearest_right_one(module_rap, server):
    for where in ([], ["--server", server.address]):
        assert 'mean "people"' in module_rap.fails("get", "poeple", "x", *where)
        assert 'mean "note"' in module_rap.fails("get", "people", "x", "--columns", "ntoe", *where)


def test_request_past_the_size_limit_is_refused(server):
    get = services.LookupServiceStub(server.channel).Get
    assert code_of(get, people.request(cursor="x" * (64 << 20))) == "RESOURCE_EXHAUSTED"
    assert people.get(server.channel) == people.rows_of(1)


def test_bytes_that_are_not_grpc_harm_nothing(server):
    for field in ("address", "health_address", "metrics_address"):
        host, port = server.logged_address(field).split(":")
        for junk in (b"", b"GET / HTTP/1.1\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 9000):
            with socket.create_connection((host, port)) as connection:
                connection.sendall(junk)
    assert people.get(server.channel) == people.rows_of(1)
    assert server.metric("rap_serving") == 1


def test_taken_port_and_wrong_address_fail_at_once(module_rap, server):
    assert "already in use" in module_rap.fails("serve", "--listen", server.address)
    for flag in ("--health-listen", "--metrics-listen"):
        assert "already in use" in module_rap.fails("serve", "--listen", "127.0.0.1:0", flag, server.address)
    assert "HOST:PORT" in module_rap.fails("serve", "--listen", "http://127.0.0.1:0", status=2)


def test_metrics_count_what_callers_saw(server):
    series = [
        ("rap_rpc_calls_total", {"method": GET, "code": "OK"}),
        ("rap_rpc_calls_total", {"method": GET, "code": "NOT_FOUND"}),
        ("rap_rpc_seconds_count", {"method": GET, "tier": "serve"}),
        ("rap_rows_returned_total", {}),
        ("rap_lake_reads_total", {}),
        ("rap_lake_read_bytes_total", {}),
    ]
    before = [server.metric(name, **labels) for name, labels in series]
    reply = start_get(server, 2).result()
    assert code_of(people.get, server.channel, dataset="nobody") == "NOT_FOUND"
    growth = [server.metric(name, **labels) - old for (name, labels), old in zip(series, before, strict=True)]
    assert growth == [1, 1, 2, 3, reply.stats.reads, reply.stats.bytes]
    assert "nobody" not in server.metrics_text()


def test_variables_stand_for_flags_and_the_temporary_folder_goes(rap):
    people.index(rap, "people")
    temporary = rap.folder / "tmp"
    temporary.mkdir()
    variables = {"RAP_METRICS_LISTEN": "127.0.0.1:0", "RAP_LOG_LEVEL": "debug", "TMPDIR": str(temporary)}
    server = rap.serve(listen=f"unix:{temporary}/rap.sock", env=variables)
    assert rap.rows("get", "people", "person-1", "--server", server.address) == people.rows_of(1)
    assert server.logged("call")
    assert list(temporary.glob("rap-serve-*"))
    server.stop()
    assert not list(temporary.iterdir())


def test_log_follows_the_trace_and_holds_no_key_or_value(rap):
    people.index(rap, "people")
    server = rap.serve("--log-level", "debug", "--log-slow", "0.001ms", "--cache", 0)
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    start_get(server, 7, metadata=[("traceparent", f"00-{trace}-00f067aa0ba902b7-01")]).result()
    (entry,) = server.logged("slow call")
    expected = {"request_id": trace, "method": GET, "dataset": "people", "rows": 2, "level": "warning"}
    assert expected.items() <= entry.items()

    get = services.LookupServiceStub(server.channel).Get
    for wrong in ({"cursor": "private-cursor"}, {"sql": "SELECT 'private-text' FROM"}):
        assert code_of(get, people.request(7, **wrong)) == "INVALID_ARGUMENT"
    assert code_of(people.get, server.channel, dataset='a"\n{\x1b') != "OK"
    (rap.folder / "lake" / "people" / "part-0.parquet").write_bytes(b"gone")
    error = start_get(server, 8, metadata=[("traceparent", "private-junk")]).exception()
    server.stop()
    entries = [json.loads(line) for line in server.log.splitlines()]
    assert "person-" not in server.log
    assert "private-" not in server.log
    request_id = dict(error.trailing_metadata())["x-request-id"]
    (failure,) = (entry for entry in entries if entry.get("request_id") == request_id)
    assert "part-0.parquet" in failure["error"]


@pytest.mark.parametrize("ending", ["deadline", "cancel", "disconnect"])
def test_lookup_stops_when_its_caller_has_gone(rap, gate, ending):
    server = rap.serve(*METRICS)
    call = start_get(server, timeout=1.5 if ending == "deadline" else None)
    wait_until(lambda: gate.waiting or call.done())
    if ending == "cancel":
        call.cancel()
    elif ending == "disconnect":
        server.channel.close()
    else:
        assert call.exception().code() == grpc.StatusCode.DEADLINE_EXCEEDED
    ended = [{"method": GET, "code": code} for code in ("CANCELLED", "DEADLINE_EXCEEDED")]
    wait_until(lambda: sum(server.metric("rap_rpc_calls_total", **labels) for labels in ended) == 1)
    wait_until(lambda: not gate.waiting, "the reads to be dropped")
    assert server.metric("rap_store_retries_total") == 0


def test_overload_is_refused_at_once_while_probes_and_streams_go_on(rap, gate):
    server = rap.serve(*METRICS, "--max-running", 2, "--max-queued", 3)
    held = [start_get(server, number) for number in range(5)]
    wait_until(lambda: server.metric("rap_rpc_queued") == 3)
    assert code_of(people.get, server.channel) == "RESOURCE_EXHAUSTED"
    assert server.metric("rap_rpc_overloads_total") == 1
    assert health(server.channel) == HEALTH.SERVING
    (page,) = services.LookupServiceStub(server.channel).Stream(pb.StreamRequest(get=people.request(999)))
    assert page.last

    gate.opened.set()
    assert [json_rows(call.result()) for call in held] == [people.rows_of(number) for number in range(5)]


def test_drain_finishes_the_calls_under_way(rap, gate):
    server = rap.serve("--drain-delay", "1h")
    watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == HEALTH.SERVING
    call = start_get(server)
    wait_until(lambda: gate.waiting)

    server.process.terminate()
    assert next(watch).status == HEALTH.NOT_SERVING
    assert health(server.channel, "liveness") == HEALTH.SERVING
    assert people.get(server.channel, 999) == []

    server.process.send_signal(signal.SIGINT)
    assert code_of(list, watch) == "UNAVAILABLE"
    wait_until(lambda: code_of(people.get, server.channel, 999) == "UNAVAILABLE")
    gate.opened.set()
    assert json_rows(call.result()) == people.rows_of(1)
    assert server.process.wait(PATIENCE_S) == 0


def test_drain_gives_up_on_a_call_that_outlasts_it(rap, gate):
    server = rap.serve("--drain-timeout", "100ms")
    call = start_get(server)
    wait_until(lambda: gate.waiting)
    server.process.terminate()
    assert server.process.wait(PATIENCE_S) == 0
    assert call.exception().code() == grpc.StatusCode.UNAVAILABLE


def test_silent_connection_does_not_hold_up_the_drain(rap):
    server = rap.serve("--drain-timeout", "1h")
    with socket.create_connection(tuple(server.address.split(":"))) as silent:
        silent.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
        assert silent.recv(1)
        server.process.terminate()
        assert server.process.wait(15) == 0, "gRPC alone would wait 20 s for its goodbye to be answered"


def test_compressed_request_is_refused_by_name(server):
    error = start_get(server, compression=grpc.Compression.Gzip).exception()
    assert (error.code().name, "gzip" in error.details()) == ("UNIMPLEMENTED", True)
