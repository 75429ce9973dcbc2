"""The program's first and last moments."""

import os
import signal
import subprocess

import pytest

from support.cli import LOOPPROF, run

pytestmark = pytest.mark.untimed

INTERRUPTER = """
import os, sys
def hook(event, arguments):
    if event == "import" and arguments[0] == {!r}:
        os.kill(os.getpid(), 2)
sys.addaudithook(hook)
"""


@pytest.mark.parametrize("module", ["typer", "msgspec", "psutil"])
def test_ctrl_c_during_an_import_is_quiet(tmp_path, module):
    (tmp_path / "sitecustomize.py").write_text(INTERRUPTER.format(module))
    result = run("record", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, result.stderr) == (-signal.SIGINT, "")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", "2>&0"])
def test_an_error_keeps_its_status_when_it_cannot_be_shown(redirection):
    reader, hung_up = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'exec "$0" record -p nginx {redirection}', LOOPPROF]
    result = subprocess.run(command, stdin=hung_up, stdout=subprocess.PIPE)
    os.close(hung_up)
    assert (result.returncode, result.stdout) == (2, b"")
