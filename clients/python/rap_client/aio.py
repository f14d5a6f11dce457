"""The client for asyncio."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

import grpc

from rap_client import requests, wire
from rap_client.channel import Calls, Remote, changed_keys, error_of
from rap_client.lookups import Lookups
from rap_client.requests import Key, Request
from rap_client.rows import Run, polars_of, table_of

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class AsyncRows(Run):
    """`Rows` for asyncio: iterate it with `async for`, and await its conversions."""

    def __init__(self, remote: Remote, request: Request) -> None:
        self._remote, self._request = remote, request

    async def _responses(self, as_arrow: bool) -> AsyncGenerator[Any, None]:
        calls, first = Calls(self._remote, self._request, as_arrow), None
        try:
            first = await calls.first()
        except grpc.RpcError as failure:
            if not calls.may_stream_after(failure):
                raise error_of(failure) from None
        stream = calls.rest(first)
        try:
            if first is not None:
                yield first
            if stream is not None:
                async for response in stream:
                    yield response
        except grpc.RpcError as failure:
            raise error_of(failure) from None
        finally:
            if stream is not None:
                stream.cancel()

    async def _run(self, as_arrow: bool) -> AsyncGenerator[Any, None]:
        self.version = self.total_rows = self.next_cursor = cursor = None
        async with aclosing(self._responses(as_arrow)) as responses:
            async for response in responses:
                rows, self.version, total, cursor = wire.page(response, as_arrow)
                if total is not None:
                    self.total_rows = total
                yield rows
        self.next_cursor = cursor

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        async with aclosing(self._run(False)) as pages:
            async for rows in pages:
                for row in rows:
                    yield row

    async def to_dicts(self) -> list[dict[str, Any]]:
        return [row async for rows in self._run(False) for row in rows]

    async def to_arrow(self) -> "pyarrow.Table":
        return table_of([batch async for batch in self._run(True)])

    async def to_pandas(self, **options: Any) -> "pandas.DataFrame":
        frame: pandas.DataFrame = (await self.to_arrow()).to_pandas(**options)
        return frame

    async def to_polars(self) -> "polars.DataFrame":
        return polars_of(await self.to_arrow())

    def __repr__(self) -> str:
        return f"<AsyncRows of {self._request.dataset!r}>"


class AsyncClient(Remote, Lookups[AsyncRows]):
    """`Client` for asyncio. Make it inside the event loop that uses it. Tasks may share it."""

    _grpc = grpc.aio

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def datasets(self) -> list[str]:
        return list((await self._call("ListDatasets")).datasets)

    async def hide(self, dataset: str, keys: Iterable[Key]) -> int:
        """As `Client.hide`."""
        return await self._set_hidden("Hide", dataset, keys)

    async def unhide(self, dataset: str, keys: Iterable[Key]) -> int:
        """As `Client.unhide`."""
        return await self._set_hidden("Unhide", dataset, keys)

    async def _set_hidden(self, method: str, dataset: str, keys: Iterable[Key]) -> int:
        reply = await self._call(method, dataset=dataset, keys=[*map(wire.key, requests.keys(keys))])
        return changed_keys(reply)

    async def _call(self, method: str, **fields: Any) -> Any:
        try:
            return await self._start(method, fields)
        except grpc.RpcError as failure:
            raise error_of(failure) from None

    def _result(self, request: Request) -> AsyncRows:
        return AsyncRows(self, request)
