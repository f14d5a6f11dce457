from typing import Any, NewType

from rap._monitor import Monitor
from rap_client.requests import PlainKey, PlainScalar
from rap_client.rows import Page

LakeHandle = NewType("LakeHandle", object)
LookupHandle = NewType("LookupHandle", object)

RELEASE: str

def open(catalog: bytes, options: tuple[str, ...], /) -> LakeHandle: ...
def datasets(lake: LakeHandle, /) -> list[str]: ...
def catch_up(lake: LakeHandle, dataset: str, /) -> None: ...
def index(
    lake: LakeHandle, dataset: str, source: str | None, options: tuple[str, ...], monitor: Monitor, /
) -> tuple[int, bool, int, int, int, int, int]: ...
def write(
    lake: LakeHandle, stream: object, dest: str, options: tuple[str, ...], monitor: Monitor, /
) -> list[str]: ...
def prepare_table(
    lake: LakeHandle,
    snapshot: str,
    partitions: tuple[tuple[tuple[str, ...], str], ...],
    options: tuple[str, ...],
    monitor: Monitor,
    /,
) -> str: ...
def discard_files(lake: LakeHandle, files: tuple[str, ...], /) -> None: ...
def start(
    lake: LakeHandle,
    kind: int,
    dataset: str,
    options: dict[str, Any],
    values: dict[str, list[PlainKey]],
    conditions: list[tuple[str, str, list[PlainScalar]]],
    timeout: str | None,
    /,
) -> LookupHandle: ...
def next_page(lookup: LookupHandle, as_arrow: bool, /) -> tuple[Page, bool]: ...
def set_hidden(
    lake: LakeHandle, dataset: str, keys: list[PlainKey], hides: bool, monitor: Monitor, /
) -> int: ...
