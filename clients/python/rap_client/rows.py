"""The result of a lookup, in either form."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import grpc

from rap_client import values

if TYPE_CHECKING:
    import pyarrow

Pages = Callable[[str], Generator[Any, None, None]]
"""Gives a lookup's responses in the format that is named."""


class RapError(Exception):
    """A call that failed. `code` is its gRPC status code."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return f"{self.code.name}: {self.args[1]}"


class Rows:
    """A lookup that runs, to its last page, each time that it is iterated or converted.

    Its attributes describe the latest run.
    """

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self.version: int | None = None
        """The version of the dataset that all the rows came from."""
        self.total_rows: int | None = None
        """The rows that there are with no limit, if the index knows."""
        self.next_cursor: str | None = None
        """If `limit` cut the rows short, the `cursor` that goes on after them."""

    def _run(self, form: str) -> Generator[Any, None, None]:
        self.version = self.total_rows = self.next_cursor = None
        with closing(self._pages(form)) as pages:
            for page in pages:
                self.version = page.version
                if "total_rows" in page.DESCRIPTOR.fields_by_name and page.HasField("total_rows"):
                    self.total_rows = page.total_rows
                yield page
        self.next_cursor = page.next_cursor or None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Holds one page at a time."""
        with closing(self._run("FORMAT_ROWS")) as pages:
            for page in pages:
                fields = list(page.schema.fields)
                yield from (values.row(fields, row) for row in page.rows)

    def to_dicts(self) -> list[dict[str, Any]]:
        return list(self)

    def to_arrow(self) -> "pyarrow.Table":
        """Needs pyarrow. With no rows, the table still has the schema."""
        import pyarrow as pa

        tables = [pa.ipc.open_stream(page.arrow).read_all() for page in self._run("FORMAT_ARROW")]
        if any(table.schema != tables[0].schema for table in tables):
            # A page with a time beyond Arrow's nanoseconds has microseconds in that column.
            choices = zip(*(table.schema for table in tables), strict=True)
            schema = pa.schema(max(fields, key=lambda f: str(f.type).count("[us")) for fields in choices)
            tables = [table.cast(schema) for table in tables]
        return pa.concat_tables(tables)
