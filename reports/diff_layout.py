"""The forms that a comparison can take."""

import csv
import io
from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from loopprof.reports.diff_model import Diff, Means, Row, Scope, SideSummary, Tests
from loopprof.reports.document import Block, Heading, Paragraph, Table, as_markdown, as_text
from loopprof.reports.formats import as_json
from loopprof.reports.significance import MIN_RUNS
from loopprof.reports.significance_words import (
    TEST_COLUMNS,
    cells_of_tests,
    figure,
    interval_words,
    signed_percent,
)
from loopprof.reports.spreadsheet import inert
from loopprof.reports.words import UNKNOWN, duration, plural

_LABELS = {
    "reply_rate": "replies a second",
    "error_fraction": "errors a request",
    "latency_mean_ns": "mean response time",
    "latency_p99_ns": "p99 response time",
    "cpu_ns": "CPU",
    "corrected_cpu_ns": "corrected CPU",
    "wall_ns": "wall time",
}


def _label(quantity: str) -> str:
    return _LABELS.get(quantity, quantity)


def _full_name(row: Row) -> str:
    return _label(row.quantity) if row.name == "client" else f"{row.name} {_label(row.quantity)}"


def _cells(row: Row, means: Means | None) -> list[str]:
    words = duration if row.quantity.endswith("_ns") else figure
    return [words(means.before), words(means.after)] if means else ["", ""]


def _change(row: Row) -> str:
    if row.change is None:
        return "new" if row.compared.before == 0 and row.compared.after else UNKNOWN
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
    add(["change"], lambda row: [_change(row)])
    if tested:
        add(["interval"], lambda row: [interval_words(row.tests, row.compared.before)])
    add([title], lambda row: [name(row) + (" *" if _is_significant(row) else "")])
    return Table(columns, body)


def _side(word: str, side: SideSummary) -> str:
    hosts, tracers = " and ".join(side.hosts), " and ".join(side.tracers)
    return f"{word}: {side.path}, {plural(side.runs, 'run')} on {hosts}, with {tracers}."


def regression_words(diff: Diff) -> str:
    rows = {row.quantity: row for row in diff.rows if row.scope == "overall"}
    return ", ".join(
        f"{_full_name(rows[name])} {_change(rows[name])}" if name in rows else f"finding {name}"
        for name in diff.regressions
    )


def _verdict(diff: Diff) -> Iterator[Block]:
    tests = [row.tests for row in diff.rows if row.tests]
    words = f"Changes are per {diff.per or 'second'}. "
    if not tests:
        words += (
            f"No significance is claimed: that takes {MIN_RUNS} runs or more a side, and the "
            "intervals of one run are not independent runs."
        )
    elif found := sum(each.significant for each in tests):
        words += f"{found} of {len(tests)} figures differ significantly, and are marked *."
    else:
        words += f"No significant difference in any of {len(tests)} figures."
    yield Paragraph(words)
    if diff.regressions:
        yield Paragraph(f"Worse{'' if tests else ', untested'}: {regression_words(diff)}.")


def _by(diff: Diff, scope: Scope) -> Iterator[Block]:
    rows = [row for row in diff.rows if row.scope == scope]
    for quantity in sorted({row.quantity for row in rows}, key=lambda name: name == "calls"):
        label = _label(quantity)
        yield Heading(f"{label[0].upper()}{label[1:]} by {scope}")
        yield _table(diff, [r for r in rows if r.quantity == quantity], lambda r: r.name, scope)


def _findings(diff: Diff) -> Iterator[Block]:
    if diff.findings:
        yield Heading("Findings")
    for finding in diff.findings:
        yield Paragraph(
            f"{finding.status.capitalize()}: {finding.id}, in {finding.runs_before} of "
            f"{plural(diff.before.runs, 'run')} before and {finding.runs_after} of "
            f"{diff.after.runs} after. {finding.summary}"
        )


def _tests(diff: Diff) -> Iterator[Block]:
    tested = [(row, row.tests) for row in diff.rows if row.tests]
    if not tested:
        return
    yield Heading("Tests")
    rows = [[*cells_of_tests(t), _full_name(row)] for row, t in tested if row.scope != "call"]
    yield Table([*TEST_COLUMNS, "figure"], rows, word_columns=2)
    yield Paragraph(
        f"Corrected for {len(tested)} comparisons (Benjamini-Hochberg), which makes the intervals "
        f"{tested[0][1].confidence:.1%}. The JSON and CSV have the tests of each call too."
    )


def _lay_out(diff: Diff) -> list[Block]:
    blocks: list[Block] = [
        Paragraph(_side("Before", diff.before)),
        Paragraph(_side("After", diff.after)),
        *(Paragraph(f"Warning: {warning}") for warning in diff.warnings),
        *_verdict(diff),
        *_findings(diff),
    ]
    for name in "client", "server":
        if rows := [row for row in diff.rows if row.scope == "overall" and row.name == name]:
            title = f"At the {name}"
            blocks += [Heading(title), _table(diff, rows, lambda r: _label(r.quantity), "figure")]
    return [*blocks, *_by(diff, "role"), *_by(diff, "call"), *_tests(diff)]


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
