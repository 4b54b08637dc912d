"""The rises and falls that a request lists, as the cells that its page and its command show."""

from decimal import Decimal
from typing import Any, NamedTuple

from veritally.core.text import counted
from veritally.reports.names import name_of

_NAMES = ("Usage month", "Provider", "Account", "Agent", "Principal", "Model")
FIGURES = ("Falls by", "Rises by")


class MovementTable(NamedTuple):
    headers: tuple[str, ...]
    lines: list[list[str]]
    sums: list[list[str]]
    """The lines that are not shown, and the total: each a label and the two figures."""


def movement_table(movements: dict[str, Any] | None) -> MovementTable | None:
    if not (movements and movements["lines"]):
        return None
    lines = [[*_names(line), *_figures(line)] for line in movements["lines"]]
    sums = [[counted(rest["lines"], "smaller line"), *_figures(rest)]] if (rest := movements["rest"]) else []
    return MovementTable((*_NAMES, *FIGURES), lines, [*sums, ["Total", *_figures(movements["total"])]])


def _names(line: dict[str, Any]) -> list[str]:
    whose = [
        name_of(name, line[name]) if (count := line.get(f"{name}s", 1)) == 1 else f"({counted(count, name)})"
        for name in ("agent", "principal", "model")
    ]
    return [line["month"], line["provider"], line["account"], *(["(true-up)", "", ""] if line["true_up"] else whose)]


def _figures(line: dict[str, Any]) -> list[str]:
    return [f"{amount:,f}" if amount else "" for amount in (Decimal(line["falls"]), Decimal(line["rises"]))]
