"""The container image's file system, which needs no container engine to try."""

import os
import subprocess

import pytest

from support import people
from support.program import RAP, ROOT, parse_rows, tool

pytestmark = pytest.mark.tooling


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_image_alone_indexes_and_looks_up_as_its_own_user(tmp_path):
    image = tmp_path / "image"
    subprocess.run([ROOT / "scripts" / "image-root", RAP, image], check=True)
    assert [path.name for path in image.glob("**/bin/*")] == ["rap"]
    people.write(image / "lake" / "part-0.parquet")
    (user,) = (
        line[5:] for line in (ROOT / "Dockerfile").read_text().splitlines() if line.startswith("USER ")
    )

    def run(*args):
        command = [tool("chroot"), f"--userspec={user}", image, "/usr/bin/rap", *args]
        return subprocess.run(command, env={"RAP_CATALOG": "/tmp/catalog"}, capture_output=True, check=False)

    assert run("index", "people", "/lake", "--key", "id").returncode == 0
    assert parse_rows(run("get", "people", "person-2").stdout) == people.rows_of(2)
    assert (
        b"Permission denied" in run("index", "people", "/lake", "--key", "id", "--catalog", "/etc/x").stderr
    )
