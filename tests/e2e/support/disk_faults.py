"""Runs rap with disk_faults.c preloaded."""

import contextlib
import os
import signal
import subprocess

from support import preload
from support.program import PATIENCE_S, RAP


def environment(fault, change):
    return preload.environment("disk_faults") | {"DISK_FAULT": f"{fault}:{change}"}


def start(rap, fault, change, *args):
    env = rap.env | environment(fault, change)
    return subprocess.Popen(
        [RAP, *map(str, args)], cwd=rap.folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def finish(process):
    """The exit status and stderr."""
    try:
        errors = process.communicate(timeout=PATIENCE_S)[1].decode()
    finally:
        process.kill()
    return process.returncode, errors


@contextlib.contextmanager
def held_up(rap, *args, change=1, status=0):
    """Runs a command, and the block while it is stopped at its first write. Yields a list that then
    gets its stderr."""
    process, result = start(rap, "stop", change, *args), []
    try:
        stopped = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert stopped.si_code == os.CLD_STOPPED, process.stderr.read()
        yield result
    finally:
        process.send_signal(signal.SIGCONT)
        code, errors = finish(process)
    assert code == status, errors
    result.append(errors)
