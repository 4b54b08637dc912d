"""The held queue: each kind of held row beside its fix."""

from django.db.models import OuterRef, Subquery
from django.http import HttpResponse

from veritally.core.errors import VeritallyError
from veritally.core.patterns import literal
from veritally.core.text import counted
from veritally.ingest.held import services as held
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Import
from veritally.tenants.roles import Power
from veritally.web.prices import enter_posted_term, outcome
from veritally.web.visit import Visit, page

PAGE_ROWS = 200
MAX_FIXES = 20


def _act(visit: Visit) -> str:
    tenant, actor, action, reason = visit.tenant, visit.actor, visit.field("action"), visit.field("reason")
    seqs = [int(text) for text in visit.request.POST.getlist("row") if text.isdecimal() and len(text) < 16]
    if action in ("price", "rate"):
        return enter_posted_term(visit)
    if action == "retry":
        return outcome(visit, held.retry_held(tenant, actor, overlap=visit.overlap))
    if action == "accept":
        return outcome(visit, held.accept_conflicts(tenant, actor, seqs=seqs, reason=reason, overlap=visit.overlap))
    count = held.dismiss_held(tenant, actor, seqs=None if action == "all" else seqs, reason=reason)
    return f"Dismissed {counted(count, 'row')}."


@page(post=Power.PREPARE)
def held_page(visit: Visit) -> HttpResponse:
    tenant, error, after = visit.tenant, None, visit.number("after")
    try:
        if visit.posted:
            return visit.redirect("held", saying=_act(visit))
    except VeritallyError as refusal:
        error = refusal
    waiting = open_held_rows(tenant)
    source = Import.of(tenant).filter(decision=OuterRef("decision"))
    listed = waiting.annotate(file=Subquery(source.values("name")), imported=Subquery(source.values("seq")))
    rows = list(listed.filter(seq__gt=after or 0).order_by("seq")[: PAGE_ROWS + 1])
    unpriced = held.held_groups(tenant, HeldRow.Reason.NO_PRICE, "provider", "model", "lacks")[:MAX_FIXES]
    return visit.render(
        "pages/held.html",
        "held",
        error=error,
        unpriced=[
            (group | {"pattern": pattern}, visit.request.POST if visit.field("model") == pattern else {})
            for group, pattern in ((group, literal(group["model"] or "")) for group in unpriced)
            if group["tokens_in"] or group["tokens_out"]
        ],
        unconverted=held.held_groups(tenant, HeldRow.Reason.NO_RATE, "lacks")[:MAX_FIXES],
        homeless=held.held_groups(tenant, HeldRow.Reason.NO_ACCOUNT, "gl")[:MAX_FIXES],
        retryable=waiting.filter(reason__in=HeldRow.FIXABLE).exists(),
        conflicts=any(row.reason == HeldRow.Reason.CONFLICT for row in rows),
        rows=rows[:PAGE_ROWS],
        count=waiting.count(),
        first_url=after and visit.url("held"),
        next_url=rows[PAGE_ROWS:] and visit.url("held", after=rows[PAGE_ROWS - 1].seq),
        typed=visit.request.POST,
        ticked=visit.request.POST.getlist("row"),
    )
