"""Times contenders in turn, so that a noisy moment falls on all of them."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from support import oracle, typed_rows

Item = TypeVar("Item")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def canonical(answer: Any) -> list[str]:
    """Rows in a form that compares: from an Arrow table, pages of typed rows, or JSON objects."""
    if isinstance(answer, pa.Table):
        rows = oracle.json_rows(answer)
    elif answer and not isinstance(answer[0], dict):
        rows = [row for page in answer for row in typed_rows.json_rows(page)]
    else:
        rows = answer
    return sorted(repr(sorted(row.items())) for row in rows)


def race(
    contenders: Mapping[str, Callable[[Item], Any]], items: Sequence[Item], rounds: int, *, check: bool = True
) -> dict[str, float]:
    """Each contender's median seconds for an item.

    A first pass, which is not timed, warms them up and checks that their rows agree.
    """
    for item in items:
        answers = {name: run(item) for name, run in contenders.items()}
        if check:
            agree(item, answers)
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            samples[name] += time_each(run, items)[0]
    return {name: statistics.median(times) for name, times in samples.items()}


def time_each(run: Callable[[Item], Any], items: Sequence[Item]) -> tuple[list[float], list[Any]]:
    """The seconds and the answer for each item."""
    times, answers = [], []
    gc.collect()
    for item in items:
        start = time.perf_counter()
        answer = run(item)
        times.append(time.perf_counter() - start)
        answers.append(answer)
    return times, answers


def agree(item: object, answers: Mapping[str, Any]) -> None:
    (first_name, first), *others = ((name, canonical(answer)) for name, answer in answers.items())
    for name, rows in others:
        if rows != first:
            different = sorted(set(rows) ^ set(first))[:2]
            raise AssertionError(
                f"{item}: {first_name} has {len(first)} rows, {name} {len(rows)}: {different}"
            )
