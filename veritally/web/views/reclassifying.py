"""The form that reclassifies selected spend: say where it goes, preview the journal, submit."""

import json
import secrets
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from django.http import HttpResponse

from adjustments import services
from adjustments.planning import Reclassification, parse_reclassification, plan_digest
from adjustments.position_balances import MAX_SCOPES, Selection, cleaned_scope, position_balances
from adjustments.posting import as_adjustments
from adjustments.requests import PENDING
from adjustments.rules import rules_asked
from adjustments.splits import MAX_TARGETS
from ledger.accounts import Chart
from ledger.models import Position
from veritally.core.days import parse_month
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, VeritallyError
from veritally.tenants.roles import Permission
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.requests import planned_journal, selection_lines


def _selection(page: PageContext, chart: Chart) -> Selection:
    """What the queue, or an entry's page, handed over. The form carries it on unchanged."""
    form, position = page.request.POST, page.number("position")
    account = chart.expense(page.field("account")).code
    if position is not None:
        dimensions = Position.of(page.tenant).filter(seq=position).values("month", *DIMENSIONS)
        return Selection(account, (), tuple(dimensions), position)
    texts = [form["everything"]] if form.get("everything") else form.getlist("scope")
    if not 0 < len(texts) <= MAX_SCOPES:
        raise InvalidInput(f"Tick between 1 and {MAX_SCOPES} rows in the queue, or reclassify all that it shows.")
    try:
        scopes = tuple(cleaned_scope(json.loads(text)) for text in texts)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise InvalidInput("The selection cannot be read. Go back to the queue and select again.") from None
    return Selection(account, tuple(map(parse_month, form.getlist("month"))), scopes)


def _asked(page: PageContext, selection: Selection, rows: list[tuple[str, str]]) -> Reclassification:
    unit, targets = "" if page.field("unit") == "amount" else "%", []
    for account, share in rows:
        if share and not account:
            raise InvalidInput(f"Choose an account for the share of {share}{unit}.")
        if account:
            targets.append(f"{account}={share.removesuffix(unit)}{unit}" if share else account)
    if not targets:
        raise InvalidInput("Choose an account to move the spend to.")
    asked = parse_reclassification(
        selection.account,
        targets,
        amount=page.field("amount").strip() or None,
        day=page.field("date") or None,
        rule_name=(page.field("rule_name") or page.field("reason")[:60]) if page.field("make_rule") else None,
    )
    return replace(asked, selection=selection)


@tenant_page(post=Permission.PREPARE)
def reclassify(page: PageContext) -> HttpResponse:
    if not page.posted:
        return page.redirect("unallocated")
    tenant, form, step, chart = page.tenant, page.request.POST, page.field("step"), Chart(page.tenant)
    selection = _selection(page, chart)
    rows = [(to, share.strip()) for to, share in zip_longest(form.getlist("to"), form.getlist("share"), fillvalue="")]
    error, preview = None, None
    try:
        if step == "submit":
            state = services.reclassify(
                tenant, page.actor, asked=_asked(page, selection, rows), reason=page.field("reason"),
                key=page.field("key"), previewed=page.field("previewed"),
            )  # fmt: skip
            saying = "Sent for approval. Nothing moves until then." if state.status == PENDING else "Posted."
            return page.redirect("request", state.request.seq, saying=saying)
    except VeritallyError as refusal:
        error = refusal
    try:
        if step in ("preview", "submit"):
            preview = _preview(page, chart, _asked(page, selection, rows))
    except VeritallyError as refusal:
        error = refusal

    rows += [("", "")] * (2 - len(rows) if not step else step == "add")
    return page.render(
        "pages/reclassify.html",
        "unallocated",
        error=error,
        account=chart.accounts[selection.account],
        selection=selection,
        scopes=[json.dumps(dict(scope)) for scope in selection.scopes],
        selected=selection_lines(selection),
        remaining=sum(balance.cents for balance in position_balances(tenant, selection)),
        accounts=[account for account in chart.expenses() if account.code != selection.account],
        rows=rows[:MAX_TARGETS],
        typed=form,
        preview=preview,
    )


def _preview(page: PageContext, chart: Chart, asked: Reclassification) -> dict[str, Any]:
    asked, plan = services.preview(page.tenant, asked)
    return {
        "journal": planned_journal(chart, as_adjustments(plan)),
        "rules": rules_asked(asked),
        "at_once": services.posts_at_once(page.tenant, plan, makes_rule=bool(asked.rule_name)),
        "digest": plan_digest(plan),
        # Both halves of a double click carry this key, so the second finds the first's request.
        "key": secrets.token_hex(16),
    }
