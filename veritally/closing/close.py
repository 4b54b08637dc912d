"""Closing a month, and asking to reopen one."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Min

from adjustments.position_balances import on_accounts
from adjustments.requests import RequestState
from adjustments.services import submit
from ledger.accounts import Chart
from ledger.models import DailyBalance, PeriodChange
from ledger.periods import Periods
from ledger.posting import posting_in
from veritally.audit.status import State, Status, verify_now
from veritally.audit.verification import verify
from veritally.chains.writer import head_hash, head_seq, tenant_lock
from veritally.closing.apps import RECORD_PARTS
from veritally.closing.checklist import checklist
from veritally.closing.findings import CHAINS, Item, details_of, reasons_of, with_waivers
from veritally.closing.reopening import ReopeningKind
from veritally.closing.walks import quick_or_recent_walk
from veritally.core.days import first_day, last_day, month_of, parse_month
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import SPEND_CHAINS, recording
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import Balance, trial_balance
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Closed:
    """A close as it was recorded, whether or not it still stands."""

    change: PeriodChange

    @cached_property
    def record(self) -> dict[str, Any]:
        return dict(json.loads(self.change.record or "{}"))

    @property
    def items(self) -> list[Item]:
        return [Item.from_json(item) for item in self.record["checklist"]]

    @property
    def balances(self) -> list[Balance]:
        sides = ("opening", "debit", "credit")
        return [
            Balance(row["code"], row["name"], row["type"], opening, debit, credit)
            for row in self.record["trial_balance"]
            for opening, debit, credit in [[cents_from_text(row[side]) for side in sides]]
        ]

    def as_json(self) -> dict[str, Any]:
        change = self.change
        return self.record | {"closed_by": change.made_by, "closed_at": change.made_at, "decision": change.decision}


def record_of(tenant: Tenant, month: str) -> Closed | None:
    """That of the month's own close, if it stands."""
    close = Periods(tenant).close_of(month)
    return Closed(PeriodChange.of(tenant).get(seq=close.seq)) if close and close.month == month else None


def chains_item(status: Status) -> Item:
    if status.state in (State.STALE, State.UNCHECKED):
        return Item(CHAINS, True, "Closing checks every chain from the start first.")
    return Item(CHAINS, status.state == State.VERIFIED, status.summary)


def walk_for_close(tenant: Tenant, actor: Actor, month: str, otherwise: Callable[[], Status] | None = None) -> Status:
    """The walk of the chains, which must hold no lock. What is written meanwhile is checked under it.

    `otherwise` stands in for a long walk, where no recent one will do.
    """
    actor.require(Permission.APPROVE)
    _refuse_out_of_turn(tenant, month)
    return quick_or_recent_walk(tenant) or (otherwise() if otherwise else verify_now(tenant))


def close_month(
    tenant: Tenant, actor: Actor, *, month: str, waivers: Mapping[str, str] | None = None, walked: Status | None = None
) -> Closed:
    """`waivers` gives reasons, as `with_waivers` takes them. A caller that holds the lock has `walked` before it."""
    actor.require(Permission.APPROVE)
    month = parse_month(month)
    reasons = {
        name: required_text(text, "reason for waiving", MAX_REASON_CHARS) for name, text in (waivers or {}).items()
    }
    walked = walked or walk_for_close(tenant, actor, month)
    with tenant_lock(tenant):
        _refuse_out_of_turn(tenant, month)
        since = walked.check.books if walked.check else None
        if problems := walked.problems or verify(tenant, since=since).as_json()["problems"]:
            raise Refused(
                f"The books fail verification, which cannot be waived. {problems[0]['message']}", code="broken"
            )
        with recording(tenant, actor, "period.close") as write:
            with posting_in(write) as posting:
                posting.sweep()
            items = with_waivers(checklist(tenant, month, chains_item(walked)), month, reasons)
            if unwaived := [finding for item in items if item.blocks for finding in item.unwaived]:
                raise Refused(
                    f"{month} is not ready to close. {details_of(unwaived)} Settle each, or waive it with a reason.",
                    option="waive",
                    code="not_ready",
                    checklist=[item.as_json() for item in items],
                )
            balances = trial_balance(Reader.unrestricted(tenant), Filters(first_day(month), last_day(month)))
            write.inputs, write.outcome = {"month": month}, "closed"
            write.reason = reasons_of(finding for item in items for finding in item.findings)
            write.result = {
                "month": month,
                "trial_balance": [balance.as_json() for balance in balances],
                "checklist": [item.as_json() for item in items],
                "heads": {
                    b: {"seq": head_seq(write.books, b), "hash": head_hash(write.books, b)} for b in SPEND_CHAINS
                },
            }
            if parts := balances_by_coding(Reader.unrestricted(tenant), month):
                write.result["codings"] = [part.as_json() for part in parts]
            write.result |= {key: part for key, of in RECORD_PARTS.items() if (part := of(tenant, month))}
            change = {
                "kind": PeriodChange.Kind.CLOSE.value,
                "month": month,
                "closed_through": last_day(month),
                "record": json.dumps(write.result, ensure_ascii=False),
                "reason": write.reason,
            }
            seq = write.add(PeriodChange, [change | {"made_by": actor.label, "made_at": write.now}])
    return Closed(PeriodChange.of(tenant).get(seq=seq))


def balances_by_coding(reader: Reader, month: str) -> list[Balance]:
    """Those with any figure. A tenant without segments has none."""
    segments = Chart(reader.tenant).segments
    parts = trial_balance(reader, Filters(first_day(month), last_day(month)), segments) if segments else []
    return [part for part in parts if part.opening or part.debit or part.credit]


def next_to_close(tenant: Tenant) -> str | None:
    """The first open month with spend."""
    days = DailyBalance.of(tenant).filter(on_accounts("account", [each.code for each in Chart(tenant).bearers()]))
    if through := Periods(tenant).lock().through:
        days = days.filter(day__gt=through)
    first = days.aggregate(day=Min("day"))["day"]
    return month_of(first) if first else None


def out_of_turn(tenant: Tenant, month: str) -> Refused | None:
    if Periods(tenant).lock().covers(month):
        return Refused(f"{month} is already closed.", code="already_closed")
    if last_day(month) >= tenant.today():
        return Refused(f"{month} has not ended, so it cannot be closed yet.", code="not_ended")
    if (first := next_to_close(tenant)) and first < month:
        return Refused(f"Months close in order. Close {first} first.", code="out_of_order")
    return None


def _refuse_out_of_turn(tenant: Tenant, month: str) -> None:
    if refusal := out_of_turn(tenant, month):
        raise refusal


def request_reopening(tenant: Tenant, actor: Actor, *, month: str, reason: str, key: str | None = None) -> RequestState:
    """It takes effect at once in single-person mode, and otherwise when a second person approves."""
    if tenant.single_person:
        actor.require(Permission.APPROVE)
    month = parse_month(month)
    closes = PeriodChange.of(tenant).filter(month=month, kind=PeriodChange.Kind.CLOSE)
    close = closes.order_by("seq").values_list("seq", flat=True).last()
    terms = {"month": month, "close": close}
    return submit(tenant, actor, kind=ReopeningKind.name, terms=terms, reason=reason, key=key)
