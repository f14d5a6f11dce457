"""The Go and Java examples, built from the .proto files and run against a server."""

import datetime as dt
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import plays
from support.program import ROOT, tool

pytestmark = [pytest.mark.tooling, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def rows(module_rap):
    return plays.of_user(plays.index(module_rap), "heavy")


@pytest.fixture(scope="module")
def address(module_rap, rows):
    return module_rap.serve().address


def run(example, folder, *commands, env):
    """The output of the last command, in a copy of the example."""
    work = folder / "examples" / example
    shutil.copytree(ROOT / "examples" / example, work)
    shutil.copytree(ROOT / "proto", folder / "proto")
    shutil.copy(ROOT / "buf.yaml", folder)
    for command in commands:
        done = subprocess.run(command, cwd=work, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def assert_newest_first(output, rows):
    printed = [line.split() for line in output.splitlines()]
    want = list(zip(rows["ts"].to_pylist(), rows["track_uri"].to_pylist(), strict=True))
    assert [(dt.datetime.fromisoformat(ts), track) for ts, track in printed] == want[::-1]


def test_go(tmp_path, address, rows):
    go, path = tool("go"), f"{Path(tool('buf')).parent}{os.pathsep}{os.environ['PATH']}"
    quickly = ["-gcflags=all=-N -l -dwarf=false", "-tags=grpcnotrace"]  # A first build is then shorter.
    output = run(
        "go",
        tmp_path,
        [go, "generate"],
        [go, "run", *quickly, ".", address, "heavy"],
        env={"PATH": path, "GOGC": "400"},
    )
    assert_newest_first(output, rows)


def test_java(tmp_path, address, rows):
    command = [tool("mvn"), "-B", "-q", "compile", "exec:java", f"-Dexec.args={address} heavy"]
    quickly = f"{os.environ.get('MAVEN_OPTS', '')} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    output = run("java", tmp_path, command, env={"MAVEN_OPTS": quickly})
    assert_newest_first(output.replace("\x1b[0m", ""), rows)  # Debian's Maven resets colours even in a pipe.
