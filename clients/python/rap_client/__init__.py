"""A client for rap, which serves rows by key from Parquet lakes.

with rap_client.Client("127.0.0.1:7070") as rap:
    for row in rap.get("plays", user, descending=True, limit=50):
        print(row["ts"], row["track_uri"])

The package `rap` shares every module here that needs no gRPC, so the clients load on first use.
"""

import importlib
from typing import TYPE_CHECKING

from rap_client.errors import RapError, RapWarning, StatusCode
from rap_client.lookups import Connection
from rap_client.requests import Condition, Key, Scalar
from rap_client.rows import Rows
from rap_client.values import NanoDatetime, NanoTime

__all__ = [
    "AsyncClient",
    "AsyncRows",
    "Client",
    "Condition",
    "Connection",
    "Key",
    "NanoDatetime",
    "NanoTime",
    "RapError",
    "RapWarning",
    "Rows",
    "Scalar",
    "StatusCode",
]

if TYPE_CHECKING:
    from rap_client.aio import AsyncClient, AsyncRows
    from rap_client.client import Client
else:

    def __getattr__(name):
        module = {"Client": "client", "AsyncClient": "aio", "AsyncRows": "aio"}.get(name)
        if not module:
            raise AttributeError(f"module 'rap_client' has no attribute {name!r}")
        try:
            return getattr(importlib.import_module(f"rap_client.{module}"), name)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"{error}: {name} needs `pip install grpcio protobuf`") from None
