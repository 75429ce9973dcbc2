"""The pane that accounts for the time of each serving loop."""

from loopprof.collectors.words import percent
from loopprof.reports.analysis.account import blocking_words, shares_ns
from loopprof.reports.loop_model import Account
from loopprof.reports.model import Report
from loopprof.reports.text.health_layout import loop_name
from loopprof.top.pane import Pane, PaneRow, SortKey, first_of

_TITLE = "Loop time"
# These have a column only while some loop has this share of its time in them.
_RARE = ("faults", "stopped", "throttled")
_LEAST_SHARE = 0.0005
_LEAST_GIST_SHARE = 0.01
_BLOCKED_IN = "blocked most"


def _shares(account: Account) -> dict[str, float]:
    times_ns = {
        "% waiting": account.waiting_ns,
        "user": account.user_ns,
        "in calls": account.calls_ns,
        "blocked": account.blocked_ns,
        "faults": account.faults_ns,
        "stopped": account.stopped_ns,
        "no CPU": account.run_queue_ns,
        "throttled": account.throttled_ns,
    }
    return {heading: ns / account.total_ns for heading, ns in times_ns.items()}


def _gist(account: Account) -> str:
    """Waiting comes last, where it is the first to be cut."""
    (waiting, waiting_ns), *others = shares_ns(account).items()
    parts = [*sorted(others, key=lambda item: -item[1]), (waiting, waiting_ns)]
    where = ""
    if account.blocked:
        most = account.blocked[0]
        is_all = account.blocked_ns - most.blocked_ns < _LEAST_SHARE * account.total_ns
        where = f" {blocking_words(most)}" if is_all else f" (most {blocking_words(most)})"
    return ", ".join(
        f"{percent(ns / account.total_ns)}% {words}{where if words == 'blocked' else ''}"
        for words, ns in parts
        if ns >= _LEAST_GIST_SHARE * account.total_ns
    )


def account_pane(report: Report) -> Pane:
    accounts = [
        (each, each.account) for each in report.loops if each.account and each.account.total_ns
    ]
    if not accounts:
        is_measured = report.stalls is not None and all(
            loop.serving is not None for loop in report.loops
        )
        absence = "no serving loop seen" if is_measured else "not measured"
        return Pane("account", _TITLE, [], absence=absence)
    accounts.sort(key=lambda each: each[1].waiting_ns / each[1].total_ns)
    shares = [_shares(account) for _, account in accounts]
    headings = [
        heading
        for heading in shares[0]
        if heading not in _RARE or any(each[heading] >= _LEAST_SHARE for each in shares)
    ]
    rows = []
    for (loop, account), own in zip(accounts, shares, strict=True):
        is_blocked = account.blocked and own["blocked"] >= _LEAST_SHARE
        where = blocking_words(account.blocked[0]) if is_blocked else ""
        cells = [*(percent(own[heading]) for heading in headings), where, loop_name(loop)]
        sort_keys: dict[str, SortKey] = {heading: own[heading] for heading in headings}
        rows.append(PaneRow(loop.tids[0], cells, loop, sort_keys))
    return Pane(
        "account",
        _TITLE,
        rows,
        [*headings, _BLOCKED_IN, "thread"],
        word_columns=2,
        gist=first_of(_gist(accounts[0][1]), len(rows)),
        expendable=(_BLOCKED_IN,),
        least_first=("% waiting",),
    )
