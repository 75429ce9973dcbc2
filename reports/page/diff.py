"""The page of a comparison."""

from loopprof.reports import diff_layout
from loopprof.reports.diff_model import Diff
from loopprof.reports.page.frame import Section, as_page
from loopprof.reports.plots.diff import call_charts, change_chart


def diff_page(diff: Diff) -> str:
    changes = change_chart(diff)
    sections = [
        Section("Findings", [*diff_layout.verdict(diff), *diff_layout.findings(diff)]),
        Section("Overall", [*diff_layout.overall(diff), *([changes] if changes else [])]),
        Section("By role", list(diff_layout.tables_by(diff, "role"))),
        Section("By call", [*call_charts(diff), *diff_layout.tables_by(diff, "call")]),
        Section("Tests", list(diff_layout.tests(diff))),
    ]
    title = f"From {diff.before.path} to {diff.after.path}"
    return as_page("diff", title, list(diff_layout.opening(diff)), sections)
