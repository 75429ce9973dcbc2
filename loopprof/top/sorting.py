"""The order of a pane's rows."""

from dataclasses import dataclass
from typing import Any

from loopprof.top.pane import Pane, PaneRow


@dataclass(frozen=True)
class Order:
    """Figures go from the greatest and names from A, unless reversed. None is the first column."""

    column: str | None = None
    reverse: bool = False


def sortable_columns(pane: Pane) -> list[str]:
    return [name for name in pane.columns if any(name in row.sort_keys for row in pane.rows)]


def sorted_column(pane: Pane, order: Order) -> str | None:
    columns = sortable_columns(pane)
    return order.column if order.column in columns else next(iter(columns), None)


def next_order(pane: Pane, order: Order) -> Order:
    columns, current = sortable_columns(pane), sorted_column(pane, order)
    return Order(columns[(columns.index(current) + 1) % len(columns)]) if current else order


def descends(pane: Pane, order: Order) -> bool:
    is_name = any(isinstance(row.sort_keys.get(order.column or ""), str) for row in pane.rows)
    return (is_name or sorted_column(pane, order) in pane.least_first) == order.reverse


def sorted_rows(pane: Pane, order: Order) -> list[PaneRow]:
    """A row without the figure comes last either way."""
    column = sorted_column(pane, order) or ""

    def key(row: PaneRow) -> Any:
        return row.sort_keys.get(column)

    known = [row for row in pane.rows if key(row) is not None]
    unknown = [row for row in pane.rows if key(row) is None]
    return sorted(known, key=key, reverse=descends(pane, order)) + unknown
