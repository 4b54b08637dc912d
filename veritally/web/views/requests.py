"""The approval inbox, and the page of one request."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from adjustments.kinds.reversal import plan_reversal
from adjustments.models import Adjustment, Outcome, Request, Step
from adjustments.obstacles import obstacles
from adjustments.planning import from_json
from adjustments.position_balances import Selection
from adjustments.posting import PlannedAdjustment, as_adjustments
from adjustments.requests import RequestState, find_request, pending, request_states
from adjustments.steps import steps_in
from ledger.accounts import Chart
from veritally.reports.filters import Filters
from veritally.reports.movements import movement_table
from veritally.reports.queries.reclassifications import reclassifications_table
from veritally.reports.queries.rule_preview import preview_waiting
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.forms.base import submit
from veritally.web.forms.requests import DecisionForm, ReversalForm
from veritally.web.journals import run_journal
from veritally.web.pager import Pager, newest_first
from veritally.web.pages import PageContext, tenant_page
from veritally.web.templatetags.figures import month_name

PAGE_ROWS = 50
PAGE_ADJUSTMENTS = 200


def selection_lines(selection: Selection) -> list[str]:
    """The selection in words, a line for each thing selected."""
    months = ", ".join(map(month_name, selection.months)) or "every month"
    lines = []
    for scope in selection.scopes or ({},):
        values = [f"{name} {value}" if value else f"no {name}" for name, value in scope.items() if name != "month"]
        month = scope.get("month")
        lines.append(f"{', '.join(values) or 'all spend'} in {month_name(month) if month else months}")
    return [line[0].upper() + line[1:] for line in lines]


def planned_journal(
    chart: Chart, adjustments: Sequence[PlannedAdjustment], seqs: Sequence[int | None] = (), start: int = 0
) -> dict[str, Any]:
    """What the adjustments do to each account, and a page of them, with their seqs once posted."""
    debits, credits = Counter[str](), Counter[str]()
    for planned in adjustments:
        debits[planned.to_account] += planned.amount_cents
        credits[planned.from_account] += planned.amount_cents
    start = start if start < len(adjustments) else 0
    end = min(start + PAGE_ADJUSTMENTS, len(adjustments))
    return {
        "lines": [(chart.label(code), cents, None) for code, cents in debits.items()]
        + [(chart.label(code), None, cents) for code, cents in credits.items()],
        "total": debits.total(),
        "of_agents": any(move.position for planned in adjustments for move in planned.moves),
        "of_steps": any(planned.step for planned in adjustments),
        "count": len(adjustments),
        "start": start,
        "end": end,
        "is_paged": len(adjustments) > PAGE_ADJUSTMENTS,
        "adjustments": [
            (planned, chart.label(planned.from_account), chart.label(planned.to_account), seq)
            for planned, seq in zip_longest(adjustments[start:end], seqs[start:end])
        ],
    }


def _journal(page: PageContext, chart: Chart, state: RequestState) -> dict[str, Any]:
    seq, adjustments = state.request.seq, state.adjustments
    posted = page.reader.of(Adjustment).filter(request=seq).values_list("seq", flat=True)
    steps = dict(page.reader.of(Step).filter(adjustment__in=posted).values_list("adjustment", "name"))
    # A true-up's entries are in the ledger, so only within one step do plan and chain keep pace.
    by_step = defaultdict[str | None, deque[int]](deque)
    for each in posted.order_by("seq"):
        by_step[steps.get(each)].append(each)
    seqs = [by_step[planned.step].popleft() if by_step[planned.step] else None for planned in adjustments]
    journal = planned_journal(chart, adjustments, seqs, page.number("start") or 0)
    first = page.url("request", seq) + "#lines" if journal["start"] else None
    following = page.url("request", seq, start=journal["end"]) + "#lines" if adjustments[journal["end"] :] else None
    return journal | {"pager": Pager([], first, following)}


def _reversal(page: PageContext, chart: Chart, state: RequestState) -> dict[str, Any] | None:
    if not (state.reversible and page.actor.can(Permission.PREPARE)):
        return None
    plan = plan_reversal(page.reader.whole_books, state)
    if state.steps:
        return run_journal(chart, steps_in(plan, {"steps": state.request.terms["steps"]}))
    return planned_journal(chart, as_adjustments(plan))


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
    chart = Chart(tenant)
    return page.render(
        "pages/request.html",
        "requests",
        state=state,
        description=state.describe(tenant.currency),
        selected=selection_lines(from_json(state.request.terms).selection) if state.reclassifies else [],
        run=run_journal(chart, state.steps),
        journal=_journal(page, chart, state),
        movements=movement_table(state.movements),
        obstacle=obstacles(page.reader.whole_books, [state]).get(seq),
        reversal=_reversal(page, chart, state),
        rule_preview=preview_waiting(page.reader, state),
        decision_form=DecisionForm(page, state=state),
        reversal_form=ReversalForm(page, state=state),
    )
