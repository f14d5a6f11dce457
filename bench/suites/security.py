"""What TLS, tokens and metrics add to a prepared lookup, and what a bare call costs."""

import secrets
import statistics
from typing import Any

from bench.harness.bench import Bench
from bench.harness.prepared import prepare
from support.certificates import Authority

TURNS, CALLS = 7, 1500


def run(bench: Bench) -> None:
    lake = bench.lake()
    prepare(bench, lake)
    authority, token = Authority(bench.scratch), secrets.token_hex(32)
    (bench.scratch / "token").write_text(token)
    others = "".join(f"other-{n} {secrets.token_hex(32)} read=*\n" for n in range(100))
    (bench.scratch / "tokens").write_text(f"{others}bench {token} read=fast\n")

    tls_flags = authority.issue("server").flags
    closed_flags = [*tls_flags, "--tokens", "tokens", "--metrics-listen", "127.0.0.1:0"]
    contenders: dict[str, tuple[Any, list[object]]] = {
        "open": (bench.rap.serve(), []),
        "tls": (bench.rap.serve(*tls_flags), ["--tls-ca", authority.cert]),
        "closed": (bench.rap.serve(*closed_flags), ["--tls-ca", authority.cert, "--token-file", "token"]),
    }

    def medians(keys: list[str], at_most: float | None, work: str) -> None:
        times: dict[str, list[float]] = {name: [] for name in contenders}
        rows = set()
        for _ in range(TURNS * bench.rounds):
            for name, (server, flags) in contenders.items():
                figures = bench.load(server, "fast", keys, "--requests", CALLS, *flags)
                times[name].append(figures["p50_ms"] / 1000)
                rows.add(figures["rows"])
        assert len(rows) == 1, rows
        plain, tls, closed = (statistics.median(times[name]) for name in ("open", "tls", "closed"))
        bench.report.within(f"{work}, with TLS, tokens and metrics", closed, "none", plain, at_most)
        bench.report.within(f"{work}, with TLS alone", tls, "none", plain, None)

    users = lake.users(500)
    medians(users, 1.15, "Prepared lookup")
    medians([f"absent-{user}" for user in users], None, "Absent key")
