"""Each schedule against what is posted, and all of them against the prepaid account."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import F, Sum

from ledger.models import CLEARING, DailyBalance
from ledger.periods import Periods
from veritally.chains import engine
from veritally.contracts.account import prepaid_code
from veritally.contracts.commitments import Commitment, standing_commitments
from veritally.contracts.contracts import Contract, standing_contracts
from veritally.contracts.postings import Posting, paid, postings, used, used_by_month
from veritally.core.days import last_day
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant


class ScheduleLine(NamedTuple):
    """Cents."""

    month: str
    planned: int
    posted: int
    left: int
    """Of the contract's amount after this month, as planned."""
    closed: bool

    def as_json(self) -> dict[str, Any]:
        amounts = {"planned": self.planned, "posted": self.posted, "left": self.left}
        return {"month": self.month} | {name: cents_text(cents) for name, cents in amounts.items()}


class Balance(NamedTuple):
    """What is prepaid at a month's end, in cents."""

    step: str
    name: str
    provider: str
    by_schedule: int
    in_books: int
    postings: Sequence[Posting]


@dataclass(frozen=True)
class Tie:
    account: str
    balances: list[Balance]
    """Of each contract that is paid ahead, and each commitment."""
    in_account: int


def schedule_lines(contract: Contract) -> list[ScheduleLine]:
    by_month, lock = used_by_month(postings(contract.tenant)[contract.step]), Periods(contract.tenant).lock()
    lines, left = [], contract.terms.amount_cents
    for month in sorted({*contract.schedule, *(month for month, some in by_month.items() if used(some))}):
        left -= (planned := contract.schedule.get(month, 0))
        lines.append(ScheduleLine(month, planned, used(by_month[month]), left, lock.covers(month)))
    return lines


def account_balance(tenant: Tenant, account: str, month: str) -> int:
    days = DailyBalance.of(tenant).filter(account=account, day__lte=last_day(month))
    return int(days.aggregate(cents=Sum(F("debit_cents") - F("credit_cents")))["cents"] or 0)


def prepaid_tie(tenant: Tenant, month: str) -> Tie:
    with engine.snapshot():
        posted, account, end = postings(tenant), prepaid_code(tenant), last_day(month)
        contracts = {each.step: each for each in standing_contracts(tenant)}
        commitments = {each.step: each for each in standing_commitments(tenant, posted)}
        in_account = account_balance(tenant, account, month)
    balances = []
    for step in dict.fromkeys([*contracts, *commitments, *posted]):
        some = [each for each in posted[step] if each.day <= end and account in (each.debit, each.credit)]
        in_books = paid(some) - used(some)
        if commitment := commitments.get(step):
            due = _of_commitment(commitment, some, month)
            balances.append(Balance(step, commitment.id, commitment.provider, due, in_books, some))
        elif (contract := contracts.get(step)) and not contract.terms.in_arrears:
            due = _of_contract(contract, some, month)
            balances.append(Balance(step, contract.terms.name, contract.terms.provider, due, in_books, some))
        elif some:  # It was reversed, perhaps in a later month.
            balances.append(
                Balance(step, f"{step.capitalize()} (reversed)", some[0].provider, in_books, in_books, some)
            )
    return Tie(account, balances, in_account)


def _of_contract(contract: Contract, posted: Sequence[Posting], through: str) -> int:
    """One that was entered after the month had closed is in none of that month's figures."""
    return paid(posted) - sum(cents for month, cents in contract.schedule.items() if month <= through) if posted else 0


def _of_commitment(commitment: Commitment, posted: Sequence[Posting], through: str) -> int:
    brought_in = paid(each for each in posted if each.credit != CLEARING)
    return commitment.balance(through) - commitment.brought_in + brought_in if commitment.has_purchase(through) else 0


def untied(tenant: Tenant, month: str) -> list[tuple[str, int, int]]:
    """What does not tie at the month's end: its name, the schedule's cents, and the books'."""
    tie = prepaid_tie(tenant, month)
    found = [(each.name, each.by_schedule, each.in_books) for each in tie.balances]
    found.append((f"Other postings on {tie.account}", 0, tie.in_account - sum(each.in_books for each in tie.balances)))
    return [each for each in found if each[1] != each[2]]
