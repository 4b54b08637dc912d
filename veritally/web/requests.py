"""The approval inbox, and the page of one request."""

import secrets
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from adjustments import services
from adjustments.holdings import Selection
from adjustments.models import Adjustment, Outcome, Request
from adjustments.obstacles import obstacles
from adjustments.planning import from_json
from adjustments.posting import PlannedAdjustment, as_adjustments
from adjustments.requests import PENDING, find_standing, pending, standings
from adjustments.reversals import plan_reversal
from ledger.accounts import Chart
from veritally.core.errors import InvalidInput, VeritallyError
from veritally.reports.filters import Filters
from veritally.reports.reclassifications import reclassifications_table
from veritally.tenants.roles import Power
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.templatetags.figures import month_name
from veritally.web.visit import Visit, page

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


@page()
def inbox(visit: Visit) -> HttpResponseBase:
    tenant, before = visit.tenant, visit.number("before")
    if wants_download(visit):
        return download(visit, Filters(), "reclassifications", lambda: reclassifications_table(tenant, Filters()))
    decided = Request.of(tenant).filter(seq__in=Outcome.of(tenant).values("request"))
    history = standings(
        tenant, (decided.filter(seq__lt=before) if before else decided).order_by("-seq")[: PAGE_ROWS + 1]
    )
    waiting = standings(tenant, pending(tenant).order_by("seq"))
    return visit.render(
        "pages/requests.html",
        "requests",
        downloads=download_links(visit, "requests", Filters()),
        pending=waiting,
        blocked=obstacles(tenant, waiting),
        history=history[:PAGE_ROWS],
        first_url=before and visit.url("requests"),
        next_url=history[PAGE_ROWS:] and visit.url("requests", before=history[PAGE_ROWS - 1].request.seq),
    )


@page(post=Power.PREPARE)
def request_page(visit: Visit, seq: int) -> HttpResponse:
    tenant, error = visit.tenant, None
    if visit.posted:
        try:
            return _act(visit, seq)
        except VeritallyError as refusal:
            error = refusal
    standing = find_standing(tenant, seq)
    seqs = list(Adjustment.of(tenant).filter(request=seq).order_by("seq").values_list("seq", flat=True))
    own, chart = standing.request.person == visit.actor.person, Chart(tenant)
    reversible = standing.reversible and visit.actor.can(Power.PREPARE)
    return visit.render(
        "pages/request.html",
        "requests",
        error=error,
        standing=standing,
        description=standing.describe(tenant.currency),
        selected=selection_lines(from_json(standing.request.terms).selection) if standing.reclassifies else [],
        journal=planned_journal(chart, standing.adjustments, seqs),
        obstacle=obstacles(tenant, [standing]).get(seq),
        reversal=reversible and planned_journal(chart, as_adjustments(plan_reversal(tenant, standing))),
        own=own,
        may_approve=visit.actor.can(Power.APPROVE) and (tenant.single_person or not own),
        typed=visit.request.POST,
        key=secrets.token_hex(16),
    )


def _act(visit: Visit, seq: int) -> HttpResponse:
    tenant, actor, comment = visit.tenant, visit.actor, visit.field("comment")
    match visit.field("action"):
        case "approve":
            standing = services.approve(tenant, actor, request=seq, comment=comment, digest=visit.field("digest"))
            reopens = standing.request.kind == Request.Kind.REOPENING
            saying = "Approved. The month is open again." if reopens else "Approved and posted."
            return visit.redirect("request", seq, saying=saying)
        case "reject":
            standing = services.reject(tenant, actor, request=seq, comment=comment)
            return visit.redirect("request", seq, saying=f"The request is {standing.status}. Nothing was posted.")
        case "reverse":
            standing = services.reverse(tenant, actor, request=seq, reason=comment, key=visit.field("key"))
            saying = "The reversal is sent for approval." if standing.status == PENDING else "The reversal is posted."
            return visit.redirect("request", standing.request.seq, saying=saying)
    raise InvalidInput("Choose approve, reject or reverse.")
