"""The progress and the warnings of long work."""

import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

from rap_client.errors import RapWarning

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 0.2


class Progress(NamedTuple):
    stage: str
    done: int
    total: int
    """0 while it is unknown."""
    unit: str

    def __str__(self) -> str:
        return f"{self.stage}: {self.done:,}{f' of {self.total:,}' if self.total else ''} {self.unit}"


ShowProgress = bool | Callable[[Progress], object] | None
"""None shows a line on a terminal or in a notebook, once the work has taken a second."""


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Monitor:
    """Watches one call of the extension. Use it in a `with` block, `depth` calls below what users call."""

    def __init__(self, show: ShowProgress, depth: int = 0) -> None:
        self._depth = depth
        self._show = _is_watched() if show is None else show
        self._next_line = time.monotonic() + (_QUIET_SECONDS if show is None else 0)
        self._width = 0
        self._warnings: list[str] = []

    def progress(self, stage: str, done: int, total: int, unit: str) -> None:
        progress = Progress(stage, done, total, unit)
        if callable(self._show):
            self._show(progress)
        elif self._show and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            line = str(progress).ljust(self._width)
            self._width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def warn(self, message: bytes) -> None:
        self._warnings.append(message.decode(errors="replace"))

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
        for message in self._warnings:
            warnings.warn(message, RapWarning, stacklevel=3 + self._depth)
