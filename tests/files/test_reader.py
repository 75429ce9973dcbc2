from loopprof.collectors.reader import read_profile
from loopprof.collectors.window import Window
from support.profiles import SECOND_NS, START_NS, write_profile


def test_the_hook_sees_each_interval_inside_the_window(profile):
    seen = []
    read_profile(
        [write_profile(profile)],
        Window(1, 3),
        on_interval=lambda source, interval: seen.append((source.intervals, interval.start_ns)),
    )
    assert seen == [(1, START_NS + SECOND_NS), (2, START_NS + 2 * SECOND_NS)]
