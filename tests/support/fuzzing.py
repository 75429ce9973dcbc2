"""Damages stored files but keeps their structure, so that the damage reaches the reports."""

import json
import re

NUMBERS = [0, 1, -1, 7, 999, 2**31, 2**53, 2**62, 2**63, 2**64 - 1, 10**30, 10**400, -(2**63)]
LEGAL = [0, 0, 0, 1, 100, 10**6, 10**9, 2**62]
_STRUCTURAL = ("format", "histogram_bits", "start_ns", "end_ns", "pid", "tid", "born_ns")
FRACTIONS = [0.0, 0.5, -0.5, 1e-320, 1e15, 1e308]
TEXTS = [
    *["", " ", "\0", "\n", "\ud800", "\x1b[2J", "$\\x$", "x" * 5000, "/", "/dev/zero", "other"],
    *["epoll", "io_uring", "poll", "wait", "accept", "loops", "[user space]", "[other threads]"],
    *[
        "0001-01-01T00:00:00Z",
        "9999-12-31T23:59:59Z",
        "8999-01-01T00:00:00Z",
        "2026-03-01T12:00:00",
    ],
]
COUNT_NAMES = """iterations events empty_wakes scanned busy_ns wait_ns run_delay_ns stalls adds
futile_iterations futile_ns accept_phases accepted accept_misses replies small_sends EMFILE"""


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        # The header's tables are long, and would draw most of the damage.
        yield value, key
        if isinstance(value[key], dict | list) and key not in ("roles", "byte_calls"):
            yield from _places(value[key])


def _like(value, chance):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return chance.choice([*NUMBERS, 0, 0, value + 1, value * 1000])
    if isinstance(value, float):
        return chance.choice(FRACTIONS)
    if isinstance(value, list):
        return chance.choice([[], value * 2, value[::-1], value[:1]])
    if isinstance(value, dict):
        more = {name: chance.choice(NUMBERS[3:8]) for name in chance.sample(COUNT_NAMES.split(), 5)}
        return chance.choice(
            [{}, value | more, dict.fromkeys(TEXTS, next(iter(value.values()), 1))]
        )
    return chance.choice(TEXTS)


def _scramble(documents, chance):
    """Gives many figures values that are each legal, but that cannot all be true."""
    for container, key in list(_places(documents)):
        if key == "counts":
            container[key] = {name: chance.choice(LEGAL) for name in COUNT_NAMES.split()}
        elif key == "covered_ns":
            container[key] *= chance.choice([0, 1])
        elif type(container[key]) is int and key not in _STRUCTURAL and chance.random() < 0.3:
            is_bucket = key == 0 and len(container) == 2
            container[key] = chance.randrange(900) if is_bucket else chance.choice(LEGAL)


def damage_json(documents, chance):
    """Changes a list of documents in place."""
    if chance.random() < 0.3:
        _scramble(documents, chance)
        return
    for _ in range(chance.choice([1, 1, 2, 5])):
        if not (places := list(_places(documents))):
            return
        container, key = chance.choice(places)
        roll = chance.random()
        if roll < 0.1:
            del container[key]
        elif roll < 0.15:
            container[key] = chance.choice([None, [], {}, "x", 1.5])
        elif roll < 0.5 and isinstance(key, str):
            # The same damage in every interval, where one alone would be averaged away.
            damaged = json.dumps(_like(container[key], chance))
            for other, other_key in places:
                if other_key == key:
                    other[key] = json.loads(damaged)
        else:
            container[key] = _like(container[key], chance)


def damage_lines(lines, chance):
    """Changes a list of lines in place."""
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, other = chance.randrange(len(lines)), chance.randrange(len(lines))
        roll = chance.random()
        if roll < 0.1:
            lines[at], lines[other] = lines[other], lines[at]
        elif roll < 0.2:
            lines.insert(at, lines[other])
        elif roll < 0.3:
            lines[at] = lines[at][: chance.randrange(len(lines[at]) + 1)]
        elif words := list(re.finditer(r"\d+|[a-z_]+", lines[at])):
            word = chance.choice(words)
            choices = [*NUMBERS, "9" * 5000, "٣"] if word[0].isdigit() else [*TEXTS, *NUMBERS]
            new = str(chance.choice(choices))
            lines[at] = lines[at][: word.start()] + new + lines[at][word.end() :]


def damaged(path, chance):
    """The content of a profile, a JSON file or a tracer's text, with some damage."""
    text = path.read_text()
    lines = text.splitlines(keepends=True)
    if path.suffix in (".loopprof", ".json") and chance.random() < 0.9:
        documents = [json.loads(each) for each in ([text] if path.suffix == ".json" else lines)]
        damage_json(documents, chance)
        lines = [json.dumps(document) + "\n" for document in documents]
    else:
        damage_lines(lines, chance)
    return "".join(lines).encode(errors="surrogatepass")
