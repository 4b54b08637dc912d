"""A month-end run as pages show it: its totals, and then each step. parts/run_journal.html lays it out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from adjustments.planning import PlannedMove
from adjustments.steps import PlannedStep, net_journals
from ledger.accounts import Chart
from veritally.core.codings import account_of

MAX_OPEN_LINES = 30
"""A journal with more is summed by account, and its codings are folded away."""


def run_journal(chart: Chart, steps: Sequence[PlannedStep]) -> dict[str, Any]:
    shown = [(step, step.amount_cents, _journals(chart, step.moves)) for step in steps]
    totals, amount = _journals(chart, (move for step in steps for move in step.moves)), sum(each[1] for each in shown)
    return {"amount": amount, "totals": totals, "steps": shown, "is_netted": totals and totals[0]["total"] < amount}


def _journals(chart: Chart, moves: Iterable[PlannedMove]) -> list[dict[str, Any]]:
    journals = []
    for month, lines in net_journals(moves).items():
        debits, credits = Counter[str](), Counter[str]()
        for coding, cents in lines:
            (debits if cents > 0 else credits)[account_of(coding)] += cents
        by_account = _lines(chart, [*debits.items(), *credits.items()]) if lines[MAX_OPEN_LINES:] else []
        journals.append(
            {"month": month, "lines": _lines(chart, lines), "accounts": by_account, "total": debits.total()}
        )
    return journals


def _lines(chart: Chart, lines: Iterable[tuple[str, int]]) -> list[tuple[str, int | None, int | None]]:
    return [(chart.label(code), cents if cents > 0 else None, -cents if cents < 0 else None) for code, cents in lines]
