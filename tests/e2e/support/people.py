"""A tiny dataset for tests of servers, and calls on it."""

import grpc
import pyarrow as pa
import pyarrow.parquet as pq

from support.program import PATIENCE_S
from support.stubs import pb, services
from support.typed_rows import json_rows

COUNT = 50


def rows_of(number):
    """The rows of the key `person-NUMBER`."""
    return [{"id": f"person-{number}", "note": f"private-{number}-{n}"} for n in range(number % 3 + 1)]


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist([row for n in range(COUNT) for row in rows_of(n)]), path)
    return path


def index(rap, *datasets):
    for name in datasets:
        rap("index", name, write(rap.folder / "lake" / name / "part-0.parquet").parent, "--key", "id")


def request(number=1, dataset="people", **fields):
    return pb.GetRequest(dataset=dataset, key=pb.Key(text=f"person-{number}"), **fields)


def bearer(token):
    return [("authorization", f"Bearer {token}")] if token else []


def get(channel, number=1, dataset="people", token=None):
    stub = services.LookupServiceStub(channel)
    return json_rows(stub.Get(request(number, dataset), metadata=bearer(token), timeout=PATIENCE_S))


def code_of(call, *args, **options):
    """The name of the status with which a call ends."""
    try:
        call(*args, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"
