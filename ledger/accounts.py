"""The chart of accounts, and the codings that its segments make of them."""

import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from itertools import count

from ledger.models import (
    ACCRUED,
    CLEARING,
    EXPIRED,
    PAYABLE,
    PREPAID,
    PREPAID_CONTRACTS,
    ROUNDING,
    UNALLOCATED,
    Account,
    DailyBalance,
    PrepaidAccount,
    Segment,
    SegmentValue,
)
from veritally.core.codings import NO_VALUE, SEPARATOR, account_of, applied, joined, selects, value_at
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.hashing import gl_label
from veritally.core.text import quoted, required_text
from veritally.decisions.models import Decision
from veritally.decisions.services import Recording, recording
from veritally.formats.columns import SegmentNames
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

EXPIRED_NAME = "Expired Credits"

_STANDARD = (
    (PREPAID, "Prepaid AI Credits", Account.Type.ASSET),
    (CLEARING, "AI Spend Clearing", Account.Type.LIABILITY),
    (ACCRUED, "Accrued AI Spend", Account.Type.LIABILITY),
    (PAYABLE, "Accounts Payable", Account.Type.LIABILITY),
    ("5100", "AI Cost of Sales", Account.Type.EXPENSE),
    ("6000", "AI Services", Account.Type.EXPENSE),
    (UNALLOCATED, "Unallocated AI", Account.Type.EXPENSE),
    (ROUNDING, "AI Rounding", Account.Type.EXPENSE),
)
CODE = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,19}")


class Chart:
    """A tenant's accounts, segments and codings, found the way people refer to them.

    Given a `Reader`, it has only what they may see.
    """

    def __init__(self, source: Tenant | Reader) -> None:
        self._reader = source if isinstance(source, Reader) else Reader.unrestricted(source)
        self._tenant = self._reader.tenant
        self.accounts = {account.code: account for account in sorted(self._reader.of(Account), key=lambda a: a.code)}

    def find(self, text: str) -> Account | None:
        """By code, by label (`6000 · AI Services`, `6000 AI Services`) or by a name that only one has."""
        wanted = _key(text)
        by_code = {code.casefold(): account for code, account in self.accounts.items()}
        named = [account for account in self.accounts.values() if account.name.casefold() == wanted]
        return (
            by_code.get(wanted)
            or (named[0] if len(named) == 1 else None)
            or by_code.get(re.split(r"\s*[·:]|\s", wanted)[0].removesuffix(".0"))
        )

    def get(self, text: str) -> Account:
        if account := self.find(text):
            return account
        raise InvalidInput(f"There is no account {quoted(text)}.", code="unknown_account")

    def expense(self, text: str) -> Account:
        account = self.get(text)
        if account.type != Account.Type.EXPENSE:
            raise InvalidInput(f"{account.label} is not an expense account.", code="not_an_expense_account")
        return account

    def expenses(self) -> list[Account]:
        return [account for account in self.accounts.values() if account.type == Account.Type.EXPENSE]

    def label(self, coding: str) -> str:
        """`6000/SALES · AI Services`."""
        account = self.accounts.get(account_of(coding))
        return gl_label(coding, account.name) if account else coding

    def bearers(self) -> list[Account]:
        """The accounts that spend can be moved to: expenses, and assets other than prepayments."""
        return [account for account in self.accounts.values() if self._bears_spend(account)]

    def _bears_spend(self, account: Account) -> bool:
        """Prepayments move only by their own kinds of request."""
        if account.type == Account.Type.ASSET:
            return account.code != PREPAID and account.code != self.prepaid_contracts
        return account.type == Account.Type.EXPENSE

    @cached_property
    def prepaid_contracts(self) -> str:
        """The code, which may not be open yet. A tenant's own 1410 serves if it is an asset named as prepaid."""
        if chosen := PrepaidAccount.of(self._tenant).first():
            return chosen.code
        own = self.accounts.get(PREPAID_CONTRACTS)
        if own and own.type == Account.Type.ASSET and "prepa" in own.name.casefold():
            return own.code
        return next(code for code in map(str, count(int(PREPAID_CONTRACTS))) if code not in self.accounts)

    @cached_property
    def segments(self) -> list[Segment]:
        return list(self._reader.of(Segment).order_by("place"))

    def find_segment(self, text: str) -> Segment | None:
        return next((each for each in self.segments if _key(text) in (_key(each.key), _key(each.name))), None)

    def segment(self, text: str) -> Segment:
        """By key or by name."""
        if segment := self.find_segment(text):
            return segment
        raise InvalidInput(f"There is no segment {quoted(text)}.", code="unknown_segment", command="segment list")

    def values(self, segment: Segment) -> dict[str, SegmentValue]:
        """By code, in order."""
        return self._values.get(segment.key, {})

    def value(self, segment: Segment, text: str) -> SegmentValue:
        """By code, or by a label, name or name in the ERP that only one has."""
        found = self._spellings.get((segment.key, _key(text)), [])
        if len(found) == 1:
            return found[0]
        if found:
            codes = " and ".join(each.code for each in found)
            raise InvalidInput(f"{quoted(text)} is the name of {codes}. Give the code.", code="unknown_value")
        message = f"{segment.name} has no value {quoted(text)}."
        raise InvalidInput(message, code="unknown_value", command="segment add", segment=segment.key, value=text)

    def has_value(self, segment: Segment, text: str) -> bool:
        return (segment.key, _key(text)) in self._spellings

    def names_in_files(self) -> list[SegmentNames]:
        """What readers need to find rows' own values."""
        return [SegmentNames((each.key, each.name), partial(self.has_value, each)) for each in self.segments]

    def pattern(self, text: str, *, assets: bool = False) -> str:
        """A typed coding or pattern as it is stored. Any account in it is an expense or, with `assets`, a bearer."""
        account, *values = self._parts(text)
        if len(values) > len(self.segments):
            names = "/".join(["account", *(segment.key for segment in self.segments)])
            raise InvalidInput(f"{quoted(text)} has too many parts. A coding here is {names}.", code="unknown_account")
        if account or not any(values):
            found = self.get(account or text)
            account = found.code if assets and self._bears_spend(found) else self.expense(found.code).code
        codes = (
            value if value in ("", NO_VALUE) else self.value(segment, value).code
            for segment, value in zip(self.segments, values, strict=False)
        )
        return joined(account, *codes)

    def coding(self, text: str, *, assets: bool = False) -> str:
        """A typed coding that can be posted to as it is."""
        return self.complete(applied(self.pattern(text, assets=assets)))

    def complete(self, coding: str) -> str:
        """Refuse one that lacks its account or a required value."""
        if not account_of(coding):
            raise InvalidInput(f"{quoted(coding)} names no account.", code="unknown_account")
        if lacking := self.lacking(coding):
            names = " and ".join(segment.name for segment in lacking)
            raise InvalidInput(f"{self.label(coding)} needs a value for {names}.", code="segment_required")
        return coding

    def lacking(self, coding: str) -> list[Segment]:
        """The required segments that it has no value for. Unallocated spend and rounding need none."""
        if account_of(coding) in (UNALLOCATED, ROUNDING):
            return []
        return [segment for segment in self.segments if segment.required and not value_at(coding, segment.place)]

    def values_of(self, coding: str) -> dict[str, str | None]:
        return {segment.key: value_at(coding, segment.place) for segment in self.segments}

    def codings(self, pattern: str = "") -> list[str]:
        """The accounts, and the codings that have postings, which the pattern selects."""
        return [coding for coding in self._codings if selects(pattern, coding)]

    @cached_property
    def _codings(self) -> list[str]:
        posted = self._reader.of(DailyBalance).values_list("account", flat=True).distinct() if self.segments else ()
        return sorted({*self.accounts, *posted})

    @cached_property
    def _values(self) -> dict[str, dict[str, SegmentValue]]:
        found: dict[str, dict[str, SegmentValue]] = {}
        for value in sorted(self._reader.of(SegmentValue), key=lambda value: value.code):
            found.setdefault(value.segment, {})[value.code] = value
        return found

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], list[SegmentValue]]:
        values = [value for of_segment in self._values.values() for value in of_segment.values()]
        found: dict[tuple[str, str], list[SegmentValue]] = {}
        for value in values:
            for spelling in {_key(text) for text in (value.label, value.name, value.erp_name) if text}:
                found.setdefault((value.segment, spelling), []).append(value)
        return found | {(value.segment, _key(value.code)): [value] for value in values}

    def _parts(self, text: str) -> list[str]:
        """An account's name may hold the separator too."""
        head = text.partition("·")[0]
        if SEPARATOR not in head:
            return [text.strip()]
        account = self.find(text)
        if account and (not self.segments or _key(text).endswith(_key(account.name))):
            return [account.code]
        return [part.strip() for part in head.split(SEPARATOR)] if self.segments else [text]


def _key(text: str) -> str:
    return " ".join(text.casefold().split())


def open_standard_accounts(write: Recording) -> None:
    for code, name, type in _STANDARD:
        _save(write, Account(tenant=write.tenant, code=code, name=name, type=type))


def expired_credits(tenant: Tenant) -> Account | None:
    """The standard account for them, which may not be open yet. None if the tenant has its code for something else."""
    chart, standard = Chart(tenant), Account(tenant=tenant, code=EXPIRED, name=EXPIRED_NAME)
    # It stays the standard account under another name. A decision's body is canonical JSON, so text can find it.
    state = json.dumps(standard.state(), separators=(",", ":"))[1:-1]
    if Decision.of(tenant).filter(action="veritally.account.create", body__contains=state).exists():
        return chart.accounts.get(EXPIRED)
    named = (account for account in chart.expenses() if account.name.casefold() == EXPIRED_NAME.casefold())
    return next(named, None) if EXPIRED in chart.accounts else standard


def open_expired_credits(tenant: Tenant, actor: Actor) -> Account:
    """A standard account that only a tenant whose credits expire has."""
    with recording(tenant, actor, "account.create", only_if_written=True) as write:
        if (account := expired_credits(tenant)) is None:
            message = f"Choose the account that bears the expired credits: {Chart(tenant).label(EXPIRED)} is your own."
            raise InvalidInput(message, option="to", code="account_needed")
        return account if account.pk else _save(write, account)


def create_account(tenant: Tenant, actor: Actor, *, code: str, name: str, type: str = "expense") -> Account:
    actor.require(Permission.MANAGE)
    code = code.strip()
    if not CODE.fullmatch(code):
        raise InvalidInput(f"An account code is up to 20 letters, digits, dots or dashes, not {quoted(code)}.")
    if type not in Account.Type.values:
        raise InvalidInput(f"An account's type is one of {', '.join(Account.Type.values)}.")
    with recording(tenant, actor, "account.create") as write:
        if existing := Account.of(tenant).filter(code__iexact=code).first():
            raise Refused(f"There is already an account {existing.label}.")
        return _save(write, Account(tenant=tenant, code=code, name=name, type=type))


def rename_account(
    tenant: Tenant,
    actor: Actor,
    *,
    code: str,
    name: str,
    check: Callable[[Recording, Account, str], None] | None = None,
) -> Account:
    """Entries keep the label they were posted with, and reports group by code.

    `check` sees the new name first. Interfaces come through `adjustments.settings`, which guards it with that.
    """
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "account.rename") as write:
        account = Chart(tenant).accounts.get(code.strip())
        if account is None:
            raise NotFound(f"There is no account {quoted(code)}.")
        if account.code == CLEARING:
            raise Refused(f"{account.label} cannot be renamed: the hash rule names it.")
        if check:
            check(write, account, required_text(name, "account's name", 100))
        write.inputs = {"old_name": account.name}
        account.name = name
        return _save(write, account)


def _save(write: Recording, account: Account) -> Account:
    account.name = required_text(account.name, "account's name", 100)
    account.save()
    write.state |= account.state()
    return account
