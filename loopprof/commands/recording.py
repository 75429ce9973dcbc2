"""Runs a recording in a terminal: progress on standard error, and a clean end on a signal."""

import signal
import sys
from pathlib import Path

from loopprof.collectors.recorder import Recorder
from loopprof.collectors.records import Header, Record
from loopprof.reports.words import duration, plural, printable

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CLEAR_LINE = "\r\x1b[K"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class _Progress:
    def __init__(self, recorder: Recorder, duration_s: float | None) -> None:
        self._recorder = recorder
        self._duration_s = duration_s
        self._live = False

    def on_record(self, record: Record) -> None:
        if isinstance(record, Header):
            for warning in self._recorder.profile.warnings:
                say(f"loopprof: warning: {warning}")
            names = ", ".join(f"{each.name} (pid {each.pid})" for each in record.target.processes)
            until = f"for {self._duration_s:g} s" if self._duration_s else "until Ctrl-C or exit"
            say(f"attached to {names} with {record.tracer}, recording {until}")
            # A command shares our terminal, and a redrawn line would garble its output.
            self._live = sys.stderr.isatty() and not record.target.launched
        elif self._live:
            self._draw(self._status())

    def _status(self) -> str:
        source = self._recorder.profile.sources[0]
        threads = source.threads.values()
        calls = sum(call.calls for thread in threads for call in thread.calls.values())
        cpu_ns = sum(thread.cpu_ns for thread in threads)
        limit = f" of {self._duration_s:g}" if self._duration_s else ""
        return (
            f"{source.duration_ns / 1e9:.0f}{limit} s: {plural(calls, 'call')}, "
            f"{duration(cpu_ns)} of CPU"
        )

    def clear(self) -> None:
        if self._live:
            self._draw("")

    def _draw(self, text: str) -> None:
        try:
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
        except OSError:
            self._live = False  # the terminal has hung up, and the file still needs its footer


def run_with_progress(recorder: Recorder, path: Path, duration_s: float | None) -> None:
    progress = _Progress(recorder, duration_s)
    # An ignored signal stays ignored, as nohup intends. A shell ignores SIGINT for any
    # background job, though, and `kill -INT` should still end one.
    handled = [
        number
        for number in _STOP_SIGNALS
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, lambda *_: recorder.stop()) for number in handled}
    try:
        recorder.run(path, progress.on_record)
    finally:
        progress.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


def print_report(recorder: Recorder) -> None:
    # Imported late, to attach sooner.
    from loopprof.api import render
    from loopprof.reports.build import build_report

    sys.stdout.write(render(build_report(recorder.profile)))
