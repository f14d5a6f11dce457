"""The client that blocks."""

from collections.abc import Generator
from typing import Any

import grpc

from rap_client import wire
from rap_client.channel import Calls, Remote, changed_keys, error_of
from rap_client.lookups import Connection
from rap_client.requests import PlainKey, Request
from rap_client.rows import Page


class Client(Remote, Connection):
    """A connection to `rap serve` or a router. Threads may share it."""

    _grpc = grpc

    def close(self) -> None:
        self._channel.close()

    def datasets(self) -> list[str]:
        return list(self._call("ListDatasets").datasets)

    def _set_hidden(self, dataset: str, keys: list[PlainKey], hides: bool) -> int:
        reply = self._call("Hide" if hides else "Unhide", dataset=dataset, keys=[*map(wire.key, keys)])
        return changed_keys(reply)

    def _call(self, method: str, **fields: Any) -> Any:
        try:
            return self._start(method, fields)
        except grpc.RpcError as failure:
            raise error_of(failure) from None

    def _pages(self, request: Request, as_arrow: bool) -> Generator[Page, None, None]:
        calls, first = Calls(self, request, as_arrow), None
        try:
            first = calls.first()
        except grpc.RpcError as failure:
            if not calls.may_stream_after(failure):
                raise error_of(failure) from None
        # The stream starts at once, since a cursor may expire while the caller uses the first page.
        stream = calls.rest(first)
        try:
            if first is not None:
                yield wire.page(first, as_arrow)
            for response in stream or ():
                yield wire.page(response, as_arrow)
        except grpc.RpcError as failure:
            raise error_of(failure) from None
        finally:
            if stream is not None:
                stream.cancel()
