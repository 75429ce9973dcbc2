"""Runs `loopprof metrics`, and reads what it serves."""

import re
import secrets
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from support.cli import LOOPPROF, REPOSITORY, wait_for
from support.servers import RealServer, free_port
from support.targets import SOURCES

open_url = build_opener(ProxyHandler({})).open


class Scrape:
    def __init__(self, text):
        self.text = text
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def matching(self, name, **labels):
        name = name if name.startswith("process_") else f"loopprof_{name}"
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def __call__(self, name, **labels):
        """The sum of the series that match, or None if there are none."""
        values = [sample.value for sample in self.matching(name, **labels)]
        return sum(values) if values else None

    def labels(self, name, label):
        return {sample.labels[label] for sample in self.matching(name)}

    def counters(self):
        return {
            (sample.name, *sorted(sample.labels.items())): sample.value
            for family in self.families
            if family.type != "gauge"
            for sample in family.samples
        }

    def assert_follows(self, earlier):
        """No counter has gone down or away."""
        now = self.counters()
        assert not {key for key, value in earlier.counters().items() if now.get(key, -1) < value}

    def assert_promtool_accepts(self):
        command = ["promtool", "check", "metrics"]
        result = subprocess.run(command, input=self.text, capture_output=True, text=True)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")


class Exporter:
    def __init__(self, process):
        self.process = process
        self.address = self.await_line("listening on ").split()[-1]
        self._latest = Scrape("")

    def await_line(self, start):
        said = []
        for line in self.process.stderr:
            if line.startswith(start):
                return line
            said.append(line)
        raise AssertionError(f"it ended without saying {start!r}: {said}")

    def scrape(self):
        """Every scrape of every test checks that the counters only rise."""
        with open_url(f"http://{self.address}/metrics", timeout=20) as reply:
            earlier, self._latest = self._latest, Scrape(reply.read().decode())
        self._latest.assert_follows(earlier)
        return self._latest

    def await_scrape(self, condition):
        return wait_for(lambda: condition(scrape := self.scrape()) and scrape)

    def stop(self):
        """Returns the rest of what it said."""
        self.process.terminate()
        output, messages = self.process.communicate(timeout=30)
        assert (self.process.returncode, output) == (0, ""), messages
        return messages


@contextmanager
def exporting(*arguments, prefix=()):
    """Yields it once it listens, on a free port."""
    command = [*prefix, LOOPPROF, "metrics", "--listen", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Exporter(process)
        finally:
            process.kill()


class Service:
    """One name and one port, which belong to no other process, for a server that comes and goes."""

    def __init__(self, start_command):
        self._start_command = start_command
        self.name, self.port = f"lp{secrets.token_hex(6)}", free_port()

    def start(self, *thread_names, prefix=()):
        names = [name.hex() for name in (self.name.encode(), *thread_names)]
        command = [*prefix, sys.executable, SOURCES / "named_server.py", self.port, *names]
        self.target = self._start_command(*command)
        self.pid = self.target.pid
        self.ask = RealServer(self.name, self.pid, self.port).ask

    def kill(self):
        self.target.process.kill()
        self.target.process.wait()

    def serve(self, requests, exporter, total):
        for _ in range(requests):
            self.ask()
        return exporter.await_scrape(lambda m: m("syscalls_total", syscall="sendto") == total)


def as_the_systemd_unit():
    """A command prefix that gives an ordinary user the unit's capabilities, and no others."""
    unit = (REPOSITORY / "deploy/loopprof-metrics@.service").read_text()
    names = re.search(r"^AmbientCapabilities=(.+)", unit, re.M)[1].lower().replace("cap_", "+")
    sets = ("--inh-caps", "--ambient-caps", "--bounding-set")
    user = ["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]
    return ["setpriv", *user, *(f"{flag}=-all,{names.replace(' ', ',')}" for flag in sets)]
