"""Runs rap under a cap on memory and on CPU time. A process that passes either dies, and fails its test."""

import os
import resource
import shlex

from support.program import RAP, Rap

IS_SANITIZED = b"__asan_init" in RAP.read_bytes()
COMMAND_MEMORY, SERVER_MEMORY = 1 << 30, 2 << 30
COMMAND_SECONDS, SERVER_SECONDS = 10, 30
SANITIZER_SLOWDOWN = 10


class CappedRap(Rap):
    """The sanitizer reserves terabytes, so its build is held to a resident size, which it checks itself."""

    def __init__(self, folder):
        super().__init__(folder)
        self.slowdown = SANITIZER_SLOWDOWN if IS_SANITIZED else 1
        if IS_SANITIZED:
            self.env["ASAN_OPTIONS"] = f"abort_on_error=1:hard_rss_limit_mb={SERVER_MEMORY >> 20}"

        # Threads' stacks count as memory, so the cores are capped too. A script sets the caps
        # because a process that uses gRPC cannot safely run Python between fork and exec.
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        memory = "" if IS_SANITIZED else f"--data={COMMAND_MEMORY}"
        caps = f"taskset -c {cores} prlimit --core=0 --cpu={COMMAND_SECONDS * self.slowdown} {memory}"
        self.launcher = self.folder / "capped-rap"
        self.launcher.write_text(f'#!/bin/sh\nexec {caps} {shlex.quote(str(RAP))} "$@"\n')
        self.launcher.chmod(0o755)

    def run(self, *args, **options):
        done = super().run(*args, executable=self.launcher, **options)
        assert b"error: out of memory" not in done.stderr, f"rap {args} passed the cap on memory"
        return done

    def start(self, *args, **options):
        server = super().start(*args, **options)
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (SERVER_SECONDS * self.slowdown,) * 2)
        if not IS_SANITIZED:
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (SERVER_MEMORY,) * 2)
        return server
