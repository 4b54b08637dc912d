"""The page that reclassifies selected spend: say where it goes, preview the journal, submit."""

from typing import Any

from django.http import HttpResponse

from adjustments import services
from adjustments.planning import PlannedMove, Reclassification, plan_digest
from adjustments.position_balances import position_balances
from adjustments.posting import as_adjustments
from ledger.accounts import Chart
from veritally.reports.queries.rule_preview import preview_asked
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.reclassifying import ReclassifyForm, SelectionForm
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.requests import planned_journal, selection_lines


@tenant_page(post=Permission.PREPARE)
def reclassify(page: PageContext) -> HttpResponse:
    if not page.posted:
        return page.redirect("unallocated")
    selection, chart = SelectionForm(page, posted=True).selection(), Chart(page.tenant)
    if done := submit(page, ReclassifyForm, selection=selection):
        return done
    previewed = page.sent.preview if isinstance(page.sent, ReclassifyForm) else None
    return page.render(
        "pages/reclassify.html",
        "unallocated",
        source=chart.label(selection.account),
        selected=selection_lines(selection),
        remaining=sum(balance.cents for balance in position_balances(page.reader.whole_books, selection)),
        form=ReclassifyForm(page, selection=selection, previewed=previewed and plan_digest(previewed[1])),
        preview=previewed and _preview(page, chart, *previewed),
    )


def _preview(page: PageContext, chart: Chart, asked: Reclassification, plan: list[PlannedMove]) -> dict[str, Any]:
    return {
        "journal": planned_journal(chart, as_adjustments(plan)),
        "rules": preview_asked(page.reader, asked),
        "at_once": services.posts_at_once(page.reader.whole_books, page.actor, plan, makes_rule=bool(asked.rule_name)),
    }
