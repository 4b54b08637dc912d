"""Changes to the set-up that weaken approval or relabel posted money, and so are guarded."""

import calendar
from collections.abc import Callable, Iterator
from typing import Any

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect, GuardedKind
from adjustments.requests import pending
from ledger import accounts, tenancy
from ledger.models import Account, DailyBalance
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


def _amount(cents: int | None) -> str:
    return cents_text(cents, grouped=True) if cents else "none"


_WORDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "name": ("Name", quoted),
    "currency": ("Currency", str),
    "time_zone": ("Time zone", str),
    "single_person": ("Approval", lambda single: "single person" if single else "a second person"),
    "strict": ("Strict mode", lambda strict: "on" if strict else "off"),
    "approval_threshold_cents": ("Approval threshold", _amount),
    "tolerance_cents": ("Tolerance", _amount),
    "fiscal_start": ("Fiscal year's first month", calendar.month_name.__getitem__),
}


def settings_in_words(tenant: Tenant) -> dict[str, str]:
    return {label: worded(getattr(tenant, name)) for name, (label, worded) in _WORDS.items()}


@register
class LooseningKind(GuardedKind):
    name = "settings-change"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        return Effect(f"Loosen the settings: {'; '.join(_changes(tenant, terms['settings']))}.")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        change_settings(tenant, actor, **terms["settings"])


def change_settings(tenant: Tenant, actor: Actor, **settings: Any) -> None:
    """If any part of the change loosens approval, all of it is guarded."""

    def check(write: Recording, changes: dict[str, Any]) -> None:
        if "currency" in changes and (waiting := pending(tenant).exclude(amount_cents=0).first()):
            raise Refused(f"Request {waiting.seq} is in {tenant.currency}. Decide on it before changing the currency.")
        if _loosens(tenant, changes):
            guard(write, LooseningKind, {"settings": changes})

    with may_wait(tenant):
        tenancy.change_settings(tenant, actor, check, **settings)


def _loosens(tenant: Tenant, changes: dict[str, Any]) -> bool:
    higher = (changes.get("approval_threshold_cents") or 0) > (tenant.approval_threshold_cents or 0)
    return not tenant.single_person and (higher or "single_person" in changes or changes.get("strict") is False)


def _changes(tenant: Tenant, settings: dict[str, Any]) -> Iterator[str]:
    for name, (label, worded) in _WORDS.items():
        if name in settings:
            yield f"{label.lower()} from {worded(getattr(tenant, name))} to {worded(settings[name])}"


@register
class RenamingKind(GuardedKind):
    """Readers and some ERPs know an account by its name, so swapping two names is as good as moving their balances."""

    name = "account-rename"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        label = accounts.Chart(tenant).label(terms["code"])
        return Effect(f"Rename {label}, which has postings, to {quoted(terms['name'])}.")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        rename_account(tenant, actor, code=terms["code"], name=terms["name"])


def rename_account(tenant: Tenant, actor: Actor, *, code: str, name: str) -> Account:
    def check(write: Recording, account: Account, name: str) -> None:
        if name != account.name and DailyBalance.of(tenant).filter(account=account.code).exists():
            guard(write, RenamingKind, {"code": account.code, "name": name})

    with may_wait(tenant):
        return accounts.rename_account(tenant, actor, code=code, name=name, check=check)
