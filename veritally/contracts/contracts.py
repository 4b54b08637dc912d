"""Contracts as they stand: their terms, their schedules, and the codings that bear each month."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from adjustments.requests import posted_reversals, request_states
from ledger.accounts import Chart
from veritally.allocations.drivers import weights
from veritally.contracts.models import ContractVersion
from veritally.contracts.schedule import respread
from veritally.core.codings import applied
from veritally.core.errors import NotFound
from veritally.core.money import apportion, cents_from_text, cents_text, smallest_cents
from veritally.core.text import counted, quoted
from veritally.tenants.models import Tenant


class Split(NamedTuple):
    cents: dict[str, int]
    """By coding."""
    note: str | None = None
    """Why the driver could not split it. It is then all on the contract's own coding."""
    waits: bool = False
    """That coding cannot be posted to."""


@dataclass(frozen=True)
class Contract:
    tenant: Tenant
    versions: Sequence[ContractVersion]
    withdrawn: Sequence[tuple[str, int]] = ()
    """For each change that was reversed: its first month, and the decision that reversed it."""

    @property
    def terms(self) -> ContractVersion:
        return self.versions[-1]

    @property
    def number(self) -> int:
        return self.terms.contract

    @property
    def step(self) -> str:
        return f"contract {self.number}"

    @cached_property
    def schedule(self) -> dict[str, int]:
        found, smallest = dict[str, int](), smallest_cents(self.tenant.currency)
        for each in self.versions:
            found = respread(found, each.from_month, each.amount_cents, each.start, each.end, smallest)
        return found

    def terms_in(self, month: str) -> ContractVersion:
        return next((each for each in reversed(self.versions) if each.from_month <= month), self.versions[0])

    def recoded(self, month: str) -> int:
        """The decision that last gave the month its terms."""
        return max([self.terms_in(month).decision, *(decision for first, decision in self.withdrawn if first <= month)])

    def split(self, chart: Chart, month: str) -> Split:
        terms, cents, why = self.terms_in(month), self.schedule.get(month, 0), None
        if not cents:
            return Split({})
        if terms.driver:
            figures = Counter[str]()
            for pattern, weight in weights(self.tenant, terms.driver, month).items():
                figures[applied(pattern, terms.target)] += weight
            incomplete = next((coding for coding in figures if chart.lacking(coding)), None)
            if figures and not incomplete:
                parts = apportion(cents, list(figures.values()), smallest_cents(self.tenant.currency))
                return Split({coding: part for coding, part in zip(figures, parts, strict=True) if part})
            fault = f"gives {incomplete}, which lacks a required value" if incomplete else "has no figures"
            why = f"The driver {quoted(terms.driver)} {fault}"
        if lacking := chart.lacking(terms.target):
            why = why or f"{terms.target} needs a value for {' and '.join(each.name for each in lacking)}"
        return Split({terms.target: cents}, why, waits=bool(lacking))

    def as_json(self) -> dict[str, Any]:
        terms = self.terms
        return {
            "contract": self.number,
            "name": terms.name,
            "provider": terms.provider,
            "amount": cents_text(terms.amount_cents),
            "start": terms.start.isoformat(),
            "end": terms.end.isoformat(),
            "to": terms.target,
            "driver": terms.driver,
            "in_arrears": terms.in_arrears,
            "seats": terms.seats,
        }


def standing_contracts(tenant: Tenant) -> list[Contract]:
    versions, withdrawn = defaultdict(list), defaultdict(list)
    stored = list(ContractVersion.of(tenant).order_by("seq"))
    reversals = posted_reversals(tenant).filter(reverses__in=[version.request for version in stored])
    reversed_in = (
        {state.request.reverses: state.outcome for state in request_states(tenant, reversals)} if stored else {}
    )
    for version in stored:
        if outcome := reversed_in.get(version.request):
            withdrawn[version.contract].append((version.from_month, outcome.decision))
        else:
            versions[version.contract].append(version)
    return [Contract(tenant, each, withdrawn[number]) for number, each in versions.items()]


def find_contract(tenant: Tenant, text: str | int) -> Contract:
    """By number, or by name."""
    found, wanted = standing_contracts(tenant), str(text).strip().casefold()
    by_key = {each.terms.name.casefold(): each for each in found} | {str(each.number): each for each in found}
    if wanted not in by_key:
        raise NotFound(f"There is no contract {quoted(str(text))}.", command="contract list")
    return by_key[wanted]


def scheduled(tenant: Tenant, first: str, last: str) -> dict[tuple[str, str, str], int]:
    """The cents that contracts schedule in these months, both included, by month, provider and coding.

    Months to come are split by the driver's latest figures. Cloud commitments have no schedule, and are not in it.
    """
    chart, cents = Chart(tenant), Counter[tuple[str, str, str]]()
    for contract in standing_contracts(tenant):
        for month in (month for month in contract.schedule if first <= month <= last):
            for coding, part in contract.split(chart, month).cents.items():
                cents[month, contract.terms.provider, coding] += part
    return dict(cents)


def worded(terms: dict[str, Any], currency: str) -> str:
    amount = cents_text(cents_from_text(terms["amount"]), grouped=True)
    seats = f" for {counted(terms['seats'], 'seat')}" if terms["seats"] else ""
    driver = f" by {terms['driver']}" if terms["driver"] else ""
    return (
        f"{quoted(terms['name'])} with {terms['provider']} ({amount} {currency}{seats} "
        f"{'in arrears' if terms['in_arrears'] else 'paid ahead'}, {terms['start']} to {terms['end']}, "
        f"on {terms['to']}{driver})"
    )
