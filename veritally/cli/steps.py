"""A month-end run's journal, for a terminal: its totals, and then each step."""

from collections.abc import Iterator, Sequence

from adjustments.planning import PlannedMove
from adjustments.steps import PlannedStep, net_journals
from ledger.accounts import Chart
from veritally.cli.context import Context, table
from veritally.core.money import cents_text
from veritally.core.text import printable


def step_lines(context: Context, steps: Sequence[PlannedStep]) -> Iterator[str]:
    chart = Chart(context.tenant)
    if sum(bool(step.moves) for step in steps) > 1:
        yield "\nIn all, net"
        yield _journal(chart, [move for step in steps for move in step.moves])
    for step in steps:
        amount = f": {cents_text(step.amount_cents, grouped=True)}" if step.moves else ""
        yield "\n" + printable(step.title + amount)
        if step.note:
            yield printable(step.note)
        if step.moves:
            yield _journal(chart, step.moves)


def _journal(chart: Chart, moves: Sequence[PlannedMove]) -> str:
    rows = [
        (month, chart.label(coding), *((amount, None) if cents > 0 else (None, amount)))
        for month, lines in net_journals(moves).items()
        for coding, cents in lines
        for amount in [cents_text(abs(cents), grouped=True)]
    ]
    return table(["Posted in", "Account", "Debit", "Credit"], rows, numbers=["Debit", "Credit"])
