"""Help, the man page and shell completions."""

import re
import subprocess

import pytest

from support.program import RAP, tool


@pytest.fixture(scope="module")
def helps(module_rap):
    """Each command's --help."""
    names = re.findall(r"^  ([a-z]+)  ", module_rap("--help").stdout.decode(), re.MULTILINE)
    assert {"index", "get", "cat", "serve", "bench"} <= set(names)
    return {name: module_rap(name, "--help").stdout.decode() for name in names}


def flags_of(help_text):
    return set(re.findall(r"^  (--[a-z0-9-]+)", help_text, re.MULTILINE))


def shell(*command):
    done = subprocess.run([tool(command[0]), *command[1:]], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def test_every_command_has_usage_and_examples(helps):
    for name, text in helps.items():
        assert f"Usage: rap {name}" in text
        assert f"rap {name}" in text.split("\nExamples:\n")[1]


def test_every_server_flag_has_a_variable(helps):
    for flag in flags_of(helps["serve"]):
        assert f"[$RAP_{flag[2:].upper().replace('-', '_')}]" in helps["serve"]
    assert "127.0.0.1:7070" in helps["serve"]


def test_wrong_usage_exits_with_2_and_suggests(rap):
    assert 'mean "serve"' in rap.fails("sevre", status=2)
    assert 'mean "--listen"' in rap.fails("serve", "--lisen", "x", status=2)
    assert "rap get --help" in rap.fails("get", status=2)
    assert "RAP_CACHE" in rap.fails("serve", "--listen", "127.0.0.1:0", env={"RAP_CACHE": "lots"}, status=2)
    assert "Usage:" in rap.fails(status=2)
    assert "\x1b" not in rap.fails("\x1b[2J", status=2)


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([RAP, "--help"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, b"cannot write" in done.stderr) == (1, True)


def test_man_page_renders_with_every_flag(rap, helps):
    page = rap.folder / "rap.1"
    page.write_bytes(rap("help", "--format", "man").stdout)
    words = set(shell("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", page).split())
    for name, text in helps.items():
        assert flags_of(text) | {name} <= words


COMPLETERS = {
    "bash": lambda script, line: shell(
        "bash",
        "-c",
        'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
        '_rap rap "${@: -1}" "${@: -2:1}"; printf "%s\\n" "${COMPREPLY[@]}"',
        "bash",
        script,
        *line.split(" "),
    ),
    "fish": lambda script, line: shell(
        "fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", script, line
    ),
}


@pytest.mark.tooling
@pytest.mark.parametrize("name", COMPLETERS)
def test_completions_offer_commands_flags_and_choices(rap, helps, name, monkeypatch):
    monkeypatch.setenv("HOME", str(rap.folder))
    script = rap.folder / "completions"
    script.write_bytes(rap("completions", name).stdout)

    def complete(line):
        return {offer.split("\t")[0] for offer in COMPLETERS[name](script, line).splitlines()}

    assert complete("rap ") == set(helps)
    assert complete("rap get --format ") == {"table", "jsonl", "arrow"}
    assert complete("rap serve --") - {"--help"} == flags_of(helps["serve"])
    assert complete("rap get index --") - {"--help"} == flags_of(helps["get"])


@pytest.mark.tooling
def test_zsh_completes_a_typed_line(rap):
    (rap.folder / "_rap").write_bytes(rap("completions", "zsh").stdout)
    session = """
        zmodload zsh/zpty
        zpty typist zsh -f -i
        zpty -w typist "fpath=($1 \\$fpath); autoload compinit; compinit -u -D; rap() { print got: \\$@ }"
        zpty -w typist $'rap ser\\t--metrics-l\\tx --log-format js\\t'
        zpty -r typist shown '*got: s*'$'\\n'
        print -r -- $shown
    """
    assert "got: serve --metrics-listen=x --log-format json" in shell(
        "zsh", "-fc", session, "zsh", rap.folder
    )
