"""The forms that a comparison can take."""

import csv
import io
import sys
from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from loopprof.collectors.words import UNKNOWN, Rounded, duration, plural
from loopprof.reports.analysis.code.names import placed
from loopprof.reports.diff.judging import is_judged
from loopprof.reports.diff.model import Diff, Means, Row, Scope, SideSummary, Tests
from loopprof.reports.diff.significance import MIN_RUNS
from loopprof.reports.diff.significance_words import (
    TEST_COLUMNS,
    cells_of_tests,
    figure,
    interval_words,
    signed_percent,
)
from loopprof.reports.exports.spreadsheet import inert
from loopprof.reports.formats import as_json
from loopprof.reports.text.document import Block, Heading, Paragraph, Table, as_markdown, as_text

_LABELS = {
    "reply_rate": "replies a second",
    "error_fraction": "errors a request",
    "latency_mean_ns": "mean response time",
    "latency_p99_ns": "p99 response time",
    "request_rate": "requests a second",
    "request_mean_ns": "mean latency",
    "request_p50_ns": "p50 latency",
    "request_p99_ns": "p99 latency",
    "request_queued_ns": "mean time queued",
    "request_handling_ns": "mean time handling",
    "request_sending_ns": "mean time sending",
    "unanswered_fraction": "share unanswered",
    "cpu_per_request_ns": "CPU a request",
    "exchange_mean_ns": "mean",
    "exchange_p50_ns": "p50",
    "exchange_p99_ns": "p99",
    "cpu_ns": "CPU",
    "corrected_cpu_ns": "corrected CPU",
    "wall_ns": "wall time",
    "busy_p99_ns": "p99 busy time",
    "busy_max_ns": "longest busy time",
}
_OVERALL_HEADINGS = {
    "client": "At the client",
    "requests": "Requests, as the kernel saw them",
    "server": "At the server",
    "loop": "The worst loop",
}
_MAX_PEERS = 12


def quantity_label(quantity: str) -> str:
    return _LABELS.get(quantity, quantity)


def full_name(row: Row) -> str:
    return (
        quantity_label(row.quantity)
        if row.name in ("client", "requests")
        else f"{row.name} {quantity_label(row.quantity)}"
    )


def _cells(row: Row, means: Means | None) -> list[str]:
    words = duration if row.quantity.endswith("_ns") else figure
    return [words(means.before), words(means.after)] if means else ["", ""]


def change_words(row: Row) -> str:
    if row.change is None:
        is_new = row.compared.before == 0 and row.compared.after
        return Rounded("new", sys.float_info.max) if is_new else UNKNOWN
    return signed_percent(row.change)


def _is_significant(row: Row) -> bool:
    return bool(row.tests and row.tests.significant)


def _table(diff: Diff, rows: list[Row], name: Callable[[Row], str], title: str) -> Table:
    tested = any(row.tests for row in diff.rows)
    columns, body = [], [list[str]() for _ in rows]

    def add(heads: list[str], cells: Callable[[Row], list[str]]) -> None:
        columns.extend(heads)
        for line, row in zip(body, rows, strict=True):
            line.extend(cells(row))

    if rows[0].per_second:
        add(["before/s", "after/s"], lambda row: _cells(row, row.per_second))
    else:
        add(["before", "after"], lambda row: _cells(row, row.compared))
    if rows[0].per_unit:
        add([f"before/{diff.per}", f"after/{diff.per}"], lambda row: _cells(row, row.per_unit))
    add(["change"], lambda row: [change_words(row)])
    if tested:
        add(["interval"], lambda row: [interval_words(row.tests, row.compared.before)])
    add([title], lambda row: [name(row) + (" *" if _is_significant(row) else "")])
    return Table(columns, body, sortable=rows[0].scope in ("role", "call"))


def _side(word: str, side: SideSummary) -> str:
    hosts, tracers = " and ".join(side.hosts), " and ".join(side.tracers)
    return f"{word}: {side.path}, {plural(side.runs, 'run')} on {hosts}, with {tracers}."


def _changes(diff: Diff, names: list[str]) -> str:
    rows = {row.quantity: row for row in diff.rows if row.scope == "overall"}

    def words(name: str) -> str:
        if not (row := rows.get(name)):
            return f"finding {name}"
        if name == "cpu_ns" and diff.judged_per != diff.per:
            means = rows["cpu_per_request_ns"].compared if diff.judged_per else row.per_second
            before, after = _cells(row, means)
            return f"{full_name(row)} from {before} to {after} a {diff.judged_per or 'second'}"
        if row.name == "requests":
            return "{} from {} to {}".format(full_name(row), *_cells(row, row.compared))
        return f"{full_name(row)} {change_words(row)}"

    return ", ".join(map(words, names))


def regression_words(diff: Diff) -> str:
    return _changes(diff, diff.regressions)


def verdict(diff: Diff) -> Iterator[Block]:
    tested = [row.tests for row in diff.rows if row.tests]
    words = f"Changes are per {diff.per or 'second'}. "
    if not tested:
        words += (
            f"No significance is claimed: that takes {MIN_RUNS} runs or more a side, and the "
            "intervals of one run are not independent runs."
        )
    elif found := sum(each.significant for each in tested):
        words += f"{found} of {len(tested)} figures differ significantly, and are marked *."
    else:
        words += f"No significant difference in any of {len(tested)} figures."
    yield Paragraph(words)
    untested = "" if tested else ", untested"
    if diff.regressions:
        yield Paragraph(f"Worse{untested}: {regression_words(diff)}.", "critical")
    if diff.improvements:
        opener = "On the other hand, these improved" if diff.regressions else f"Better{untested}"
        yield Paragraph(f"{opener}: {_changes(diff, diff.improvements)}.")
    if diff.verdict == "same" and any(map(is_judged, diff.rows)):
        yield Paragraph("Neither better nor worse.")
    yield from map(Paragraph, diff.notes)


def peers(diff: Diff) -> Iterator[Block]:
    rows = [row for row in diff.rows if row.scope == "peer"]
    names = list(dict.fromkeys(row.name for row in rows))
    if shown := [row for row in rows if row.name in names[: _MAX_PEERS + 1]]:
        yield _table(diff, shown, full_name, "peer")
    if len(shown) < len(rows):
        yield Paragraph(f"The JSON and CSV have all {len(names) - 1:,} peers.")


def tables_by(diff: Diff, scope: Scope) -> Iterator[Block]:
    rows = [row for row in diff.rows if row.scope == scope]
    for quantity in sorted({row.quantity for row in rows}, key=lambda name: name == "calls"):
        label = quantity_label(quantity)
        yield Heading(f"{label[0].upper()}{label[1:]} by {scope}")
        yield _table(diff, [r for r in rows if r.quantity == quantity], lambda r: r.name, scope)


def findings(diff: Diff) -> Iterator[Block]:
    for finding in diff.findings:
        if finding.status == "unchecked":
            sides = ("before", "after") if finding.runs_before else ("after", "before")
            yield Paragraph(
                f"Unchecked: {finding.id} was found {sides[0]}, but not looked for {sides[1]}, "
                f"since {finding.reason}. {finding.summary}"
            )
            continue
        yield Paragraph(
            f"{finding.status.capitalize()}: {finding.id}, in {finding.runs_before} of "
            f"{plural(diff.before.runs, 'run')} before and {finding.runs_after} of "
            f"{diff.after.runs} after. {finding.summary}",
            "warning" if finding.status in ("came", "stayed") else None,
        )


def tests(diff: Diff) -> Iterator[Block]:
    tested = [(row, row.tests) for row in diff.rows if row.tests]
    if not tested:
        return
    rows = [
        [*cells_of_tests(t), full_name(row)]
        for row, t in tested
        if row.scope in ("overall", "role")
    ]
    yield Table([*TEST_COLUMNS, "figure"], rows, word_columns=2)
    yield Paragraph(
        f"Corrected for {len(tested)} comparisons (Benjamini-Hochberg), which makes the intervals "
        f"{tested[0][1].confidence:.1%}. The JSON and CSV have the tests of each call and peer too."
    )


def opening(diff: Diff) -> Iterator[Block]:
    yield Paragraph(_side("Before", diff.before))
    yield Paragraph(_side("After", diff.after))
    yield from (Paragraph(f"Warning: {warning}", "warning") for warning in diff.warnings)


def overall(diff: Diff) -> Iterator[Block]:
    for name, heading in _OVERALL_HEADINGS.items():
        if rows := [row for row in diff.rows if row.scope == "overall" and row.name == name]:
            yield Heading(heading)
            yield _table(diff, rows, lambda row: quantity_label(row.quantity), "figure")


def functions(diff: Diff) -> Iterator[Block]:
    rows = [
        [
            duration(each.cpu_ns.before),
            duration(each.cpu_ns.after),
            Rounded("+-"[each.growth_ns < 0] + duration(abs(each.growth_ns)), each.growth_ns),
            f"{each.samples_before:,} to {each.samples_after:,}",
            placed(each.name, each.file or each.module, each.line),
        ]
        for each in diff.functions or ()
    ]
    if rows:
        unit = diff.judged_per or "second"
        yield Table([f"before/{unit}", f"after/{unit}", "change", "samples", "function"], rows)


def _under(title: str, blocks: Iterator[Block]) -> list[Block]:
    return [Heading(title), *body] if (body := list(blocks)) else []


def _lay_out(diff: Diff) -> list[Block]:
    return [
        *opening(diff),
        *verdict(diff),
        *_under("Findings", findings(diff)),
        *_under("Functions whose CPU changed", functions(diff)),
        *overall(diff),
        *_under("Latency of peers", peers(diff)),
        *tables_by(diff, "role"),
        *tables_by(diff, "call"),
        *_under("Tests", tests(diff)),
    ]


def _as_csv(diff: Diff) -> str:
    bases = "per_second", "per_unit", "compared"
    columns = ["scope", "name", "quantity"]
    columns += [f"{side}_{basis}" for basis in bases for side in Means.__struct_fields__]
    columns += ["change", *(name for name in Tests.__struct_fields__ if name != "interval")]
    text = io.StringIO()
    writer = csv.DictWriter(
        text,
        [*columns, "interval_low", "interval_high"],
        extrasaction="ignore",
        lineterminator="\n",
    )
    writer.writeheader()
    for row in diff.rows:
        cells = asdict(row) | {"name": inert(row.name)}
        for basis in bases:
            if means := getattr(row, basis):
                cells |= {f"{side}_{basis}": mean for side, mean in asdict(means).items()}
        if row.tests:
            cells |= asdict(row.tests)
            cells["interval_low"], cells["interval_high"] = row.tests.interval
        writer.writerow(cells)
    return text.getvalue()


RENDERERS: dict[str, Callable[[Diff], str]] = {
    "text": lambda diff: as_text(_lay_out(diff)),
    "json": as_json,
    "csv": _as_csv,
    "markdown": lambda diff: as_markdown(_lay_out(diff)),
}
