"""Runs `loopprof metrics`, and reads what it serves."""

import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from support.cli import LOOPPROF, wait_for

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
