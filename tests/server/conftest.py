import fcntl
import functools
import os
from pathlib import Path

import pytest
from server.harness import SANITIZERS, build

from loopprof.lab.server import ServerOptions, available_mechanisms, running_server


@pytest.fixture(scope="session")
def kqueue_build(tmp_path_factory):
    """Both programs on the kqueue double, and under the sanitizers."""
    flags = " ".join([f"-I{Path(__file__).parent / 'kqueue_double'}", *SANITIZERS])
    # Each worker has a folder inside the run's own, and they share one build.
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with (folder / "kqueue.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return build(folder / "kqueue", f"-DCMAKE_C_FLAGS={flags}")


@pytest.fixture(scope="session")
def serve(request):
    """`with serve("epoll-lt", accept_limit=1) as server`, for any mechanism."""
    available = functools.cache(available_mechanisms)

    def start(mechanism, **options):
        executable = None
        if mechanism == "kqueue":
            executable = request.getfixturevalue("kqueue_build") / "loopprof-server"
        elif mechanism not in available() and not os.environ.get("CI"):
            pytest.skip(f"this host or build lacks {mechanism}")
        options.setdefault("threads", 64)
        return running_server(ServerOptions(mechanism=mechanism, **options), executable=executable)

    return start
