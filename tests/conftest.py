import os

import pytest

from support.cli import unavailable
from support.targets import Target, compile_target
from support.tracers import select_tracer

# The script tracers take seconds to start and stop, so tests that judge no timing run beside their
# counts. Every other test has the machine to itself.
SIDE_BY_SIDE = {
    "test_counts.py": "counts",
    "test_conformance.py": "others",
    "test_diff.py": "others",
    "test_estimators.py": "others",
    "test_http.py": "others",
    "test_install.py": "others",
    "test_other_systems.py": "others",
    "test_per_call_import.py": "others",
    "test_recipe.py": "others",
    "test_report.py": "others",
    "test_significance.py": "others",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if group := SIDE_BY_SIDE.get(item.path.name):
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True, scope="session")
def _no_stored_calibration(tmp_path_factory):
    """Keeps every test away from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def root():
    if os.geteuid() != 0:
        unavailable("tracing needs root; scripts/test uses sudo")


@pytest.fixture(params=["libbpf", "bcc", "bpftrace", "dtrace"])
def tracer(request, root, monkeypatch):
    """Each tracer's name. The script tracers take seconds to start: use it sparingly."""
    return select_tracer(request.param, monkeypatch)


@pytest.fixture
def profile(tmp_path):
    return tmp_path / "test.loopprof"


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    return lambda name: compile_target(name, folder)


@pytest.fixture
def start_command():
    """Starts a command that prints `ready`, and ends it and its children after the test."""
    started = []

    def start(*command):
        started.append(Target(command))
        return started[-1]

    yield start
    for target in started:
        target.close()


@pytest.fixture
def start_target(compiled, start_command):
    """Likewise for a program in tests/targets."""
    return lambda name, *arguments: start_command(compiled(name), *arguments)
