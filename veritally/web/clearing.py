"""The roll-forwards of clearing and prepaid credits, and the out-of-period report."""

from django.http.response import HttpResponseBase

from ledger.accounts import EXPIRED_NAME, Chart
from ledger.models import CLEARING, EXPIRED, PREPAID
from veritally.chains import engine
from veritally.closing.roll_forward import RollForward, clearing_roll_forward, prepaid_roll_forward
from veritally.core.days import month_end_or_today
from veritally.core.errors import VeritallyError
from veritally.core.hashing import gl_label
from veritally.reports.filters import Filters
from veritally.reports.late import Late, late_spend, late_table
from veritally.tenants.roles import Power
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.filter_bar import filter_bar
from veritally.web.month_end import back_to, month_context, month_in_view, request_posted_entry, whole
from veritally.web.visit import Visit, page

MAX_LATE_ROWS = 500


@page(post=Power.PREPARE)
def clearing_page(visit: Visit) -> HttpResponseBase:
    tenant, month, error = visit.tenant, month_in_view(visit), None
    try:
        if visit.posted:
            return back_to(visit, "clearing", whole(month), request_posted_entry(visit))
    except VeritallyError as refusal:
        error = refusal
    with engine.snapshot():
        clearing, prepaid = clearing_roll_forward(tenant, whole(month)), prepaid_roll_forward(tenant, whole(month))
    if wants_download(visit):
        chosen = prepaid if visit.request.GET.get("of") == "prepaid" else clearing
        return download(visit, whole(month), chosen.title, chosen.table)

    def linked(rolled: RollForward, account: str) -> dict[str, object]:
        def ledger(provider: str) -> str:
            return visit.url("ledger", filters=whole(month, account=account, scope={"provider": provider}))

        def titled(figures: list[int]) -> list[tuple[str, int]]:
            return list(zip((*rolled.steps, "Closing"), figures, strict=True))

        rows = [(provider, ledger(provider), titled(figures)) for provider, figures in rolled.rows]
        return {"title": rolled.title, "steps": rolled.steps, "rows": rows, "totals": titled(rolled.totals)}

    return visit.render(
        "pages/clearing.html",
        "clearing",
        error=error,
        downloads=download_links(visit, "clearing", whole(month)),
        prepaid_downloads=download_links(visit, "clearing", whole(month), of="prepaid"),
        clearing=linked(clearing, CLEARING),
        prepaid=linked(prepaid, PREPAID),
        expired=str(Chart(tenant).accounts.get(EXPIRED) or gl_label(EXPIRED, EXPIRED_NAME)),
        month_end=month_end_or_today(month, tenant.today()).isoformat(),
        **month_context(visit, month),
    )


@page()
def late_page(visit: Visit) -> HttpResponseBase:
    tenant, filters = visit.tenant, visit.filters.of_balances
    if wants_download(visit):
        return download(visit, filters, "out of period", lambda: late_table(tenant, filters))
    rows, chart = late_spend(tenant, filters), Chart(tenant)
    usage, total = sum(row.cents for row in rows if row.what in ("usage", "rounding")), sum(row.cents for row in rows)

    def journal(row: Late) -> str:
        scope = {**filters.scope, "provider": row.provider}
        narrowed = Filters(row.posted, row.posted, row.account, scope, only="entries", usage_month=row.usage_month)
        return visit.url("journal", filters=narrowed)

    return visit.render(
        "pages/late.html",
        "late",
        bar=filter_bar(visit, filters) | {"expenses_only": True},
        downloads=download_links(visit, "late", filters),
        rows=[(row, chart.label(row.account), journal(row)) for row in rows[-MAX_LATE_ROWS:]],
        more=len(rows[:-MAX_LATE_ROWS]),
        usage=usage,
        invoiced=total - usage,
        total=total,
    )
