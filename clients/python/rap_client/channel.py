"""What the blocking client and the asyncio client share: the channel, and which calls make a lookup."""

import os
import time
import warnings
from pathlib import Path
from typing import Any

import grpc

from rap_client import api, wire
from rap_client.errors import RapError, RapWarning
from rap_client.requests import Request

File = str | os.PathLike[str]

# A page is under 4 MB, unless one row alone is larger.
_CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1)]
_MOST_ROWS_IN_A_PAGE = 65536
_METHODS = {"get": "Get", "batch_get": "BatchGet", "range": "Range", "aggregate": "Aggregate"}


def changed_keys(reply: Any) -> int:
    """Of a reply to Hide or Unhide. A warning names the line that called `hide`."""
    if count := getattr(reply, "keys_without_rows", 0):
        hint = "in text, letter case, spaces, quotes and commas count as part of a key"
        warnings.warn(f"{count} of the new keys matched no row; {hint}", RapWarning, stacklevel=4)
    return int(reply.changed_keys)


def error_of(failure: Any) -> RapError:
    return RapError(failure.code(), failure.details() or "")


class Remote:
    """A channel that is made by `_grpc`, which is the module grpc or grpc.aio."""

    _grpc: Any

    def __init__(
        self,
        address: str = "127.0.0.1:7070",
        *,
        token: str | None = None,
        tls: bool = False,
        tls_ca: File | None = None,
        tls_cert: File | None = None,
        tls_key: File | None = None,
        tls_server_name: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """`token` defaults to $RAP_TOKEN. `tls=True` trusts the public authorities, and any of the
        other TLS arguments implies TLS. `timeout` is the seconds that one lookup may take.
        """
        token = (os.environ.get("RAP_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("a token is one word of printable ASCII")
        if (tls_cert is None) != (tls_key is None):
            raise ValueError("give both `tls_cert` and `tls_key`, or neither")
        self._address, self._timeout = address, timeout
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._methods: dict[str, tuple[Any, Any]] = {}
        files = [None if file is None else Path(file).read_bytes() for file in (tls_ca, tls_key, tls_cert)]
        if tls or tls_server_name or any(file is not None for file in files):
            name = [("grpc.ssl_target_name_override", tls_server_name)] if tls_server_name else []
            credentials = grpc.ssl_channel_credentials(*files)
            self._channel = self._grpc.secure_channel(address, credentials, [*_CHANNEL_OPTIONS, *name])
        else:
            self._channel = self._grpc.insecure_channel(address, _CHANNEL_OPTIONS)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._address!r})"

    def _start(self, method: str, fields: dict[str, Any], since: float | None = None) -> Any:
        """Calls a method. The timeout counts from `since`, on time.monotonic()."""
        if method not in self._methods:
            request, response = api.message(f"{method}Request"), api.message(f"{method}Response")
            kind = self._channel.unary_stream if method == "Stream" else self._channel.unary_unary
            self._methods[method] = (
                request,
                kind(api.path(method), request.SerializeToString, response.FromString),
            )
        request, call = self._methods[method]
        timeout = self._timeout
        if timeout is not None and since is not None:
            timeout -= time.monotonic() - since
        return call(request(**fields), timeout=timeout, metadata=self._metadata)


class Calls:
    """The calls of one lookup: a unary one, then a stream only if that left rows out."""

    def __init__(self, remote: Remote, request: Request, as_arrow: bool) -> None:
        self._remote, self._request = remote, request
        self._fields = wire.fields(request, as_arrow)
        self._since = time.monotonic()

    def first(self) -> Any:
        fields = self._fields
        if self._request.is_paged:
            fields = fields | {"limit": min(fields.get("limit", _MOST_ROWS_IN_A_PAGE), _MOST_ROWS_IN_A_PAGE)}
        return self._remote._start(_METHODS[self._request.kind], fields, self._since)

    def may_stream_after(self, failure: Any) -> bool:
        """Whether the unary call may have failed only because the result of SQL needs several pages."""
        is_large = (
            failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "one response" in failure.details()
        )
        return "sql" in self._fields and is_large

    def rest(self, response: Any) -> Any:
        """The stream of what follows `response`, or of everything if that is None. None if nothing does."""
        fields = self._fields
        if response is not None:
            limit = fields.get("limit")
            if not response.next_cursor or limit == response.row_count:
                return None
            fields = fields | {"cursor": response.next_cursor}
            if limit:
                fields["limit"] = limit - response.row_count
        return self._remote._start("Stream", {self._request.kind: fields}, self._since)
