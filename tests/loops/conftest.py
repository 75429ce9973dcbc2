from contextlib import contextmanager

import pytest

from support.cli import finish, recording, report_of
from support.servers import RealServer


@pytest.fixture
def start_ill(root, start_target, tmp_path):
    def start(fault):
        target = start_target("ill", fault, tmp_path / "file")
        return RealServer("ill", target.pid, int(target.process.stdout.readline()))

    return start


@pytest.fixture
def watching(root, profile):
    """Records a pid during the block. The dictionary that it yields then holds the report."""

    @contextmanager
    def watch(pid, *arguments):
        report = {}
        with recording(profile, "-p", pid, "-i", 0.25, *arguments) as recorder:
            yield report
            text = finish(recorder, stop=True)
        print(text)
        report.update(report_of(profile), text=text)
        report["ids"] = [finding["id"] for finding in report["findings"]]

    return watch
