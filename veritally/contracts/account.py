"""The prepaid account of contracts and commitments: 1410, or the next free code where that is the tenant's own."""

from itertools import count

from ledger.accounts import Chart
from ledger.models import PREPAID_CONTRACTS, Account
from veritally.contracts.models import PrepaidAccount
from veritally.decisions.services import recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

NAME = "Prepaid AI Contracts"


def prepaid_code(tenant: Tenant) -> str:
    """The account may not be open yet. A tenant's own 1410 serves if it is an asset that is named as prepaid."""
    if chosen := PrepaidAccount.of(tenant).first():
        return chosen.code
    accounts = Chart(tenant).accounts
    own = accounts.get(PREPAID_CONTRACTS)
    if own and own.type == Account.Type.ASSET and "prepa" in own.name.casefold():
        return own.code
    return next(code for code in map(str, count(int(PREPAID_CONTRACTS))) if code not in accounts)


def open_prepaid_account(tenant: Tenant, actor: Actor) -> None:
    with recording(tenant, actor, "account.create", only_if_written=True) as write:
        if PrepaidAccount.book in write.books:
            return
        code = prepaid_code(tenant)
        write.add(PrepaidAccount, [{"code": code}])
        if code not in Chart(tenant).accounts:
            account = Account(tenant=tenant, code=code, name=NAME, type=Account.Type.ASSET)
            account.save()
            write.state |= account.state()
