"""`rap bench`, the load generator."""

import json

import pytest

from support import people
from support.gate import Gate

KEYS = "".join(f"person-{number}\r\n" for number in range(6)).encode()


@pytest.fixture(scope="module")
def server(module_rap):
    people.index(module_rap, "people")
    return module_rap.serve("--metrics-listen", "127.0.0.1:0", "--cache", "0")


def bench(rap, server, *options, dataset="people", keys=KEYS):
    return rap.run("bench", dataset, "--server", server.address, "--keys-from", "-", *options, stdin=keys)


@pytest.mark.parametrize("form", ["rows", "json", "arrow"])
def test_figures_are_those_of_the_server(module_rap, server, form):
    names = {"reads": "rap_lake_reads_total", "bytes": "rap_lake_read_bytes_total"}
    before = {figure: server.metric(name) for figure, name in names.items()}
    options = ["--requests", 60, "--concurrency", 5, "--connections", 2, "--reply-format", form]
    figures = json.loads(bench(module_rap, server, *options).stdout)
    assert (figures["requests"], figures["errors"]) == (60, 0)
    assert figures["rows"] == 10 * sum(len(people.rows_of(number)) for number in range(6))
    assert all(figures[figure] == server.metric(name) - before[figure] > 0 for figure, name in names.items())
    assert 0 < figures["p50_ms"] <= figures["p90_ms"] <= figures["p99_ms"] <= figures["max_ms"]


def test_lookup_options_reach_the_server(module_rap, server):
    options = ["--requests", 6, "--columns", "note", "--where", "note >= private-3", "--limit", 2]
    assert json.loads(bench(module_rap, server, *options).stdout)["rows"] == 1 + 2 + 2


def test_rate_and_seconds_bound_the_load(module_rap, server):
    figures = json.loads(bench(module_rap, server, "--rate", 100, "--seconds", 0.5).stdout)
    assert 1 <= figures["requests"] <= 50
    assert figures["qps"] == pytest.approx(figures["requests"] / figures["seconds"], rel=0.05)


def test_failed_requests_are_counted_and_explained(rap):
    with Gate(people.write(rap.folder / "people.parquet").read_bytes()) as gate:
        rap("index", "people", f"{gate.url}/people.parquet", "--key", "id")
        gate.opened.clear()
        server = rap.serve()
        some = bench(rap, server, "--requests", 2, "--timeout", "2s", keys=b"person-1\nnobody")
        every = bench(rap, server, "--requests", 2, "--timeout", "10ms")
    assert (some.returncode, json.loads(some.stdout)["errors"]) == (0, 1)
    assert b"DEADLINE_EXCEEDED" in some.stderr
    assert (every.returncode, json.loads(every.stdout)["errors"]) == (1, 2)


def test_mistakes_stop_it_at_once(module_rap, server):
    for options, settings, status, text in [
        ([], {"dataset": "poeple"}, 1, b'mean "people"'),
        (["--columns", "ntoe", "--seconds", 3600], {}, 1, b'mean "note"'),
        ([], {"keys": b"\n"}, 1, b"no key"),
        (["--seconds", "1m"], {}, 2, b"--seconds"),
        (["--connections", 2], {}, 2, b"--concurrency"),
    ]:
        done = bench(module_rap, server, *options, **settings)
        assert (done.returncode, done.stdout) == (status, b"")
        assert text in done.stderr


def test_server_that_has_gone_is_named(rap):
    server = rap.serve()
    server.stop()
    done = bench(rap, server)
    assert done.returncode == 1
    assert f"cannot reach {server.address}".encode() in done.stderr
