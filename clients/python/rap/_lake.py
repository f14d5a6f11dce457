"""A catalog, open in this process."""

import atexit
import contextlib
import os
import weakref
from collections.abc import Generator, Mapping
from typing import Any

from rap import _native, _options
from rap._monitor import Monitor
from rap._options import Path, Size
from rap_client.errors import RapError
from rap_client.lookups import Connection
from rap_client.requests import PlainKey, Request
from rap_client.rows import Page

# rap_statement_kind
_KINDS = {"get": 0, "batch_get": 0, "range": 1, "aggregate": 2}

# A set of references can be copied in one step while other threads open lakes. A WeakSet cannot.
_lakes: set["weakref.ref[Lake]"] = set()


class Lake(Connection):
    """What `rap.open` gives. Threads may share it, and it survives `fork` and pickling."""

    def __init__(self, catalog: str, options: tuple[str, ...], timeout: str | None) -> None:
        self.catalog, self._options, self._timeout = catalog, options, timeout
        self._open: _native.LakeHandle | None = _native.open(os.fsencode(catalog), options)
        _lakes.add(weakref.ref(self, _lakes.discard))

    @property
    def _handle(self) -> "_native.LakeHandle":
        handle = self._open
        if handle is None:
            raise ValueError("the lake is closed")
        return handle

    def close(self) -> None:
        """Lookups that have begun still finish."""
        self._open = None

    def datasets(self) -> list[str]:
        return _native.datasets(self._handle)

    def _set_hidden(self, dataset: str, keys: list[PlainKey], hides: bool) -> int:
        with Monitor(False, depth=1) as monitor:
            changed = _native.set_hidden(self._handle, dataset, keys, hides, monitor)
            announce(self, dataset)
        return changed

    def _pages(self, request: Request, as_arrow: bool) -> Generator[Page, None, None]:
        lookup = _native.start(
            self._handle,
            _KINDS[request.kind],
            request.dataset,
            request.options,
            request.values,
            request.conditions,
            self._timeout,
        )
        is_last = False
        while not is_last:
            page, is_last = _native.next_page(lookup, as_arrow)
            yield page

    def __reduce__(self) -> tuple[Any, ...]:
        return Lake, (self.catalog, self._options, self._timeout)

    def __repr__(self) -> str:
        return f"<{'closed ' if self._open is None else ''}rap.Lake {self.catalog!r}>"


def open(
    catalog: Path | None = None,
    *,
    cache: Size | None = None,
    index_cache: Size | None = None,
    memory: Size | None = None,
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
) -> Lake:
    """Opens a catalog, by default $RAP_CATALOG or else ".rap", and follows its new versions.

    The sizes are those of `rap serve`. `timeout` is the seconds that one lookup may take. `env` stands
    in for environment variables, such as a store's credentials.
    """
    url = (os.environ.get("RAP_CATALOG") or ".rap") if catalog is None else os.fspath(catalog)
    if url and "://" not in url:
        url = os.path.abspath(os.path.expanduser(url))
    if timeout is not None and timeout <= 0:
        raise ValueError("`timeout` must be above 0, or None for no limit")
    options = _options.texts({"cache": cache, "index_cache": index_cache, "memory": memory})
    return Lake(
        url, options + _options.variables(env or {}), None if timeout is None else _options.duration(timeout)
    )


def _open_lakes() -> list[Lake]:
    return [lake for reference in _lakes.copy() if (lake := reference()) and lake._open is not None]


def _place(catalog: str) -> str:
    return catalog.rstrip("/") if "://" in catalog else os.path.realpath(catalog)


def announce(writer: Lake, dataset: str) -> None:
    """Makes the other lakes on the writer's catalog see at once what it did to a dataset."""
    for lake in _open_lakes():
        if lake is not writer and _place(lake.catalog) == _place(writer.catalog):
            # A lake that was just closed, or cannot read the catalog, says so at its next lookup.
            with contextlib.suppress(RapError, ValueError):
                _native.catch_up(lake._handle, dataset)


@atexit.register
def _close_all() -> None:
    """A lake's threads must end before the libraries that they use do."""
    for lake in _open_lakes():
        lake.close()
