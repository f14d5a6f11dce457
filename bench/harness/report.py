"""Results, each against its target."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    suite: str
    work: str
    value: float
    unit: str
    target: str
    met: bool
    detail: str


@dataclass(frozen=True)
class Chart:
    title: str
    seconds: Mapping[str, float]  # By contender.


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


class Report:
    """Prints each result as it comes. Times are in seconds."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self.chart: Chart | None = None
        self._suite = ""

    def start(self, suite: str) -> None:
        self._suite = suite
        print(f"\n{suite}", flush=True)

    def faster(
        self, work: str, rap: float, peer_name: str, peer: float, at_least: float | None = None
    ) -> None:
        """rap must be `at_least` times as fast as the peer."""
        detail = f"rap {duration(rap)}, {peer_name} {duration(peer)}"
        self.figure(f"{work}, against {peer_name}", peer / rap, "x faster", at_least=at_least, detail=detail)

    def within(
        self, work: str, rap: float, floor_name: str, floor: float, at_most: float | None = None
    ) -> None:
        """rap may take `at_most` times as long as something that does less."""
        detail = f"rap {duration(rap)}, {floor_name} {duration(floor)}"
        self.figure(f"{work}, against {floor_name}", rap / floor, "x as long", at_most=at_most, detail=detail)

    def figure(
        self,
        work: str,
        value: float,
        unit: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        detail: str = "",
    ) -> None:
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        bounds = ((">=", at_least), ("<=", at_most))
        target = ", ".join(f"{sign} {bound:,g}" for sign, bound in bounds if bound is not None)
        self.results.append(Result(self._suite, work, value, unit, target, met, detail))
        verdict = f"{'met' if met else 'MISSED'} {target}" if target else ""
        shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        print(f"  {work:<66} {shown:>9} {unit:<10} {verdict:<16} {detail}".rstrip(), flush=True)

    def missed(self) -> bool:
        return not all(result.met for result in self.results)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps([asdict(result) for result in self.results], indent=1) + "\n")
