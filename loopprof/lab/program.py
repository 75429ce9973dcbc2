"""Runs a bundled program so that it cannot outlive this process."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from loopprof.collectors.errors import LoopprofError, UsageError


def flags_of(options: msgspec.Struct) -> list[str]:
    """A flag for each field that is set: `accept_limit` is `--accept-limit`, without any `_s`."""
    flags = []
    for field, value in msgspec.structs.asdict(options).items():
        flag = "--" + field.removesuffix("_s").replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags.append(f"{flag}={value}")
    return flags


class Program:
    """A child that says one line on standard error when it is ready, and answers in JSON lines."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout and process.stderr
        self._process = process
        self._output = process.stdout
        self._messages = process.stderr
        self.pid = process.pid

    def wait_until_ready(self, prefix: str) -> str:
        """The rest of the message that starts with `prefix`."""
        earlier = ""
        for line in self._messages:
            if line.startswith(prefix):
                return line.removeprefix(prefix).strip()
            earlier += line
        raise self._failure(earlier)

    def send_signal(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def read_line(self) -> str:
        line = self._output.readline()
        if not line.endswith("\n"):
            raise self._failure(self._messages.read())
        return line

    def _failure(self, messages: str) -> LoopprofError:
        status = self._process.wait()
        message = messages.strip().removeprefix("loopprof: ")
        if not message:
            message = f"process {self.pid} ended unexpectedly, with status {status}."
        return UsageError(message) if status == 2 else LoopprofError(message)


@contextmanager
def running_program(command: list[str]) -> Iterator[Program]:
    # The kernel closes our end of its standard input however we die, and that ends the child.
    # In a session of its own, it leaves Ctrl-C to us.
    with subprocess.Popen(
        [*command, "--exit-with-stdin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            yield Program(process)
        finally:
            process.kill()
            process.wait()
