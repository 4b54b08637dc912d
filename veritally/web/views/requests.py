"""The approval inbox, and the page of one request."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from adjustments.kinds.reversal import plan_reversal
from adjustments.models import Adjustment, Outcome, Request
from adjustments.obstacles import obstacles
from adjustments.planning import from_json
from adjustments.position_balances import Selection
from adjustments.posting import PlannedAdjustment, as_adjustments
from adjustments.requests import find_request, pending, request_states
from ledger.accounts import Chart
from veritally.reports.filters import Filters
from veritally.reports.movements import movement_table
from veritally.reports.queries.reclassifications import reclassifications_table
from veritally.reports.queries.rule_preview import preview_waiting
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.forms.base import submit
from veritally.web.forms.requests import DecisionForm, ReversalForm
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page
from veritally.web.templatetags.figures import month_name

PAGE_ROWS = 50


def selection_lines(selection: Selection) -> list[str]:
    """The selection in words, a line for each thing selected."""
    months = ", ".join(map(month_name, selection.months)) or "every month"
    lines = []
    for scope in selection.scopes or ({},):
        values = [f"{name} {value}" if value else f"no {name}" for name, value in scope.items() if name != "month"]
        month = scope.get("month")
        lines.append(f"{', '.join(values) or 'all spend'} in {month_name(month) if month else months}")
    return [line[0].upper() + line[1:] for line in lines]


def planned_journal(chart: Chart, adjustments: Sequence[PlannedAdjustment], seqs: Sequence[int] = ()) -> dict[str, Any]:
    """The adjustments, with their seqs once posted, and what they do to each account."""
    debits, credits = Counter[str](), Counter[str]()
    for planned in adjustments:
        debits[chart.label(planned.to_account)] += planned.amount_cents
        credits[chart.label(planned.from_account)] += planned.amount_cents
    return {
        "lines": [(label, cents, None) for label, cents in debits.items()]
        + [(label, None, cents) for label, cents in credits.items()],
        "total": debits.total(),
        "of_agents": any(move.position for planned in adjustments for move in planned.moves),
        "adjustments": [
            (planned, chart.label(planned.from_account), chart.label(planned.to_account), seq)
            for planned, seq in zip_longest(adjustments, seqs)
        ],
    }


@tenant_page()
def inbox(page: PageContext) -> HttpResponseBase:
    if wants_download(page):
        return download(page, Filters(), "reclassifications", lambda: reclassifications_table(page.reader, Filters()))
    decided = page.reader.of(Request).filter(seq__in=page.reader.of(Outcome).values("request"))
    pager = newest_first(page, decided, PAGE_ROWS, partial(page.url, "requests"))
    waiting = request_states(page.reader.whole_books, pending(page.reader.whole_books).order_by("seq"))
    return page.render(
        "pages/requests.html",
        "requests",
        downloads=download_links(page, "requests", Filters()),
        pending=waiting,
        blocked=obstacles(page.reader.whole_books, waiting),
        history=request_states(page.reader.whole_books, pager.rows),
        pager=pager,
    )


@tenant_page(post=Permission.PREPARE)
def request_page(page: PageContext, seq: int) -> HttpResponse:
    if done := submit(page, DecisionForm, ReversalForm, unknown="Choose approve, reject or reverse.", seq=seq):
        return done
    tenant = page.tenant
    state = find_request(page.reader.whole_books, seq)
    seqs = list(page.reader.of(Adjustment).filter(request=seq).order_by("seq").values_list("seq", flat=True))
    own, chart = state.request.person == page.actor.person, Chart(tenant)
    reversible = state.reversible and page.actor.can(Permission.PREPARE)
    return page.render(
        "pages/request.html",
        "requests",
        state=state,
        description=state.describe(tenant.currency),
        selected=selection_lines(from_json(state.request.terms).selection) if state.reclassifies else [],
        journal=planned_journal(chart, state.adjustments, seqs),
        movements=movement_table(state.movements),
        obstacle=obstacles(page.reader.whole_books, [state]).get(seq),
        reversal=reversible and planned_journal(chart, as_adjustments(plan_reversal(page.reader.whole_books, state))),
        rule_preview=preview_waiting(page.reader, state),
        own=own,
        may_approve=page.actor.can(Permission.APPROVE) and (tenant.single_person or not own),
        decision_form=DecisionForm(page, digest=state.digest, own=own),
        reversal_form=ReversalForm(page),
    )
