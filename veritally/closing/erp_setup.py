"""How a tenant's ERP takes our journals: from when, in what form, and under which accounts."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from django.db.models import QuerySet

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect, GuardedKind
from ledger.accounts import Chart
from ledger.models import Account
from veritally.closing.models import Batch, BatchWithdrawal, ErpSetup
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput, Refused
from veritally.core.text import printable, quoted, required_text
from veritally.decisions.services import recording
from veritally.reports.writers.csv_writer import runs_as_formula
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

DATE_ORDERS = {"mdy": "%m/%d/%Y", "dmy": "%d/%m/%Y", "ymd": "%Y-%m-%d"}
_LABELS = {
    "start": "first month",
    "date_order": "date order",
    "tax_rate": "Xero tax rate",
    "subsidiary": "NetSuite subsidiary",
    "netsuite_by_name": "NetSuite accounts by name",
}


@dataclass(frozen=True)
class Setup:
    start: str | None = None
    """The first usage month that the ERP takes from us. What came before is expensed there already."""
    date_order: str | None = None
    """With none, each ERP's usual order."""
    tax_rate: str = "Tax Exempt"
    subsidiary: str | None = None
    netsuite_by_name: bool = False
    mapping: dict[str, dict[str, str]] = field(default_factory=dict)
    """By our code, the ERP's `code` and `name` where they differ from ours."""

    def mapped(self, account: Account) -> tuple[str, str]:
        theirs = self.mapping.get(account.code, {})
        return theirs.get("code", account.code), theirs.get("name", account.name)


def current_setup(tenant: Tenant) -> Setup:
    latest = ErpSetup.of(tenant).order_by("-seq").first()
    return Setup(**json.loads(latest.document)) if latest else Setup()


def active_batches(tenant: Tenant) -> QuerySet[Batch]:
    return Batch.of(tenant).exclude(seq__in=BatchWithdrawal.of(tenant).values("batch")).order_by("seq")


def change_setup(
    tenant: Tenant, actor: Actor, *, accounts: Mapping[str, Mapping[str, str]] | None = None, **settings: Any
) -> Setup:
    """Empty text puts a setting, or an account's `code` or `name`, back to its default. Batches keep theirs."""
    actor.require(Permission.MANAGE)
    with may_wait(tenant), recording(tenant, actor, "erp.change", only_if_written=True) as write:
        before = current_setup(tenant)
        after = _changed(tenant, before, accounts or {}, settings)
        if after != before:
            if replace(after, date_order=before.date_order, tax_rate=before.tax_rate) != before:
                guard(write, ErpChangeKind, _differences(before, after))
            write.inputs = asdict(after)
            write.add(ErpSetup, [{"document": json.dumps(write.inputs, ensure_ascii=False)}])
    return after


@register
class ErpChangeKind(GuardedKind):
    """Its terms hold only what differs, so an approval leaves alone whatever else has changed since."""

    name = "erp-change"
    label = "ERP Change"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        before, chart = current_setup(tenant), Chart(tenant)
        after = _changed(tenant, before, terms["accounts"], terms["settings"])
        changes = [
            f"{account.label} goes to {' '.join(after.mapped(account))}, not {' '.join(before.mapped(account))}"
            for account in map(chart.get, terms["accounts"])
        ] + [
            f"{_LABELS[name]} from {_worded(getattr(before, name))} to {_worded(getattr(after, name))}"
            for name in terms["settings"]
        ]
        return Effect(f"Change the ERP set-up: {'; '.join(changes)}.")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        change_setup(tenant, actor, accounts=terms["accounts"], **terms["settings"])


def _changed(
    tenant: Tenant, before: Setup, accounts: Mapping[str, Mapping[str, str]], settings: Mapping[str, Any]
) -> Setup:
    chart, mapping = Chart(tenant), dict(before.mapping)
    for account, given in accounts.items():
        code = chart.get(account).code
        theirs = mapping.get(code, {}) | {name: _text(text, f"ERP's account {name}") for name, text in given.items()}
        mapping[code] = {name: text for name, text in theirs.items() if text}
    cleaned = {name: _setting(name, value) for name, value in settings.items()}
    after = replace(before, **cleaned, mapping={code: theirs for code, theirs in mapping.items() if theirs})
    if after.start != before.start and active_batches(tenant).exists():
        raise Refused("The first month is fixed once a batch is made. Withdraw the batches to change it.")
    return after


def _differences(before: Setup, after: Setup) -> Terms:
    """As `change_setup` takes them."""
    accounts = {
        code: {part: after.mapping.get(code, {}).get(part, "") for part in ("code", "name")}
        for code in sorted(before.mapping | after.mapping)
        if before.mapping.get(code) != after.mapping.get(code)
    }
    settings = {name: getattr(after, name) or "" for name in _LABELS if getattr(after, name) != getattr(before, name)}
    return {"accounts": accounts, "settings": settings}


def _worded(value: str | bool | None) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else value or "the default"


def _setting(name: str, value: Any) -> Any:
    if name == "netsuite_by_name":
        return bool(value)
    if not value.strip():
        return getattr(Setup(), name)
    if name == "date_order" and value not in DATE_ORDERS:
        raise InvalidInput(f"The date order is one of {', '.join(DATE_ORDERS)}.")
    return parse_month(value) if name == "start" else _text(value, name.replace("_", " "))


def _text(text: str, what: str) -> str:
    text = required_text(text, what, 200) if text.strip() else ""
    if runs_as_formula(text) or printable(text) != text:
        raise InvalidInput(f"The {what} {quoted(text)} cannot start with =, +, - or @, or hold a control character.")
    return text
