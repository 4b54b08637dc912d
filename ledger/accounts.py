"""The chart of accounts."""

import json
import re
from collections.abc import Callable

from ledger.models import ACCRUED, CLEARING, EXPIRED, PAYABLE, PREPAID, ROUNDING, UNALLOCATED, Account
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import quoted, required_text
from veritally.decisions.models import Decision
from veritally.decisions.services import Recording, recording
from veritally.tenants.models import Tenant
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
_CODE = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,19}")


class Chart:
    """A tenant's accounts, found the way people refer to them."""

    def __init__(self, tenant: Tenant) -> None:
        self.accounts = {account.code: account for account in sorted(Account.of(tenant), key=lambda a: a.code)}

    def find(self, text: str) -> Account | None:
        """By code, by label (`6000 · AI Services`, `6000 AI Services`) or by a name that only one has."""
        wanted = " ".join(text.casefold().split())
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

    def label(self, code: str) -> str:
        return self.accounts[code].label if code in self.accounts else code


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
    if not _CODE.fullmatch(code):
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
