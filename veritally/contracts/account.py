"""The prepaid account of contracts and commitments: 1410, or the next free code where that is the tenant's own."""

from ledger.accounts import Chart
from ledger.models import Account, PrepaidAccount
from veritally.decisions.services import recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

NAME = "Prepaid AI Contracts"


def prepaid_code(tenant: Tenant) -> str:
    return Chart(tenant).prepaid_contracts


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
