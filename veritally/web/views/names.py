"""Finding an agent, a principal, a model or a provider among all that have spend."""

from functools import partial
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.http import Http404, HttpResponse, JsonResponse
from django.urls import path

from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.queries.choices import values_like
from veritally.tenants.roles import Permission
from veritally.web.pager import paged
from veritally.web.pages import PageContext, tenant_page

SUGGESTIONS, PAGE_ROWS = 50, 200


@tenant_page(get=Permission.READ_OWN)
def names_page(page: PageContext, dimension: str) -> HttpResponse:
    """With `suggest`, the first few for a field that is being typed in. `plain` gives them as stored."""
    if dimension not in DIMENSIONS:
        raise Http404
    text, back = page.filters.search, _way_back(page)
    values = values_like(page.reader, dimension, text)
    if kind := page.request.GET.get("suggest"):
        first = values[:SUGGESTIONS]
        names = list(filter(None, first)) if kind == "plain" else [name_of(dimension, value) for value in first]
        return JsonResponse({"names": names, "more": len(values) - len(first)})
    start, address = page.number("after") or 0, urlsplit(back)
    kept = [(name, value) for name, value in parse_qsl(address.query) if name not in (dimension, "after", "before")]
    url = partial(page.url, "names", dimension, filters=Filters(search=text), back=back)
    pager = paged(
        values[start : start + PAGE_ROWS + 1], PAGE_ROWS, url, start=start, after=lambda _: {"after": start + PAGE_ROWS}
    )
    names = [name_of(dimension, value) for value in pager.rows]
    rows = [(name, f"{address.path}?{urlencode([*kept, (dimension, name)])}") for name in names]
    return page.render(
        "pages/names.html", "", dimension=dimension, count=len(values), rows=rows, pager=pager, back=back
    )


def _way_back(page: PageContext) -> str:
    """The page of this tenant that the chosen name is to filter."""
    back = page.request.GET.get("back", "")
    return back if back.startswith(page.url("overview", filters=Filters())) else page.url("spend", filters=Filters())


ROUTES = [path("names/<str:dimension>", names_page, name="names")]
