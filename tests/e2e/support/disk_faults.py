"""Runs rap with disk_faults.c preloaded."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from support.program import PATIENCE_S, RAP


@functools.cache
def _library():
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", f"{folder.name}/faults.so", source], check=True)
    return folder


def environment(fault, change):
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    library = f"{_library().name}/faults.so"
    return {"LD_PRELOAD": library, "DISK_FAULT": f"{fault}:{change}", "ASAN_OPTIONS": sanitizer}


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
