"""Reads the exports as other tools do."""

import subprocess


def pprof(path, *flags):
    result = subprocess.run(["go", "tool", "pprof", *flags, path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def folded_stacks(content):
    lines = (line.rsplit(" ", 1) for line in content.decode().splitlines())
    return {tuple(stack.split(";")): int(count) for stack, count in lines}
