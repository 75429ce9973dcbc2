"""Drives tests/targets/stepper.c, and reads what was recorded of it."""

import json

import loopprof


def tell(target, line):
    """Returns the answer, once the work is done."""
    target.process.stdin.write(f"{line}\n".encode())
    target.process.stdin.flush()
    answer = target.process.stdout.readline().decode().strip()
    assert answer, "the target has ended"
    return answer


def steps_in(report):
    """How many of the stepper's calls a report, or one of its groups, has."""
    return sum(call.calls for call in report.syscalls if call.name == "getpgid")


def steps_by_pid(profile):
    groups = loopprof.report(profile, by="process").groups
    return {group.pid: steps_in(group) for group in groups if steps_in(group)}


def records_in(profile):
    """The whole lines so far."""
    return [json.loads(line) for line in profile.read_text().split("\n")[:-1]]
