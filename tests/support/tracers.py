"""Puts the tracers of the Debian forky root on PATH."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from support.cli import REPOSITORY

SCRIPT_TRACERS = ["bcc", "bpftrace", "bpftrace-newest", "dtrace"]
with_newest_bpftrace = pytest.mark.parametrize("tracer", ["libbpf", *SCRIPT_TRACERS], indirect=True)
with_script_tracers = pytest.mark.parametrize("tracer", SCRIPT_TRACERS, indirect=True)


@functools.cache
def forky_commands():
    folder = os.environ.get("FORKY_COMMANDS")
    return Path(
        folder or subprocess.check_output([REPOSITORY / "scripts/forky-root"], text=True).strip()
    )


def select_tracer(variant, monkeypatch):
    """Returns the name for --tracer. `bpftrace-newest` is forky's, and `bpftrace` this host's."""
    if variant in ("dtrace", "bpftrace-newest"):
        monkeypatch.setenv("PATH", str(forky_commands()), prepend=os.pathsep)
    return variant.removesuffix("-newest")
