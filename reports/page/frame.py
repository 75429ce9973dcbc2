"""The frame that every page shares, around blocks, charts and folds."""

import base64
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from markupsafe import Markup

from loopprof.collectors.words import Rounded, printable
from loopprof.reports.page.svg import inline_svg
from loopprof.reports.plots.style import NARROW_INCHES, WIDE_INCHES, Chart
from loopprof.reports.text.document import Block, Table

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Fold:
    """Detail that stays closed until it is asked for."""

    summary: str
    parts: Sequence["Part"]


Part = Block | Chart | Fold


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class _Cell:
    text: str
    kind: str
    value: float | None


def _cells(table: Table, row: list[str]) -> list[_Cell]:
    """The name, which text puts last, comes first, where it stays in view as the rest scrolls."""
    figures = len(table.columns) - table.word_columns
    cells = [
        _Cell(
            text,
            "figure" if index < figures else "words",
            text.value if isinstance(text, Rounded) else None,
        )
        for index, text in enumerate(row)
    ]
    first = [index % len(cells) for index in table.name_columns]
    cells = [cells[index] for index in dict.fromkeys([*first, *range(len(cells))])]
    if first:
        cells[0] = _Cell(cells[0].text, "name", None)
    return cells


def _drawings(salts: Iterator[int], chart: Chart) -> dict[str, Markup]:
    """By CSS class. A wide plot shrunk to fit a phone could not be read, so it has its own."""
    if chart.width_inches:
        return {"fixed": inline_svg(chart, chart.width_inches, str(next(salts)))}
    widths = {"wide": WIDE_INCHES, "narrow": NARROW_INCHES}
    return {name: inline_svg(chart, inches, str(next(salts))) for name, inches in widths.items()}


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _shown(value: object) -> object:
    """All text passes here before it is escaped, so none can hold a control character."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def as_page(command: str, title: str, opening: Sequence[Part], sections: Sequence[Section]) -> str:
    """Sections with nothing in them are left out."""
    css, script = ((_FOLDER / name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src {_digest(css)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    salts = itertools.count()
    return templates.get_template("page.html.jinja").render(
        command=command,
        title=title,
        opening=opening,
        sections=[section for section in sections if section.parts],
        policy=policy,
        css=Markup(css),
        script=Markup(script),
        kind_of=lambda part: type(part).__name__,
        cells=_cells,
        drawings=lambda chart: _drawings(salts, chart),
    )
