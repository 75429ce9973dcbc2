"""Evaluates each line of input, and prints the result. It needs a network namespace of its own."""

import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

listeners = {}
kept = []


def listen(port, backlog=4096):
    listeners[port] = socket.create_server(("127.0.0.1", port), backlog=backlog)
    return listeners[port].fileno()


def serve(port, times=1):
    for _ in range(times):
        with socket.create_connection(("127.0.0.1", port)):
            listeners[port].accept()[0].close()


def close(port):
    listeners.pop(port).close()


def knock(port, times):
    """Starts connections that nothing accepts."""
    for _ in range(times):
        kept.append(socket.socket())
        kept[-1].setblocking(False)
        kept[-1].connect_ex(("127.0.0.1", port))


def hold_connections(port, count):
    """A child has the clients' ends, since both ends would not fit under the limit on files."""
    if os.fork() == 0:
        close(port)
        kept.extend(socket.create_connection(("127.0.0.1", port)) for _ in range(count))
        while True:
            signal.pause()
    kept.extend(listeners[port].accept()[0] for _ in range(count))


def hold_files(count):
    kept.extend(os.dup(0) for _ in range(count))


_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("10000 65000")
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
