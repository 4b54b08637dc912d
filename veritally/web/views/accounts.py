"""The chart of accounts."""

from django.http import HttpResponse

from ledger import accounts
from ledger.models import CLEARING, Account
from veritally.core.errors import VeritallyError
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.tenants.roles import Permission
from veritally.web.drilling import linked_balances
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.MANAGE)
def accounts_page(page: PageContext) -> HttpResponse:
    tenant, actor, code, name, error = page.tenant, page.actor, page.field("code"), page.field("name"), None
    try:
        if page.field("action") == "rename":
            account = accounts.rename_account(tenant, actor, code=code, name=name)
            return page.redirect("accounts", saying=f"Renamed to {account.label}.")
        if page.posted:
            account = accounts.create_account(tenant, actor, code=code, name=name, type=page.field("type"))
            return page.redirect("accounts", saying=f"Opened {account.label}.")
    except VeritallyError as refusal:
        error = refusal
    return page.render(
        "pages/accounts.html",
        "accounts",
        error=error,
        balances=linked_balances(page, Filters(), trial_balance(tenant, Filters())),
        types=Account.Type.choices,
        fixed=CLEARING,
        typed={} if page.field("action") == "rename" else page.request.POST,
    )
