"""The held queue: each kind of held row beside its fix."""

from django.db.models import OuterRef, Subquery
from django.http import HttpResponse

from veritally.core.errors import VeritallyError
from veritally.core.patterns import literal
from veritally.core.text import counted
from veritally.ingest.held import services as held
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Import
from veritally.tenants.roles import Permission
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
    tenant, error, after = page.tenant, None, page.number("after")
    try:
        if page.posted:
            return page.redirect("held", saying=_act(page))
    except VeritallyError as refusal:
        error = refusal
    waiting = open_held_rows(tenant)
    source = Import.of(tenant).filter(decision=OuterRef("decision"))
    listed = waiting.annotate(file=Subquery(source.values("name")), imported=Subquery(source.values("seq")))
    rows = list(listed.filter(seq__gt=after or 0).order_by("seq")[: PAGE_ROWS + 1])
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
        conflicts=any(row.reason == HeldRow.Reason.CONFLICT for row in rows),
        rows=rows[:PAGE_ROWS],
        count=waiting.count(),
        first_url=after and page.url("held"),
        next_url=rows[PAGE_ROWS:] and page.url("held", after=rows[PAGE_ROWS - 1].seq),
        typed=page.request.POST,
        ticked=page.request.POST.getlist("row"),
    )
