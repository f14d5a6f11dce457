"""The container image's file system, which needs no container engine to try."""

import os
import re
import shutil
import subprocess

import pytest

from support import people
from support.program import RAP, ROOT, parse_rows, tool

pytestmark = pytest.mark.tooling


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_image_alone_looks_up_rows_as_its_own_user(rap):
    image = rap.folder / "image"
    subprocess.run([ROOT / "scripts" / "image-root", RAP, image], check=True)
    assert [path.name for path in image.glob("**/bin/*")] == ["rap"]
    people.index(rap, "people")
    for folder in (rap.catalog, rap.folder / "lake"):
        shutil.copytree(folder, image / folder.relative_to("/"))

    user = re.search(r"^USER (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
    command = [tool("chroot"), f"--userspec={user}", image, "/usr/bin/rap", "get", "people", "person-2"]
    done = subprocess.run(command, env={"RAP_CATALOG": rap.catalog}, capture_output=True, check=False)
    assert parse_rows(done.stdout) == people.rows_of(2), done.stderr
