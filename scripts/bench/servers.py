"""The real servers that the benchmarks load, on loopback."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(__file__).resolve().parents[2] / ".venv/bin"
_NGINX_CONFIGURATION = """
daemon off; user root; {processes}; pid nginx.pid;
events {{ {events} }}
http {{
    access_log off; root .;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port} {listen}; {site} }}
}}
"""


class Server(NamedTuple):
    pid: int
    port: int


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return int(unused.getsockname()[1])


def charged_ns(pid: int) -> int:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads)


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(port: int, cpu: int | None, program: str, *flags: object) -> Iterator[Server]:
    pinning = [] if cpu is None else ["taskset", "-c", cpu]
    command = [str(word) for word in (*pinning, PROGRAMS / program, *flags)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not _is_listening(port):
                if process.poll() is not None:
                    sys.exit(f"{program} did not start. Run scripts/setup --test.")
                time.sleep(0.02)
            yield Server(process.pid, port)
        finally:
            process.terminate()


def running_nginx(
    folder: Path,
    cpu: int | None = None,
    workers: int = 0,
    events: str = "",
    listen: str = "",
    site: str = "",
) -> AbstractContextManager[Server]:
    """Serves `folder`. With no workers it is one process. The strings are nginx's directives."""
    port = free_port()
    processes = f"worker_processes {workers}" if workers else "master_process off"
    (folder / "nginx.conf").write_text(
        _NGINX_CONFIGURATION.format(
            processes=processes, events=events, port=port, listen=listen, site=site
        )
    )
    return serving(port, cpu, "nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log")
