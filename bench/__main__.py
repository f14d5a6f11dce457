"""Run rap and its peers on the same work, check that their rows agree, and print ratios."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench import suites
from bench.harness import chart
from bench.harness.bench import Bench
from bench.harness.report import Report
from support.program import TOOLS


def main() -> int:
    names = sorted(module.name for module in pkgutil.iter_modules(suites.__path__))
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--lakes", type=Path, default=TOOLS / "lakes", help="keeps generated data")
    parser.add_argument("--rounds", type=int, default=3, help="times that each measurement is repeated")
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--chart", type=Path, help="also draw large_lake's times here, as SVG")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(names):
        parser.error(f"no suite named {', '.join(sorted(unknown))}")

    report = Report()
    lakes = args.lakes.resolve()
    lakes.mkdir(parents=True, exist_ok=True)
    for name in args.suites or names:
        suite = importlib.import_module(f"bench.suites.{name}")
        if not args.suites and not getattr(suite, "DEFAULT", True):
            continue
        report.start(name)
        with tempfile.TemporaryDirectory(dir=lakes) as scratch, ExitStack() as cleanup:
            suite.run(Bench(lakes, Path(scratch), args.rounds, report, cleanup))
    if args.json:
        report.save(args.json)
    if args.chart and report.chart:
        chart.draw(report.chart, args.chart)
    return 1 if report.missed() else 0


if __name__ == "__main__":
    sys.exit(main())
