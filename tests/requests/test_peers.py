"""Peers and connections, of a process that does as it is told in a network of its own."""

import time

import pytest

pytestmark = pytest.mark.untimed


def by_address(rows):
    return {row["address"]: row for row in rows}


def test_connects_and_their_errors(start_puppet, ask, watching, tmp_path):
    puppet = start_puppet()
    ask(puppet, "listen(80), listen(81, backlog=0)")
    with watching(puppet.pid) as report:
        ask(puppet, "serve(80, times=7), knock(82, 5)")
        ask(puppet, "[socket.socket().connect_ex(('127.0.0.1', 82)) for _ in range(3)]")
        ask(puppet, "socket.socket().connect_ex(('192.0.2.1', 80))")
        ask(puppet, f"socket.socket(socket.AF_UNIX).connect_ex({str(tmp_path / 'none')!r})")
        # One fits in the queue, and the others are still waiting when they are closed.
        ask(puppet, "knock(81, 3), kept.clear()")
    peers = {
        address: (row["connects"], row["connect_errors"])
        for address, row in by_address(report["peers"]).items()
    }
    assert peers == {
        "127.0.0.1:80": (7, {}),
        "127.0.0.1:81": (3, {"abandoned": 2}),
        "127.0.0.1:82": (8, {"ECONNREFUSED": 8}),
        "192.0.2.1:80": (1, {"ENETUNREACH": 1}),
        str(tmp_path / "none"): (1, {"ENOENT": 1}),
    }
    assert by_address(report["peers"])["127.0.0.1:80"]["connect_mean_ns"] > 0


def test_peers_beyond_the_table_are_folded(start_puppet, ask, watching):
    puppet = start_puppet()
    with watching(puppet.pid) as report:
        ask(puppet, "[knock(port, 2) for port in range(1000, 1401)]")
    peers = by_address(report["peers"])
    assert (len(peers), peers["[other]"]["connects"]) == (256, 2 * (401 - 255))
    assert sum(row["connect_errors"]["ECONNREFUSED"] for row in peers.values()) == 2 * 401


def test_states_over_time(start_puppet, ask, watching):
    puppet = start_puppet()
    ask(puppet, "listen(80)")
    with watching(puppet.pid) as report:
        time.sleep(0.6)
        ask(puppet, "knock(80, 5), globals().update(held=[listeners[80].accept() for _ in kept])")
        ask(puppet, "[kept.pop().close() for _ in range(3)]")
    (connections,) = report["connections"]
    assert connections["states"] == {"ESTABLISHED": 4, "CLOSE_WAIT": 3}
    timeline = connections["timeline"]
    assert (timeline["CLOSE_WAIT"][0], timeline["CLOSE_WAIT"][-1]) == (0, 3)
    assert len(timeline["CLOSE_WAIT"]) == len(timeline["ESTABLISHED"])
    assert report["requests"][0]["close_wait"] == 3


def test_retransmissions_equal_the_kernels_count(start_puppet, ask, watching):
    puppet = start_puppet()
    ask(puppet, "listen(80), knock(80, 1), kept.append(listeners[80].accept()[0])")
    with watching(puppet.pid) as report:
        ask(puppet, "deafen(kept[0]), kept[1].send(b'lost')")
        time.sleep(0.9)
        ask(puppet, "deafen(kept[0], False), kept[0].setblocking(True), kept[0].recv(4)")
    counted = int(ask(puppet, "retransmissions(kept[1])"))
    assert report["requests"][0]["retransmits"] == counted > 1


def test_datagram_drops_since_the_start(start_puppet, ask, watching):
    puppet = start_puppet()
    ask(puppet, "flood(53, 1000)")
    with watching(puppet.pid) as report:
        received = int(ask(puppet, "flood(53, 997)"))
    (connections,) = report["connections"]
    expected = {"address": "127.0.0.1:53", "received": received, "drops": 997 - received}
    assert (connections["datagrams"], report["ids"]) == ([expected], ["datagram-drops"])


def test_a_unix_listener_refuses_a_client_that_is_not_traced(start_puppet, ask, watching, tmp_path):
    server, client = start_puppet(), start_puppet()
    (tmp_path / "link").symlink_to(tmp_path)
    ask(server, f"kept.append(socket.create_server({str(tmp_path / 's')!r}, family=1, backlog=4))")
    with watching(server.pid) as report:
        ask(client, f"knock({str(tmp_path / 'link/s')!r}, 5 + 13)")
    assert [(row["address"], row["refusals"]) for row in report["requests"]] == [
        (str(tmp_path / "s"), 13)
    ]
    assert "listen-overflow" in report["ids"]
