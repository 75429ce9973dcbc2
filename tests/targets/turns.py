"""turns.py WAY: a server that answers each line with `ok`, in one of many ways. Prints its port."""

import os
import queue
import resource
import select
import socket
import sys
import tempfile
import threading
import time

REPLY = b"ok\n"
way = sys.argv[1]
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
pipe_out, pipe_in = os.pipe()
file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
file.write(REPLY)
asked = queue.SimpleQueue()


def receive(peer):
    if way == "readv":
        return os.readv(peer.fileno(), [bytearray(2), bytearray(100)])
    if way == "splice":
        size = os.splice(peer.fileno(), pipe_in, 100)
        return size and os.read(pipe_out, size)
    if way == "recvmsg":
        return peer.recv(1, socket.MSG_PEEK) and peer.recvmsg(100)[0]
    if way == "pieces":
        return peer.recv(2) and peer.recv(100)
    return os.read(peer.fileno(), 100)


def reply(peer):
    if way == "sendfile":
        os.sendfile(peer.fileno(), file.fileno(), 0, len(REPLY))
    elif way == "splice":
        os.splice(pipe_out, peer.fileno(), os.write(pipe_in, REPLY))
    elif way == "pieces":
        peer.send(REPLY[:1])
        time.sleep(0.002)
        peer.sendmsg([REPLY[1:]])
    elif way == "other-thread":
        asked.put(peer)
    elif way == "large":
        peer.sendall(b"x" * 20_000_000 + REPLY)
    elif way != "never":
        os.write(peer.fileno(), REPLY)


def reply_for_others():
    while True:
        asked.get().send(REPLY)


def serve(source, take):
    loop, peers = select.epoll(), {}
    loop.register(source, select.EPOLLIN)
    while True:
        for fd, _ in loop.poll():
            if fd == source.fileno():
                peer = take()
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                peers[peer.fileno()] = peer
                loop.register(peer, select.EPOLLIN)
                if way == "greets":
                    peer.send(b"hello\n")
            elif receive(peers[fd]):
                reply(peers[fd])
            else:
                loop.unregister(fd)
                peers.pop(fd).close()


threading.Thread(target=reply_for_others, daemon=True).start()
ours, theirs = socket.socketpair()
if way == "passed" and os.fork() == 0:
    listener.close()
    serve(theirs, lambda: socket.socket(fileno=socket.recv_fds(theirs, 1, 1)[1][0]))
print(f"ready\n{listener.getsockname()[1]}", flush=True)
while way == "passed":
    with listener.accept()[0] as accepted:
        socket.send_fds(ours, [b"."], [accepted.fileno()])
serve(listener, lambda: listener.accept()[0])
