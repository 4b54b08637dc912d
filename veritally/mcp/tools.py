"""The tools. Their docstrings are what an agent reads. None of them approves anything.

The SDK reads a JSON number as a float, so every amount is a string here.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from adjustments.planning import parse_reclassification
from adjustments.services import reclassify
from ledger.accounts import Chart
from veritally.audit.brief import shown_to
from veritally.audit.status import chain_status, verify_now
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text
from veritally.core.text import quoted
from veritally.gate import services as gate
from veritally.gate.answers import find_answer
from veritally.gate.calls import parse_call
from veritally.ingest import live
from veritally.reports.filters import parse_filters
from veritally.reports.queries.balances import balances_json, parse_split
from veritally.reports.queries.spend import MEASURES, groupings, spend_by, sum_of
from veritally.reports.segments import segments_json
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

MAX_SPEND_ROWS = 1000

Json = dict[str, Any]
Month = Annotated[str | None, Field(description="YYYY-MM, instead of from_day and to_day.")]
Day = Annotated[str | None, Field(description="YYYY-MM-DD, included.")]
Account = Annotated[str | None, Field(description="An account's code, or a coding such as 6000/SALES.")]
Values = Annotated[list[str] | None, Field(description='Segment values as "KEY=CODE"; "KEY=-" for spend without one.')]
Name = Annotated[str | None, Field(description='Only spend with exactly this value; "" for spend without one.')]
Key = Annotated[str | None, Field(description="Any unique text. Repeating the call with it does nothing more.")]
AnswerId = Annotated[int, Field(description="The `id` that ask_gate returned.", ge=1, le=2**53)]
_MONEY = 'A decimal in a string, such as "0.25".'


class UsageItem(BaseModel):
    model_config = ConfigDict(extra="forbid")

    timestamp: str | None = Field(None, description="ISO 8601. This or `date` is required.")
    date: str | None = None
    cost: str | None = Field(None, description=f"{_MONEY} Without it, the tokens are priced.")
    id: str | None = Field(None, description="With an id, sending the call again adds nothing.")
    reservation: int | None = Field(None, description="From ask_gate. The names left out are taken from it.")
    provider: str | None = None
    model: str | None = None
    agent: str | None = None
    principal: str | None = None
    gl: str | None = Field(None, description="The account or coding to charge. The default is what the rules give.")
    currency: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = Field(None, description="Part of the input.")
    cache_write_tokens: int | None = Field(None, description="Part of the input.")
    service_tier: str | None = None


CALLER: ContextVar[Callable[[], tuple[Tenant, Actor]]] = ContextVar("caller")
"""Whose books a tool works in, and as whom. Each transport sets it before it serves."""


def caller(*permissions: Permission) -> tuple[Tenant, Actor]:
    """The caller, who must have one of these permissions. The decision chain shows that they came through MCP."""
    tenant, actor = CALLER.get()()
    if not any(map(actor.can, permissions)):
        actor.require(permissions[0])
    return tenant, actor.through_mcp()


def verify_ledger() -> Json:
    """Walk the ledger, adjustments and decision chains from the start. `valid` is true only if all is intact."""
    tenant, _ = caller(Permission.READ)
    return verify_now(tenant).report


def balances(
    month: Month = None,
    from_day: Day = None,
    to_day: Day = None,
    account: Account = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    segment: Values = None,
    by: Annotated[list[str] | None, Field(description="The keys of segments to split each account by.")] = None,
) -> Json:
    """The trial balance, beside the chains' status. `balance` is debit less credit within the period."""
    reader = Reader(*caller(Permission.READ_OWN))
    period = {"month": month, "from": from_day, "to": to_day, "account": account, "segment": segment}
    filters = parse_filters(reader, period | _scope(agent, principal, model, provider))
    return balances_json(reader, filters, parse_split(reader, by)) | {
        "verification": shown_to(reader.actor, chain_status(reader.tenant)).as_json()
    }


def spend(
    by: Annotated[
        str, Field(description="account, agent, principal, model, provider, or a segment's key.")
    ] = "account",
    month: Month = None,
    from_day: Day = None,
    to_day: Day = None,
    account: Account = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    segment: Values = None,
) -> Json:
    """Spend month by month along one dimension, largest first: as posted, reclassified, and net."""
    reader = Reader(*caller(Permission.READ_OWN))
    period = {"month": month, "from": from_day, "to": to_day, "account": account, "segment": segment}
    if by not in (known := groupings(Chart(reader))):
        raise InvalidInput(f"Spend is grouped by {', '.join(known)}, not by {quoted(by)}.")
    rows = spend_by(reader, parse_filters(reader, period | _scope(agent, principal, model, provider)), by)
    return {
        "currency": reader.tenant.currency,
        "rows": [
            {by: row.key, "label": row.label, "month": row.period} | {m: cents_text(getattr(row, m)) for m in MEASURES}
            for row in sorted(rows, key=lambda row: -abs(row.net))[:MAX_SPEND_ROWS]
        ],
        "rows_left_out": max(0, len(rows) - MAX_SPEND_ROWS),
        "total": {measure: cents_text(sum_of(rows, measure)) for measure in MEASURES},
    }


def segments() -> Json:
    """The segments, such as department, with their values. A coding is an account and these in order: 6000/SALES."""
    return segments_json(Reader(*caller(Permission.READ_OWN)))


def record_usage(calls: list[UsageItem], feed: str | None = None) -> Json:
    """Book what calls cost, all or none. Rows counted as `held` are stored, but wait for a person."""
    tenant, actor = caller(Permission.SEND_USAGE)
    items = [call.model_dump(exclude_none=True) for call in calls]
    return live.record_usage(tenant, actor, body=items, feed=feed).as_json()


def ask_gate(
    agent: str,
    model: str,
    estimate: Annotated[str, Field(description=f"The expected cost in the books' currency. {_MONEY}")],
    principal: str | None = None,
    provider: str | None = None,
    gl: Account = None,
    idempotency_key: Key = None,
) -> Json:
    """Ask before spending, and go ahead only if `decision` is allow. Then give `reservation` to record_usage.

    On needs_approval a person must decide: poll check_gate. On deny, or on any error, do not make the call.
    """
    tenant, actor = caller(Permission.SEND_USAGE)
    call = parse_call(agent=agent, model=model, estimate=estimate, principal=principal, provider=provider, gl=gl)
    return gate.ask(tenant, actor, call=call, key=idempotency_key).as_json()


def check_gate(id: AnswerId) -> Json:
    """Where an answer of the gate stands now, as when a person has had time to approve or deny it."""
    return find_answer(*caller(Permission.SEND_USAGE, Permission.READ), id).as_json()


def release_reservation(id: AnswerId) -> Json:
    """Give back what the gate reserved for a call that will not be made."""
    return gate.release(*caller(Permission.SEND_USAGE), answer=id).as_json()


def propose_reclassification(
    from_account: Annotated[str, Field(description="The account or coding that the spend is on.")],
    to: Annotated[list[str], Field(description='Targets such as "6000", "6000/SALES", "6000=60%" or "6000=12.50".')],
    reason: str,
    months: Annotated[list[str] | None, Field(description="Usage months as YYYY-MM. The default is all.")] = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    amount: Annotated[str | None, Field(description=f"{_MONEY} The default is all that remains.")] = None,
    idempotency_key: Key = None,
) -> Json:
    """Propose moving spend between accounts. Nothing is posted until a person approves it on the Approvals page."""
    tenant, actor = caller(Permission.PREPARE)
    scope = _scope(agent, principal, model, provider)
    asked = parse_reclassification(
        from_account, to, currency=tenant.currency, months=months or (), scopes=[scope], amount=amount
    )
    return reclassify(tenant, actor, asked=asked, reason=reason, key=idempotency_key, proposal=True).as_json()


def _scope(agent: str | None, principal: str | None, model: str | None, provider: str | None) -> dict[str, str | None]:
    given = {"agent": agent, "principal": principal, "model": model, "provider": provider}
    return {name: value for name, value in given.items() if value is not None}


READING = (verify_ledger, balances, spend, segments, check_gate)
WRITING = (record_usage, ask_gate, release_reservation, propose_reclassification)
