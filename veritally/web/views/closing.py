"""The close page: a month's end as a sequence, the record of its close, and reopening it."""

from typing import Any

from django.http import HttpResponse
from django.urls import path

from adjustments.obstacles import obstacles
from adjustments.requests import pending
from ledger.accounts import Chart
from ledger.models import PeriodChange
from ledger.periods import Periods
from veritally.analysis.commentary import month_bridge
from veritally.closing.close import Closed, out_of_turn, record_of
from veritally.closing.findings import Finding
from veritally.closing.reopening import ReopeningKind
from veritally.closing.run import Run, run_due
from veritally.closing.sequence import MonthEnd
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.tenants.roles import Permission
from veritally.web.drilling import linked_balances
from veritally.web.explaining import commentary_part
from veritally.web.filters import month_context, month_in_view, whole
from veritally.web.forms.base import submit
from veritally.web.forms.closing import CloseForm, CloseGridForm, CloseListForm, ReopenForm, RunDecisionForm, RunForm
from veritally.web.forms.commentary import CommentaryForm
from veritally.web.forms.erp import MonthBatchForm
from veritally.web.forms.importing import FilesForm
from veritally.web.journals import run_journal
from veritally.web.pages import PageContext, tenant_page
from veritally.web.review import review_context
from veritally.web.views.erp import erp_step
from veritally.web.views.recurring import recurring_page


def _fix(page: PageContext, month: str, item: str, finding: Finding) -> str:
    """The page on which it is settled."""
    if item == "unallocated":
        return page.url("unallocated", filters=Filters(end=whole(month).end))
    if item == "run":
        return page.url("close", filters=whole(month)) + "#run"
    if item == "contracts":
        return page.url("contracts", filters=whole(month))
    if finding.month and item != "silent":
        return page.url("bill", filters=whole(finding.month, scope={"provider": finding.provider}))
    return page.url({"approvals": "requests", "held": "held"}.get(item, "reconciliation"), filters=whole(month))


def _sequence(page: PageContext, month_end: MonthEnd) -> dict[str, Any]:
    """The stages, and the form of each."""
    month = month_end.month
    if month_end.closed:
        erp = erp_step(page, month)
        return {"erp": erp, "stages": month_end.stages(unsent=bool(erp.due))}
    shown: dict[str, Any] = {"month_end": month_end, "stages": month_end.stages()}
    if state := month_end.waiting:
        seq = state.request.seq
        shown |= {
            "state": state,
            "obstacle": obstacles(page.reader.whole_books, [state]).get(seq),
            "decision_form": RunDecisionForm(page, seq=seq, state=state),
        }
    return shown | {
        "files_form": FilesForm(page),
        "grid": CloseGridForm(page, bills=month_end.bills),
        "list_form": CloseListForm(page),
        "runs": month_end.runs,
        "run": run_journal(Chart(page.tenant), month_end.steps),
        "run_form": RunForm(page, previewed=month_end.run.digest),
        "held_url": page.url("held", filters=whole(month)),
        "reconciliation_url": page.url("reconciliation", filters=whole(month)),
    }


@tenant_page(post=Permission.PREPARE)
def close_page(page: PageContext) -> HttpResponse:
    month = month_in_view(page)
    offered = (
        CommentaryForm,
        CloseGridForm,
        CloseListForm,
        RunForm,
        RunDecisionForm,
        MonthBatchForm,
        ReopenForm,
        CloseForm,
    )
    if done := submit(page, *offered, month=month):
        return done
    periods, changes = (
        Periods(page.reader.whole_books),
        list(page.reader.of(PeriodChange).filter(month=month).order_by("-seq")),
    )
    closing, record = periods.close_of(month), record_of(page.reader.whole_books, month)
    run = Run(month, [], standing=False) if closing else run_due(page.reader.whole_books, month)
    form = CloseForm(page, run=run)
    items = record.items if record else [] if closing else form.items
    balances = record.balances if record else trial_balance(page.reader, whole(month))
    fixes = (_fix(page, month, item.name, each) for item in items if item.state == "open" for each in item.findings)
    segments = Chart(page.tenant).segments
    return page.render(
        "pages/close.html",
        "close",
        closing=closing,
        record=record,
        is_latest=record and closing == periods.latest,
        reopening=pending(page.reader.whole_books).filter(kind=ReopeningKind.name).first(),
        not_yet=not closing and out_of_turn(page.reader.whole_books, month),
        items=[
            (item, [(each, _fix(page, month, item.name, each), form.waiver_of(item, each)) for each in item.findings])
            for item in items
        ],
        open_items=[item.name for item in items if item.state == "open"],
        first_fix=next(fixes, None),
        balances=linked_balances(page, whole(month), (b for b in balances if b.opening or b.debit or b.credit)),
        total=total_of(balances),
        segments=segments,
        by_segment_url=segments and page.url("trial-balance", filters=whole(month), by=segments[0].key),
        journal_url=page.url("journal", filters=whole(month)),
        workbook_url=page.url("workbook", filters=whole(month)),
        erp_url=page.url("erp", filters=whole(month)),
        history=[(change, change.record and Closed(change)) for change in changes if change != closing],
        close_form=form,
        reopen_form=ReopenForm(page),
        commentary=commentary_part(page, month_bridge(page.reader, month)),
        explain_url=page.url("explain", filters=whole(month)),
        review=review_context(page, month),
        **_sequence(page, MonthEnd(page.reader.whole_books, month, items, run)),
        **month_context(page, month),
    )


ROUTES = [
    path("close", close_page, name="close"),
    path("recurring", recurring_page, name="recurring"),
]
