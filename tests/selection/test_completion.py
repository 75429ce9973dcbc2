"""Tab and --help, as a shell user meets them."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from loopprof.cli import application
from support.cli import LOOPPROF

pytestmark = pytest.mark.untimed

# Does what readline does on Tab, with the function that `complete` has registered.
BASH = """
source <(loopprof --show-completion)
read -r _ _ _ _ function _ < <(complete -p loopprof)
for line; do
    read -ra COMP_WORDS <<<"$line"
    [[ $line != *" " ]] || COMP_WORDS+=("")
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    $function loopprof
    echo "${COMPREPLY[*]}"
done
"""


def test_bash_completes_commands_options_and_values():
    expected = {
        "loopprof rec": "record",
        "loopprof record --cg": "--cgroup",
        "loopprof record -d 5 --tracer b": "bcc bpftrace",
        "loopprof report web.loopprof --format j": "json",
        "loopprof calibrate --tracer ": "libbpf bcc bpftrace dtrace",
        # With nothing from us, bash completes the names of files.
        "loopprof report we": "",
    }
    path = f"{Path(LOOPPROF).parent}:/usr/bin:/bin"
    command = ["bash", "--norc", "-c", BASH, "bash", *expected]
    result = subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)
    assert result.stderr == ""
    assert dict(zip(expected, result.stdout.splitlines(), strict=True)) == expected


@pytest.mark.parametrize("name", typer.main.get_command(application([])).commands)
def test_help_has_examples_a_line_each_with_real_options(name):
    app = application([name])
    shown = CliRunner().invoke(app, [name, "--help"], env={"COLUMNS": "80"}).output
    examples = re.findall(rf"^ +(loopprof {name}\b.*?) *$", shown, re.MULTILINE)
    assert len(examples) >= 2
    command = typer.main.get_command(app).commands[name]
    assert all(f"{example}\n" in f"{command.help}\n" for example in examples), "one was wrapped"
    known = {flag for parameter in command.params for flag in parameter.opts}
    for example in examples:
        words = shlex.split(re.sub(r"\$\(.*?\)", "1", example).partition(" -- ")[0])
        assert {word for word in words if word.startswith("-")} <= known, example
