"""Replays the fuzz targets' seeds, and every input that once made one fail."""

import os
import subprocess
import sys

import pytest

from support.program import PATIENCE_S, RAP, ROOT

FUZZ = ROOT / "tests" / "fuzz"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests" / "e2e")}
    subprocess.run([sys.executable, FUZZ / "make_seeds.py", folder], env=env, check=True)
    return folder


def replay(work, inputs):
    """The outcome for each file in a folder that is named after its target."""
    paths = sorted(inputs.iterdir())
    env = os.environ | {"RAP_FUZZ_TARGET": inputs.name, "RAP_FUZZ_FIXTURE": str(work / "fixture")}
    env["LSAN_OPTIONS"] = f"suppressions={FUZZ / 'leaks.supp'}"
    done = subprocess.run(
        [RAP.with_name("rap_fuzz"), *paths], env=env, capture_output=True, timeout=PATIENCE_S, check=False
    )
    outcomes = [line.split("\t")[1] for line in done.stdout.decode().splitlines()]
    assert done.returncode == 0, f"{paths[len(outcomes) :][:1]}: {done.stderr.decode()}"
    assert len(outcomes) == len(paths)
    return outcomes


def test_every_target_accepts_its_seeds(work):
    """A seed that is refused early would leave the parser behind it unfuzzed."""
    folders = sorted((work / "seeds").iterdir())
    assert len(folders) == (FUZZ / "fuzz.c").read_text().count('", rap_fuzz_')
    for seeds in folders:
        assert set(replay(work, seeds)) == {"ok"}, seeds.name


@pytest.mark.parametrize("findings", sorted((FUZZ / "findings").glob("*")), ids=lambda path: path.name)
def test_past_findings_end_in_an_answer_or_an_error(work, findings):
    assert replay(work, findings)
