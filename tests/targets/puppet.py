"""Evaluates each line of input, and prints the result. It needs a network namespace of its own."""

import array
import itertools
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

BPF_RETURN, SO_ATTACH_FILTER = 6, 26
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
        is_path = isinstance(port, str)
        kept.append(socket.socket(socket.AF_UNIX if is_path else socket.AF_INET))
        kept[-1].setblocking(False)
        kept[-1].connect_ex(port if is_path else ("127.0.0.1", port))


def deafen(connection, is_deaf=True):
    """A socket filter of one instruction, which says how many bytes of each packet to keep."""
    code = array.array("B", struct.pack("HBBI", BPF_RETURN, 0, 0, 0 if is_deaf else 1 << 20))
    program = struct.pack("HP", 1, code.buffer_info()[0])
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


def retransmissions(connection):
    return struct.unpack("100xI", connection.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 104))[0]


def flood(port, times):
    """Sends more datagrams than fit, and then returns how many did."""
    if port not in listeners:
        listeners[port] = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        listeners[port].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 20_000)
        listeners[port].bind(("127.0.0.1", port))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(times):
            sender.sendto(b"?", ("127.0.0.1", port))
    for received in itertools.count():
        try:
            listeners[port].recv(1)
        except BlockingIOError:
            return received
    return None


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
