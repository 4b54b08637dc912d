"""Changes to the set-up that weaken approval or relabel posted money, and so are guarded."""

import calendar
from collections.abc import Callable, Iterator
from typing import Any

from django.db.models import Q

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, every_kind, register
from adjustments.kinds.guarded import Effect, GuardedKind
from adjustments.requests import pending
from ledger import accounts, segments, tenancy
from ledger.models import Account, DailyBalance, Segment, SegmentValue
from veritally.core.codings import SEPARATOR, value_at, with_value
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
    "require_second_factor": ("Second factor", lambda required: "required" if required else "optional"),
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
    weaker = False in (changes.get("strict"), changes.get("require_second_factor"))
    return not tenant.single_person and (higher or weaker or "single_person" in changes)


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
        its_own = Q(account=account.code) | Q(account__startswith=account.code + SEPARATOR)
        if name != account.name and DailyBalance.of(tenant).filter(its_own).exists():
            guard(write, RenamingKind, {"code": account.code, "name": name})

    with may_wait(tenant):
        return accounts.rename_account(tenant, actor, code=code, name=name, check=check)


class LabellingKind(GuardedKind):
    """It changes how postings are labelled outside the books, as in an ERP, where segments mean something too."""

    def lost_to(self, tenant: Tenant, new: Segment) -> list[str]:
        """In words, what the segments that have postings would lose to a new one, such as a column."""
        raise NotImplementedError

    def stand_in(self, tenant: Tenant, segment: Segment) -> str:
        """The code of the value that labels postings which have none."""
        raise NotImplementedError


def _labellers() -> list[LabellingKind]:
    return [kind for kind in every_kind().values() if isinstance(kind, LabellingKind)]


@register
class SegmentCreationKind(GuardedKind):
    name = "segment-create"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        losses = "; ".join(_displacements(tenant, terms)) or "no other segment's column"
        created = f"the {'required ' * terms['required']}segment {quoted(terms['name'])} ({terms['key']})"
        return Effect(f"Create {created}, which changes {losses}.")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        create_segment(tenant, actor, key=terms["key"], name=terms["name"], required=terms["required"])


def _displacements(tenant: Tenant, terms: Terms) -> list[str]:
    new = Segment(key=terms["key"], name=terms["name"])
    return [loss for kind in _labellers() for loss in kind.lost_to(tenant, new)]


def create_segment(tenant: Tenant, actor: Actor, *, key: str, name: str = "", required: bool = False) -> Segment:
    def check(write: Recording, chart: accounts.Chart, terms: Terms) -> None:
        if _displacements(tenant, terms):
            guard(write, SegmentCreationKind, terms)

    with may_wait(tenant):
        return segments.create_segment(tenant, actor, key=key, name=name, required=required, check=check)


@register
class SegmentRenamingKind(GuardedKind):
    name = "segment-rename"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        old = accounts.Chart(tenant).segment(terms["key"])
        also = "" if terms["required"] in (None, old.required) else "optional" if old.required else "required"
        sentence = f"Rename the segment {quoted(old.name)}, which has postings, to {quoted(terms['name'])}"
        return Effect(f"{sentence}, and make it {also}." if also else f"{sentence}.")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        change_segment(tenant, actor, key=terms["key"], name=terms["name"], required=terms["required"])


def change_segment(
    tenant: Tenant, actor: Actor, *, key: str, name: str | None = None, required: bool | None = None
) -> Segment:
    def check(write: Recording, chart: accounts.Chart, terms: Terms) -> None:
        place = chart.segment(key).place
        if any(value_at(coding, place) for coding in chart.codings()):
            guard(write, SegmentRenamingKind, terms)

    with may_wait(tenant):
        return segments.change_segment(tenant, actor, key=key, name=name, required=required, check=check)


@register
class ValueRenamingKind(GuardedKind):
    """An ERP knows a department by its name, as it does an account."""

    name = "value-rename"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        chart = accounts.Chart(tenant)
        value = chart.value(segment := chart.segment(terms["segment"]), terms["code"])
        pairs = (("name", value.name, terms["name"]), ("name in the ERP", value.erp_name, terms["erp_name"]))
        changes = " and ".join(
            f"its {what} from {quoted(old)} to {quoted(new)}" for what, old, new in pairs if old != new
        )
        use = "has postings" if _has_postings(chart, segment, value.code) else "labels postings that have no value"
        return Effect(f"{segment.name} {value.code} {use}. Change {changes or 'nothing'}.")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        change_value(tenant, actor, **{name: terms[name] for name in ("segment", "code", "name", "erp_name")})


def _has_postings(chart: accounts.Chart, segment: Segment, code: str) -> bool:
    return bool(chart.codings(with_value(segment.place, code)))


def change_value(
    tenant: Tenant, actor: Actor, *, segment: str, code: str, name: str | None = None, erp_name: str | None = None
) -> SegmentValue:
    def check(write: Recording, chart: accounts.Chart, terms: Terms) -> None:
        found = chart.segment(segment)
        stand_ins = (kind.stand_in(tenant, found) for kind in _labellers())
        if _has_postings(chart, found, terms["code"]) or terms["code"] in stand_ins:
            guard(write, ValueRenamingKind, terms)

    with may_wait(tenant):
        return segments.change_value(
            tenant, actor, segment=segment, code=code, name=name, erp_name=erp_name, check=check
        )
