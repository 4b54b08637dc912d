"""The held queue: each kind of held row beside its fix."""

from functools import partial

from django.db.models import OuterRef, Subquery
from django.http import HttpResponse

from veritally.core.errors import VeritallyError
from veritally.core.patterns import literal
from veritally.core.text import counted
from veritally.ingest.held import services as held
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Import
from veritally.tenants.roles import Permission
from veritally.web.pager import oldest_first
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.prices import enter_posted_term, outcome

PAGE_ROWS = 200
MAX_FIXES = 20


def _act(page: PageContext) -> str:
    tenant, actor, action, reason = page.tenant, page.actor, page.field("action"), page.field("reason")
    seqs = [int(text) for text in page.request.POST.getlist("row") if text.isdecimal() and len(text) < 16]
    if action in ("price", "rate"):
        return enter_posted_term(page)
    if action == "retry":
        return outcome(page, held.retry_held(tenant, actor, overlap=page.overlap))
    if action == "accept":
        return outcome(page, held.accept_conflicts(tenant, actor, seqs=seqs, reason=reason, overlap=page.overlap))
    count = held.dismiss_held(tenant, actor, seqs=None if action == "all" else seqs, reason=reason)
    return f"Dismissed {counted(count, 'row')}."


@tenant_page(post=Permission.PREPARE)
def held_page(page: PageContext) -> HttpResponse:
    tenant, error = page.tenant, None
    try:
        if page.posted:
            return page.redirect("held", saying=_act(page))
    except VeritallyError as refusal:
        error = refusal
    waiting = open_held_rows(tenant)
    source = Import.of(tenant).filter(decision=OuterRef("decision"))
    listed = waiting.annotate(file=Subquery(source.values("name")), imported=Subquery(source.values("seq")))
    pager = oldest_first(page, listed, PAGE_ROWS, partial(page.url, "held"))
    unpriced = held.held_groups(tenant, HeldRow.Reason.NO_PRICE, "provider", "model", "lacks")[:MAX_FIXES]
    return page.render(
        "pages/held.html",
        "held",
        error=error,
        unpriced=[
            (group | {"pattern": pattern}, page.request.POST if page.field("model") == pattern else {})
            for group, pattern in ((group, literal(group["model"] or "")) for group in unpriced)
            if group["tokens_in"] or group["tokens_out"]
        ],
        unconverted=held.held_groups(tenant, HeldRow.Reason.NO_RATE, "lacks")[:MAX_FIXES],
        homeless=held.held_groups(tenant, HeldRow.Reason.NO_ACCOUNT, "gl")[:MAX_FIXES],
        retryable=waiting.filter(reason__in=HeldRow.FIXABLE).exists(),
        conflicts=any(row.reason == HeldRow.Reason.CONFLICT for row in pager.rows),
        rows=pager.rows,
        count=waiting.count(),
        pager=pager,
        typed=page.request.POST,
        ticked=page.request.POST.getlist("row"),
    )
