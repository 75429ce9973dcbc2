import resource
from contextlib import ExitStack

import pytest
from server.harness import Peer, echo, frozen, settled

from loopprof.lab.load import LoadOptions, run_load

pytestmark = [pytest.mark.untimed, pytest.mark.parametrize("mechanism", ["rtsig", "signalfd"])]


def limit_signal_queue(server, size):
    resource.prlimit(server.pid, resource.RLIMIT_SIGPENDING, (size, size))


def test_a_burst_larger_than_the_queue_loses_no_request(serve, mechanism):
    with serve(mechanism) as server:
        with ExitStack() as stack:
            peers = [stack.enter_context(Peer(server)) for _ in range(101)]
            assert peers[-1].ask(echo(b"ready")) == (200, b"ready")
            assert server.stats().signal_overflows == 0
            limit_signal_queue(server, 8)
            with frozen(server.pid):
                peers += [stack.enter_context(Peer(server)) for _ in range(11)]
                for number, peer in enumerate(peers):
                    peer.send(echo(b"%d" % number))
            for number, peer in enumerate(peers):
                assert peer.reply() == (200, b"%d" % number)
        assert settled(server).signal_overflows > 0


@pytest.mark.parametrize("queue_size", [0, 4])
@pytest.mark.parametrize(("path", "requests"), [("/bytes/1", 5003), ("/bytes/9000000", 23)])
def test_constant_overflow_loses_no_request(serve, mechanism, queue_size, path, requests):
    with serve(mechanism) as server:
        limit_signal_queue(server, queue_size)
        options = LoadOptions(requests=requests, requests_per_connection=5, timeout_s=20)
        result = run_load(server.url + path, options)
        stats = settled(server)
    assert (result.replies, result.errors) == (requests, {})
    assert stats.replies == requests
    assert stats.signal_overflows > 0 or queue_size > 0
