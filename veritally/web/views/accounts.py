"""The chart of accounts."""

from django.http import HttpResponse

from ledger.models import CLEARING
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.tenants.roles import Permission
from veritally.web.drilling import linked_balances
from veritally.web.forms.accounts import OpenAccountForm, RenameAccountForm
from veritally.web.forms.base import submit
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.MANAGE)
def accounts_page(page: PageContext) -> HttpResponse:
    if done := submit(page, RenameAccountForm, OpenAccountForm):
        return done
    balances = linked_balances(page, Filters(), trial_balance(page.reader, Filters()))
    for row in balances:
        if row["balance"].code != CLEARING:
            row["form"] = RenameAccountForm(page, code=row["balance"].code, name=row["balance"].name)
    return page.render("pages/accounts.html", "accounts", balances=balances, form=OpenAccountForm(page))
