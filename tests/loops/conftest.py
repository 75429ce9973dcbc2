import pytest

from support.servers import RealServer


@pytest.fixture
def start_ill(root, start_target, tmp_path):
    def start(fault):
        target = start_target("ill", fault, tmp_path / "file")
        return RealServer("ill", target.pid, int(target.process.stdout.readline()))

    return start
