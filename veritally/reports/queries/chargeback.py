"""A chargeback statement: what one account or one agent bears in a period, net of reclassifications."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import Sum

from adjustments.kinds.posted import PostedKinds
from ledger.accounts import Chart
from ledger.models import INVOICE_SOURCE, ROUNDING_SOURCE, Position
from veritally.chains import engine
from veritally.core.codings import account_of
from veritally.core.errors import InvalidInput
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.queries.spend import MEASURES
from veritally.reports.segments import segment_columns
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Charge:
    coding: str
    account: str
    """Its label."""
    agent: str
    provider: str
    item: str
    """The model, or what else it is for."""
    posted: int
    reclassified: int

    @property
    def net(self) -> int:
        return self.posted + self.reclassified


def statement_title(chart: Chart, filters: Filters) -> str | None:
    """Whom the filter makes a statement for, if anyone."""
    names = [chart.expense(filters.account).label] if filters.account else []
    names += [name_of("agent", filters.scope["agent"])] if "agent" in filters.scope else []
    return ", ".join(names) or None


def charges(reader: Reader, filters: Filters) -> list[Charge]:
    """Largest first. They add up to the Spend report's figures for the same filter."""
    sums = defaultdict[tuple[str, str | None, str, str], list[int]](lambda: [0, 0])
    with engine.snapshot():
        chart, kinds = Chart(reader), PostedKinds(reader.tenant)
        sides = Sides(reader, filters, chart.expenses())
        entries = filters.entries(reader).filter(sides.on("account"))
        groups = entries.values_list("account", "agent", "provider", "model", "source", "policy")
        for account, agent, provider, model, source, policy, cents in groups.annotate(Sum("amount_cents")):
            sums[account, agent, provider, _item(source, policy) or name_of("model", model)][0] += cents
        positions = reader.of(Position).filter(source__in=(INVOICE_SOURCE, ROUNDING_SOURCE))
        items = {seq: _item(source, policy) for seq, source, policy in positions.values_list("seq", "source", "policy")}
        for move in filters.moves(reader).iterator():
            if move.position is None:
                item, measure = kinds.label_of(move), 0
            else:
                item, measure = items.get(move.position) or name_of("model", move.model), 1
            for account, sign in ((move.to_account, 1), (move.from_account, -1)):
                if account in sides:
                    sums[account, move.agent, move.provider, item][measure] += sign * move.amount_cents
    found = [
        Charge(account, chart.label(account), name_of("agent", agent), provider, item, *cents)
        for (account, agent, provider, item), cents in sums.items()
        if any(cents)
    ]
    return sorted(found, key=lambda charge: (-charge.net, charge.account, charge.agent, charge.provider, charge.item))


def _item(source: str, policy: str | None) -> str | None:
    return {INVOICE_SOURCE: f"Invoice {policy}", ROUNDING_SOURCE: "Rounding"}.get(source)


def chargeback_table(reader: Reader, filters: Filters) -> Table:
    if statement_title(chart := Chart(reader), filters) is None:
        raise InvalidInput("A chargeback statement is for one account or one agent. Choose it.", option="account")
    columns = [Column("Account", width=30), Column("Agent", width=26), Column("Provider"), Column("For", width=30)]
    figures = money_columns(*MEASURES.values())
    rows = [
        (
            chart.label(account_of(c.coding)), c.agent, c.provider, c.item, *chart.values_of(c.coding).values(),
            c.posted, c.reclassified, c.net,
        )
        for c in charges(reader, filters)
    ]  # fmt: skip
    return Table("Chargeback", [*columns, *segment_columns(chart.segments, [*columns, *figures]), *figures], rows)
