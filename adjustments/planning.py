"""Working out, position by position, what a reclassification would move."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from math import gcd
from typing import Any, NamedTuple

from adjustments.position_balances import (
    MAX_SCOPES,
    PositionBalance,
    Scope,
    Selection,
    cleaned_scope,
    position_balances,
)
from adjustments.splits import MAX_TARGETS, Target, amount_named, parse_cents, parse_target, target_totals
from ledger.accounts import Chart
from ledger.periods import Lock, Periods
from ledger.redirection import Redirection, redirect
from veritally.core.codings import account_of, applied
from veritally.core.days import month_end_or_today, parse_day, parse_month
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, Refused
from veritally.core.hashing import fingerprint
from veritally.core.money import apportion, cents_text, smallest_cents
from veritally.core.patterns import literal
from veritally.core.text import required_text
from veritally.policies.rules import Rule, current_rules
from veritally.tenants.models import Tenant

REVERSING = "reversing"


@dataclass(frozen=True)
class Reclassification:
    selection: Selection
    targets: tuple[Target, ...]
    amount_cents: int | None = None
    day: date | None = None
    rule_name: str | None = None
    """Also send such spend to the target from now on, under this name."""

    def as_json(self) -> dict[str, Any]:
        return {
            "from": self.selection.account,
            "months": list(self.selection.months),
            "scopes": [dict(scope) for scope in self.selection.scopes],
            "position": self.selection.position,
            "to": list(map(str, self.targets)),
            "amount": None if self.amount_cents is None else cents_text(self.amount_cents),
            "date": self.day and self.day.isoformat(),
            "rule": self.rule_name,
        }


class PlannedMove(NamedTuple):
    """Requests store these as JSON arrays, so the order of the fields is part of the stored format."""

    position: int | None
    month: str
    provider: str
    agent: str | None
    principal: str | None
    model: str | None
    ts: str
    from_account: str
    to_account: str
    amount_cents: int
    part: str | None = None
    """Of a true-up, which part of the invoice this is. Of an accrual, REVERSING on its second half."""
    step: str | None = None
    """The step of a month-end run that it belongs to."""


def amount_of(plan: Sequence[PlannedMove]) -> list[int]:
    """The cents that make up a request's amount."""
    return [move.amount_cents for move in plan if move.part != REVERSING]


def in_open_period(plan: Sequence[PlannedMove], lock: Lock) -> list[PlannedMove]:
    opens = lock.first_open_day
    return [move._replace(ts=opens) if move.ts < opens else move for move in plan]


def at_month_end(plan: Sequence[PlannedMove], today: date) -> list[PlannedMove]:
    """For a reversal: spend that came in since may have joined these positions, up to the month's end."""
    return [move._replace(ts=max(move.ts, month_end_or_today(move.month, today).isoformat())) for move in plan]


def parse_reclassification(
    source: str,
    targets: Sequence[str],
    *,
    currency: str | None = None,
    months: Sequence[str] = (),
    scopes: Sequence[Scope] = (),
    position: int | None = None,
    amount: str | None = None,
    day: str | None = None,
    rule_name: str | None = None,
) -> Reclassification:
    """A request from the text that any interface is given. Typed amounts are held to `currency`."""
    return Reclassification(
        Selection(source, tuple(months), tuple(scopes), position),
        tuple(parse_target(target, currency) for target in targets),
        None if amount is None else parse_cents(amount, currency),
        None if day is None else parse_day(day),
        None if rule_name is None else required_text(rule_name, "rule's name", 200),
    )


def from_json(terms: dict[str, Any]) -> Reclassification:
    """The inverse of `as_json`."""
    selection = {name: terms[name] for name in ("months", "scopes", "position", "amount")}
    return parse_reclassification(terms["from"], terms["to"], **selection, day=terms["date"], rule_name=terms["rule"])


def plan_digest(plan: Sequence[PlannedMove]) -> str:
    return fingerprint(*map(tuple, plan))


def source_pattern(chart: Chart, text: str) -> str:
    if not account_of(source := chart.pattern(text, assets=True)):
        raise InvalidInput(f"Name the account that the spend is on, as in 6000{source}.", code="unknown_account")
    return source


def cleaned(chart: Chart, asked: Reclassification) -> Reclassification:
    """The same request, with codings and values as they are stored."""
    if not 1 <= len(asked.targets) <= MAX_TARGETS:
        raise InvalidInput(f"Name between 1 and {MAX_TARGETS} accounts to move the spend to.")
    if max(len(asked.selection.scopes), len(asked.selection.months)) > MAX_SCOPES:
        raise InvalidInput(f"Select at most {MAX_SCOPES} rows at once, or select by a filter.")
    source = source_pattern(chart, asked.selection.account)
    targets = tuple(replace(target, account=chart.pattern(target.account, assets=True)) for target in asked.targets)
    codes = [target.account for target in targets]
    if source in codes:
        raise InvalidInput(f"The spend is on {chart.label(source)} already. To leave some there, give an amount.")
    if len(set(codes)) < len(codes):
        raise InvalidInput("Name each target account once.")
    if asked.rule_name and len(codes) > 1:
        raise InvalidInput("A rule sends spend to one account, so a split cannot become a rule.")
    if asked.rule_name and (account := chart.accounts.get(account_of(codes[0]))) and account not in chart.expenses():
        raise InvalidInput("A rule sends spend to an expense account. To capitalise it each month, add an allocation.")
    selection = replace(
        asked.selection,
        account=source,
        months=tuple(sorted(set(map(parse_month, asked.selection.months)))),
        scopes=tuple(map(cleaned_scope, asked.selection.scopes)),
    )
    return replace(asked, selection=selection, targets=targets)


def redirection(rules: Sequence[Rule], asked: Reclassification) -> Redirection:
    """What its rule does to these rules. One is wanted for each thing selected, whatever its month."""
    wanted: list[Rule] = []
    for scope in asked.selection.scopes or ({},):
        match = {name: literal(scope[name] or "") for name in DIMENSIONS if name in scope}
        if asked.rule_name and (rule := Rule(asked.rule_name, asked.targets[0].account, match)) not in wanted:
            wanted.append(rule)
    return redirect(rules, asked.selection.account, wanted)


def plan_reclassification(tenant: Tenant, chart: Chart, asked: Reclassification) -> list[PlannedMove]:
    """`asked` has been through `cleaned`."""
    source = asked.selection.account
    balances = [
        balance
        for balance in position_balances(tenant, asked.selection)
        if any(applied(target.account, balance.coding) != balance.coding for target in asked.targets)
    ]
    if not balances:
        raise Refused(f"Nothing remains on {chart.label(source)} for that selection.", code="nothing_to_move")
    if asked.rule_name and (refusal := redirection(current_rules(tenant), asked).refusal):
        raise refusal
    available = sum(balance.cents for balance in balances)
    total = next(c for c in (asked.amount_cents, amount_named(asked.targets), available) if c is not None)
    # Whole yen stay whole. Fractions that are on the books already can only be shared out as fractions.
    smallest = gcd(smallest_cents(tenant.currency), total, *(balance.cents for balance in balances))
    totals = target_totals(total, asked.targets, smallest)
    if total == 0 and (asked.amount_cents is not None or len(totals) > 1):
        raise InvalidInput("There is nothing to split: the amount is zero.")
    if not within(total, available):
        raise Refused(
            f"Cannot move {cents_text(total, grouped=True)}: {cents_text(available, grouped=True)} remains "
            f"on {chart.label(source)} for that selection.",
            code="more_than_remains",
            remaining=cents_text(available),
        )
    left = [balance.cents for balance in balances]
    if total != available:
        left = _share_out(total, [cents if cents * total > 0 else 0 for cents in left], balances, smallest)
    days = _days(tenant, [balance for balance, cents in zip(balances, left, strict=True) if cents], asked.day)

    moves = []
    for number, (target, cents) in enumerate(zip(asked.targets, totals, strict=True), 1):
        parts = left if number == len(totals) else _share_out(cents, left, balances, gcd(smallest, *totals))
        left = [whole - part for whole, part in zip(left, parts, strict=True)]
        moves += [
            PlannedMove(
                b.position, b.month, b.provider, b.agent, b.principal, b.model, days[b.month, b.agent], b.coding,
                to, part,
            )
            for b, part in zip(balances, parts, strict=True)
            if part and (to := applied(target.account, b.coding)) != b.coding
        ]  # fmt: skip
    for coding in {move.to_account for move in moves}:
        chart.complete(coding)
    return in_open_period(moves, Periods(tenant).lock())


def _share_out(
    total: int, weights: Sequence[int], balances: Sequence[PositionBalance], smallest: int, depth: int = 0
) -> list[int]:
    """Apportion by month, then agent, then position, so that every level is within a cent of its share."""
    if depth == 2:
        return apportion(total, weights, smallest)
    groups = defaultdict(list)
    for index, balance in enumerate(balances):
        groups[balance.agent if depth else balance.month].append(index)
    group_totals = apportion(total, [sum(weights[index] for index in group) for group in groups.values()], smallest)
    parts = [0] * len(weights)
    for group, group_total in zip(groups.values(), group_totals, strict=True):
        shares = _share_out(group_total, [weights[i] for i in group], [balances[i] for i in group], smallest, depth + 1)
        for index, share in zip(group, shares, strict=True):
            parts[index] = share
    return parts


def _days(
    tenant: Tenant, balances: Sequence[PositionBalance], chosen: date | None
) -> dict[tuple[str, str | None], str]:
    """The date of each month's and agent's adjustments."""
    latest = max(balance.last_posted for balance in balances)
    if chosen and chosen < latest:
        raise Refused(f"The date cannot be before {latest}, the latest entry that it moves.", code="date_too_early")
    today, days = tenant.today(), dict[tuple[str, str | None], str]()
    if chosen and chosen > max(today, latest):
        limit = f"today, {today}" if latest <= today else f"{latest}, the latest entry that it moves"
        raise Refused(f"The date cannot be after {limit}.", code="date_too_late")
    for balance in balances:
        day = chosen or max(month_end_or_today(balance.month, today), balance.last_posted)
        key = (balance.month, balance.agent)
        days[key] = max(days.get(key, ""), day.isoformat())
    return days


def still_there(plan: Sequence[PlannedMove], balances: Sequence[PositionBalance]) -> bool:
    """Whether the plan takes no more than remains, from any position or from the whole selection."""
    taken = Counter[tuple[int | None, str]]()
    for move in plan:
        taken[move.position, move.from_account] += move.amount_cents
    remaining = Counter[tuple[int | None, str]]({(each.position, each.coding): each.cents for each in balances})
    pairs = [(taken.total(), remaining.total()), *((cents, remaining[place]) for place, cents in taken.items())]
    return all(within(cents, there) for cents, there in pairs)


def within(cents: int, there: int) -> bool:
    return min(0, there) <= cents <= max(0, there)
