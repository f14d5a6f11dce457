"""Lets DuckDB read the slow store without its httpfs extension, which it would have to download."""

import http.client
import queue
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem


class RangeFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Reads ranges://PATH, a file under `folder`, as ranged GETs of the bucket `lake`.

    Connections are kept alive, and sizes and times cost no request.
    """

    protocol = "ranges"
    cachable = False

    def __init__(self, port: int, folder: Path) -> None:
        super().__init__()
        self._port, self._folder = port, folder
        self._idle: queue.SimpleQueue[http.client.HTTPConnection] = queue.SimpleQueue()

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        return {"name": path, "size": Path(path).stat().st_size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(Path(self._strip_protocol(path)).stat().st_mtime, UTC)

    def _open(self, path: str, **_: Any) -> Any:
        return AbstractBufferedFile(self, path, cache_type="none")

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        try:
            connection = self._idle.get_nowait()
        except queue.Empty:
            connection = http.client.HTTPConnection("127.0.0.1", self._port)
        target = f"/lake/{Path(path).relative_to(self._folder)}"
        connection.request("GET", target, headers={"Range": f"bytes={start}-{end - 1}"})
        content = connection.getresponse().read()
        self._idle.put(connection)
        return content
