"""named_server.py PORT NAME...: an epoll server under the first name, and an idle loop under each
of the others. The names are in hex. It answers a request with one send. After `fork` it leaves
a child, and after `stall` it sleeps until it reads a line.
"""

import os
import select
import signal
import socket
import sys
import threading
from pathlib import Path


def take_name(name):
    Path("/proc/thread-self/comm").write_bytes(bytes.fromhex(name))


def idle(name, named):
    take_name(name)
    poller = select.epoll()
    named.set()
    while True:
        poller.poll(0.2)


for each in sys.argv[3:]:
    named = threading.Event()
    threading.Thread(target=idle, args=(each, named), daemon=True).start()
    named.wait()
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=4)
poller = select.epoll()
poller.register(listener)
take_name(sys.argv[2])
print("ready", flush=True)
signal.alarm(100)
while poller.poll():
    with listener.accept()[0] as client:
        request = client.recv(4096)
        if request == b"fork" and os.fork() == 0:
            listener.close()
            os.execvp("sleep", ["sleep", "100"])
        client.send(b"ok")
    if request == b"stall":
        input()
