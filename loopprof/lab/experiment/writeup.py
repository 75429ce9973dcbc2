"""Writes report.md, the figures and the CSV files, from the runs that are saved."""

from collections import Counter
from collections.abc import Iterator

from loopprof.lab.experiment import network, pinning, spreadsheets, tables
from loopprof.lab.experiment.config import Config
from loopprof.lab.experiment.figures import figures_of
from loopprof.lab.experiment.machine import Machine
from loopprof.lab.experiment.outcome import StageOutcome, outcome_of
from loopprof.lab.experiment.plan import StagePlan
from loopprof.lab.experiment.recipe import Recipe
from loopprof.lab.experiment.store import Store
from loopprof.reports.document import Block, Heading, Paragraph, Table, as_markdown
from loopprof.reports.words import count, plural


def _warnings(outcomes: list[StageOutcome]) -> Iterator[str]:
    cells = [cell for outcome in outcomes for cell in outcome.cells]
    if limited := sum(cell.client_limited_runs for cell in cells):
        runs = plural(sum(len(cell.good_runs) for cell in cells), "run")
        yield (
            f"the client was the bottleneck in {limited} of {runs}, so the server may be able to "
            "do more there. Load it from another machine, with bind and client_prefix."
        )
    for cell in cells:
        server, others = pinning.split_cpus(cell.config.server_cpus)
        if not cell.config.client_prefix and (not server or set(server) & set(others)):
            yield "the server and the client could not be pinned to different CPUs."
    reports = [report for cell in cells for report in cell.reports.values()]
    if lost := sum((Counter(report.lost) for report in reports), Counter[str]()):
        losses = ", ".join(f"{count(n)} {cause.replace('_', ' ')}" for cause, n in lost.items())
        yield f"the tables of calls are incomplete. Lost: {losses}."


def _conditions(recipe: Recipe, outcomes: list[StageOutcome]) -> Iterator[str]:
    runs = [run for outcome in outcomes for cell in outcome.cells for run in cell.runs.values()]
    started_at = min(run.started_at for run in runs)
    yield (
        f"{plural(len(runs), 'run')} from {started_at:%Y-%m-%d %H:%M} UTC, "
        "in random order, each with a new server. Tables give the mean ± the standard deviation of "
        "the runs, and charts their mean and range."
    )
    if recipe.quick:
        yield "This is a quick run: its runs are few and short, so take small differences as noise."
    if any(network.is_loopback(run.config.bind) for run in runs):
        yield (
            "The load came over loopback, which charges the client's receive path to the server's "
            "sends, and the server's receive path to the client."
        )
    if any(run.config.rivals for run in runs):
        yield (
            "Where the settings have rivals, that many busy processes shared the server's CPU, so "
            "that one client could overload it. Its rates are then those of a slower machine."
        )
    if not all(run.private_network for run in runs):
        yield "Queue drops are those of every listener on the host."


def _settings(plan: StagePlan) -> str:
    """What every run of the stage has in common."""
    config = plan.cells[0].config
    hidden = {"command", "duration_s" if config.requests else "requests"}
    shared = [
        f"{key} {config.shown(key)}"
        for key in Config.__struct_fields__
        if key not in hidden
        and getattr(config, key)
        and len({getattr(cell.config, key) for cell in plan.cells}) == 1
    ]
    server, others = pinning.split_cpus(config.server_cpus)
    cpus = f" The server had CPUs {server}, and all else {others}." if server else ""
    return f"Settings: {', '.join(shared)}.{cpus}"


def _failures(outcome: StageOutcome) -> Iterator[Block]:
    rows = [
        [str(repetition), cell.config.label(outcome.plan.varying), run.error]
        for cell in outcome.cells
        for repetition, run in cell.runs.items()
        if run.error
    ]
    if rows:
        yield Paragraph("These runs failed, and are in no figure:")
        yield Table(["repetition", "configuration", "why"], rows, word_columns=2)


def _stage_sections(outcome: StageOutcome, figure_names: list[str]) -> Iterator[str]:
    plan = outcome.plan
    yield as_markdown([Heading(plan.stage.title), *(Paragraph(f"Note: {n}") for n in plan.notes)])
    if plan.cells:
        yield as_markdown([Paragraph(_settings(plan))])
        yield from (f"![{plan.stage.name}](figures/{name})\n" for name in figure_names)
        parts = tables.results_table, tables.statistics_table, tables.call_tables, _failures
        yield as_markdown([block for part in parts for block in part(outcome)])


def _machine(machine: Machine) -> list[Block]:
    facts = {
        "host": machine.name,
        "system": f"{machine.os} {machine.kernel}, {machine.arch}",
        "CPUs": f"{count(machine.cpus)}, {machine.cpu or 'model unknown'}"
        + (", in a virtual machine" if machine.virtual else ""),
        "memory": f"{machine.memory_bytes / 2**30:.1f} GiB",
        "open files": count(machine.open_files),
    }
    rows = [list(item) for item in (facts | machine.tcp).items()]
    return [Heading("Machine"), Table(["setting", "value"], rows, word_columns=2)]


def write_results(
    recipe: Recipe, plans: list[StagePlan], store: Store, machine: Machine
) -> list[str]:
    """Returns the warnings that the report carries."""
    outcomes = [outcome_of(plan, store) for plan in plans]
    root = store.root
    (root / "results.csv").write_text(spreadsheets.results_csv(outcomes), encoding="utf-8")
    (root / "calls.csv").write_text(spreadsheets.calls_csv(outcomes), encoding="utf-8")
    (root / "figures").mkdir(exist_ok=True)
    warnings = list(dict.fromkeys(_warnings(outcomes)))
    opening = [*_conditions(recipe, outcomes), *(f"Warning: {warning}" for warning in warnings)]
    title = as_markdown([Heading(recipe.title)]).removeprefix("#")
    sections = [title, as_markdown([Paragraph(text) for text in opening])]
    for outcome in outcomes:
        figures = figures_of(outcome)
        for name, image in figures.items():
            (root / "figures" / name).write_bytes(image)
        sections += _stage_sections(outcome, list(figures))
    sections.append(as_markdown(_machine(machine)))
    (root / "report.md").write_text("\n".join(sections), encoding="utf-8")
    return warnings
