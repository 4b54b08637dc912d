"""Why spend changed."""

from django.http.response import HttpResponseBase
from django.urls import URLPattern, path

from veritally.analysis.bridge import bridge, explanation_table
from veritally.analysis.bridge_spend import OTHER
from veritally.analysis.comparison import Period, parse_period
from veritally.core.days import month_of
from veritally.reports.queries.choices import months_in_use
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.explaining import commentary_part, movers_part, waterfall_part
from veritally.web.filters import filter_bar, parameters_of
from veritally.web.forms.base import submit
from veritally.web.forms.commentary import CommentaryForm
from veritally.web.pages import PageContext, tenant_page

MAX_MODELS = 50


@tenant_page(get=Permission.READ_OWN, post=Permission.PREPARE)
def explain(page: PageContext) -> HttpResponseBase:
    filters, months, given = page.filters.of_balances, months_in_use(page.reader), page.request.GET
    today = page.tenant.today()
    if not (filters.start or filters.end):
        filters = Period.of_month(min([month_of(today), *months[-1:]])).narrowing(filters)
    if done := submit(page, CommentaryForm, month=month_of(filters.end or filters.start or today)):
        return done
    days = [day for name in ("against_from", "against_to") if (day := given.get(name))]
    against = parse_period(text) if (text := "..".join(days) or given.get("against")) else None
    found, kept = bridge(page.reader, filters, against), {"against": str(against)} if against else {}
    if wants_download(page):
        return download(page, found.period.narrowing(found.filters), "bridge", lambda: explanation_table(found))
    offered = {*map(Period.of_month, months), *filter(None, [against])}
    return page.render(
        "pages/explain.html",
        "explain",
        bar=filter_bar(page, filters, months_only=False, **kept),
        downloads=download_links(page, "explain", filters, **kept),
        found=found,
        against=against,
        offered=sorted(offered, reverse=True),
        parameters=parameters_of(filters),
        waterfall=waterfall_part(page, found, "#parts"),
        commentary=commentary_part(page, found),
        all_movers=[movers_part(page, found, grouping) for grouping, movers in found.movers.items() if movers],
        other=[(OTHER[name], cents) for name, cents in found.other.items()],
        models=found.models[:MAX_MODELS],
    )


ROUTES: list[URLPattern] = [path("explain", explain, name="explain")]
