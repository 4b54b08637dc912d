"""The roll-forwards of clearing and prepaid credits, and the out-of-period report."""

from django.http.response import HttpResponseBase

from ledger.accounts import Chart
from ledger.models import CLEARING, PREPAID
from veritally.chains import engine
from veritally.closing.roll_forward import RollForward, clearing_roll_forward, prepaid_roll_forward
from veritally.core.codings import account_of
from veritally.core.days import month_end_or_today
from veritally.reports.filters import Filters
from veritally.reports.queries.late import Late, late_spend, late_table
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.filters import filter_bar, month_context, month_in_view, whole
from veritally.web.forms.base import submit
from veritally.web.forms.month_end import ExpiryForm, TopUpForm
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.contracts import tie_context

MAX_LATE_ROWS = 500


@tenant_page(post=Permission.PREPARE)
def clearing_page(page: PageContext) -> HttpResponseBase:
    tenant, month = page.tenant, month_in_view(page)
    if done := submit(page, TopUpForm, ExpiryForm, unknown="Choose what to post.", month=month):
        return done
    with engine.snapshot():
        clearing, prepaid = (
            clearing_roll_forward(page.reader, whole(month)),
            prepaid_roll_forward(page.reader, whole(month)),
        )
    if wants_download(page):
        chosen = prepaid if page.request.GET.get("of") == "prepaid" else clearing
        return download(page, whole(month), chosen.title, chosen.table)

    def linked(rolled: RollForward, account: str) -> dict[str, object]:
        def ledger(provider: str) -> str:
            return page.url("ledger", filters=whole(month, account=account, scope={"provider": provider}))

        def titled(figures: list[int]) -> list[tuple[str, int]]:
            return list(zip((*rolled.steps, "Closing"), figures, strict=True))

        rows = [(provider, ledger(provider), titled(figures)) for provider, figures in rolled.rows]
        return {"title": rolled.title, "steps": rolled.steps, "rows": rows, "totals": titled(rolled.totals)}

    return page.render(
        "pages/clearing.html",
        "clearing",
        downloads=download_links(page, "clearing", whole(month)),
        prepaid_downloads=download_links(page, "clearing", whole(month), of="prepaid"),
        clearing=linked(clearing, CLEARING),
        prepaid=linked(prepaid, PREPAID),
        tie=tie_context(page, month),
        top_up_form=TopUpForm(page),
        expiry_form=ExpiryForm(page, day=month_end_or_today(month, tenant.today())),
        **month_context(page, month),
    )


@tenant_page()
def late_page(page: PageContext) -> HttpResponseBase:
    tenant, filters = page.tenant, page.filters.of_balances
    if wants_download(page):
        return download(page, filters, "out of period", lambda: late_table(page.reader, filters))
    rows, chart = late_spend(page.reader, filters), Chart(tenant)
    usage, total = sum(row.cents for row in rows if row.what in ("usage", "rounding")), sum(row.cents for row in rows)

    def journal(row: Late) -> str:
        scope = {**filters.scope, "provider": row.provider}
        narrowed = Filters(
            row.posted, row.posted, account_of(row.account), scope, only="entries", usage_month=row.usage_month,
            segments=chart.values_of(row.account),
        )  # fmt: skip
        return page.url("journal", filters=narrowed)

    return page.render(
        "pages/late.html",
        "late",
        bar=filter_bar(page, filters) | {"expenses_only": True},
        downloads=download_links(page, "late", filters),
        rows=[(row, chart.label(row.account), journal(row)) for row in rows[-MAX_LATE_ROWS:]],
        more=len(rows[:-MAX_LATE_ROWS]),
        usage=usage,
        invoiced=total - usage,
        total=total,
    )
