"""What the other load clients print, as the figures of a run."""

import pytest

from loopprof.lab.experiment.clients import parse_wrk

pytestmark = pytest.mark.untimed


def test_a_reply_that_wrk_got_too_late_is_only_an_error():
    result = parse_wrk("summary: 2000000 100 3 20 5 1500.0 1000 9000")
    assert (result.replies, result.errors, result.reply_rate) == (77, 28, 38.5)
    result = parse_wrk("summary: 2000000 4 0 4 0 0.0 0 0")
    assert (result.replies, result.errors, result.latency_mean_ns) == (0, 4, None)
