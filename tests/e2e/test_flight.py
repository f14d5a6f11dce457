"""Arrow Flight, through pyarrow alone."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import flight

from support import plays
from support.certificates import Authority

TOKEN = "a-token-for-plays-only"


@pytest.fixture(scope="module")
def rows(module_rap):
    plays.index_table(module_rap, "numbers", pa.table({"k": [1, 2**62 + 1, 3], "v": list("abc")}))
    return plays.index(module_rap)


@pytest.fixture(scope="module")
def client(module_rap, rows):
    with flight.connect(f"grpc://{module_rap.serve().address}") as connection:
        yield connection


def ticket(dataset="plays", **fields):
    return json.dumps({"dataset": dataset, **fields}).encode()


def fetch(client, data, options=None):
    table = client.do_get(flight.Ticket(data), options).read_all()
    table.validate(full=True)
    return table


@pytest.mark.parametrize("user", ["ann", "heavy", "absent"])
def test_a_ticket_gives_all_rows_and_always_the_schema(client, rows, user):
    assert fetch(client, ticket(key={"text": user})).equals(plays.of_user(rows, user))


def test_a_ticket_takes_the_options_of_a_request(client, rows):
    condition = {"column": "ms", "op": "OPERATOR_GREATER", "values": [{"integer": "100000"}]}
    options = {"columns": ["track_uri", "ts"], "filter": {"conditions": [condition]}, "descending": True}
    want = plays.of_user(rows, "ann").filter(pc.field("ms") > 100000).select(["track_uri", "ts"])
    assert fetch(client, ticket(key={"text": "ann"}, limit=5, **options)).equals(want[::-1][:5])


def test_tickets_for_batches_ranges_and_sql(client):
    def values(**fields):
        return fetch(client, ticket("numbers", **fields))["v"].to_pylist()

    assert values(keys=[{"integer": 2**62 + 1}, {"integer": 2**62}, {"text": "1"}]) == ["b", "a"]
    assert values(fromKey={"integer": 2}) == values(from_key={"integer": 2}) == ["c", "b"]
    assert values(key={"integer": 3}, sql="SELECT upper(v) v FROM numbers") == ["C"]


def test_each_batch_names_the_version(client):
    chunk = client.do_get(flight.Ticket(ticket(key={"text": "bob"}))).read_chunk()
    assert json.loads(chunk.app_metadata.to_pybytes()) == {"version": 1}


def test_datasets_are_listed_with_their_schemas(client, rows):
    listed = {info.descriptor.path[0]: info for info in client.list_flights()}
    assert list(listed) == [b"numbers", b"plays"]
    assert listed[b"plays"].schema == rows.schema
    assert listed[b"plays"].total_records == len(rows)
    assert client.get_schema(flight.FlightDescriptor.for_path("plays")).schema == rows.schema


def test_a_command_leads_to_its_rows(client, rows):
    command = flight.FlightDescriptor.for_command(ticket(key={"text": "bob"}, columns=["ms"]))
    info = client.get_flight_info(command)
    want = plays.of_user(rows, "bob").select(["ms"])
    assert (info.schema, info.total_records) == (want.schema, len(want))
    assert client.do_get(info.endpoints[0].ticket).read_all().equals(want)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "invalid JSON"),
        (b"plays", "a ticket looks like"),
        (b"[" * 1000, "nesting too deep"),
        (b" " * (4 << 20) + b"{}", "the limit is 4194304"),
        (ticket(key="ann"), "expected an object that is a Key"),
        (ticket(key={"text": "ann", "integer": 1}), "already set"),
        (ticket(key={"integer": 10**30}), "write it in quotes"),
        (ticket(key={"text": "ann"}, colums=["ms"]), "columns"),
        (ticket(key={"text": "ann"}, columns=[None]), "expected a single value"),
        (ticket(key={"text": "ann"}, limit=-1), "limit"),
        (ticket(), "not set"),
        (ticket("play", key={"text": "ann"}), "plays"),
    ],
    ids=range(12),
)
def test_a_wrong_ticket_says_what_is_wrong(client, data, words):
    with pytest.raises((pa.ArrowInvalid, pa.ArrowKeyError), match=words):
        fetch(client, data)


def test_tls_and_tokens_guard_every_call(module_rap, rows):
    authority = Authority(module_rap.folder)
    tokens = module_rap.folder / "tokens"
    tokens.write_text(f"web {TOKEN} read=plays\n")
    server = module_rap.serve(*authority.issue("server").flags, "--tokens", tokens)
    bearer = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {TOKEN}".encode())])
    own, other = ticket(key={"text": "bob"}), ticket("numbers", key={"integer": 1})
    with flight.connect(f"grpc+tls://{server.address}", tls_root_certs=authority.cert.read_bytes()) as client:
        assert fetch(client, own, bearer).equals(plays.of_user(rows, "bob"))
        assert [info.descriptor.path for info in client.list_flights(options=bearer)] == [[b"plays"]]
        with pytest.raises(flight.FlightUnauthenticatedError):
            fetch(client, own)
        with pytest.raises(flight.FlightUnauthorizedError):
            fetch(client, other, bearer)
        for descriptor in (
            flight.FlightDescriptor.for_path("numbers"),
            flight.FlightDescriptor.for_command(other),
        ):
            for call in (client.get_schema, client.get_flight_info):
                with pytest.raises((flight.FlightUnauthorizedError, OSError), match="no `read` right"):
                    call(descriptor, bearer)
