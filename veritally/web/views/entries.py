"""The page of one entry or adjustment: its lines, what is behind it, and the exact text that was hashed."""

from functools import partial
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpResponse

from adjustments.models import Adjustment, Move, Step
from adjustments.position_balances import Selection, position_balances
from adjustments.requests import find_request
from ledger.accounts import Chart
from ledger.models import Entry, Position
from veritally.core.codings import NO_VALUE, account_of, joined, value_at
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import NotFound
from veritally.core.hashing import CLEARING_GL, link_hash
from veritally.core.money import NANOS_PER_CENT, cents_text
from veritally.decisions.models import Decision
from veritally.ingest.models import Import, Usage
from veritally.reports.filters import Filters
from veritally.reports.segments import value_label
from veritally.web.forms.reclassifying import SelectionForm
from veritally.web.pager import oldest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 100


def _proof(page: PageContext, row: Entry | Adjustment) -> dict[str, Any]:
    text = f"{row.prev_hash}|{row.body}"
    return {
        "text": text,
        "encoding": "UTF-8" if max(text) > "\xff" else "Latin-1",
        "hash": row.hash,
        "matches": page.vouch(row.book, row.seq, row.decision, matches=link_hash(row.prev_hash, row.body) == row.hash),
        "decision": page.reader.of(Decision).filter(seq=row.decision).first(),
    }


def _segments(chart: Chart, *codings: str) -> list[tuple[str, str]]:
    """Each segment's name with its value on these sides, the credited one first."""
    bearers = {account.code for account in chart.bearers()}
    spent = [coding for coding in codings if account_of(coding) in bearers]
    labels = (
        (each.name, dict.fromkeys(value_label(chart, each, value_at(coding, each.place)) for coding in spent))
        for each in chart.segments
    )
    return [(name, " → ".join(values)) for name, values in labels if values]


@tenant_page()
def entry(page: PageContext, seq: int) -> HttpResponse:
    tenant = page.tenant
    row = page.reader.of(Entry).filter(seq=seq).first()
    if row is None:
        raise NotFound(f"There is no entry L{seq}.")
    behind = page.reader.of(Usage).filter(day=row.usage_day, position=row.position, decision=row.decision)
    pager = oldest_first(page, behind, PAGE_ROWS, partial(page.url, "entry", seq))
    position, chart = page.reader.of(Position).filter(seq=row.position).first(), Chart(tenant)
    exactly = joined(account_of(row.account), *(code or NO_VALUE for code in chart.values_of(row.account).values()))
    remaining = sum(
        balance.cents
        for balance in position_balances(page.reader.whole_books, Selection(exactly, position=row.position))
    )
    movable = min(remaining, row.amount_cents, key=abs) if remaining * row.amount_cents > 0 else 0
    return page.render(
        "pages/entry.html",
        "journal",
        entry=row,
        segments=_segments(chart, row.account),
        lines=[(row.gl, row.amount_cents, None), (CLEARING_GL, None, row.amount_cents)],
        proof=_proof(page, row),
        imported=page.reader.of(Import).filter(decision=row.decision).first(),
        calls=pager.rows,
        calls_total=behind.aggregate(count=Count("seq"), nanos=Sum("nanos")),
        pager=pager,
        position=position,
        remainder=position and position.exact_nanos - position.posted_cents * NANOS_PER_CENT,
        moves=[
            (move, chart.label(move.from_account), chart.label(move.to_account))
            for move in page.reader.of(Move).filter(position=row.position).order_by("seq")
        ],
        form=movable and SelectionForm(page, account=exactly, position=row.position, amount=cents_text(movable)),
    )


@tenant_page()
def adjustment(page: PageContext, seq: int) -> HttpResponse:
    row = page.reader.of(Adjustment).filter(seq=seq).first()
    if row is None:
        raise NotFound(f"There is no adjustment A{seq}.")
    return page.render(
        "pages/adjustment.html",
        "journal",
        adjustment=row,
        segments=_segments(Chart(page.tenant), row.credit_account, row.debit_account),
        step=page.reader.of(Step).filter(adjustment=seq).values_list("name", flat=True).first(),
        provider=page.reader.of(Move).filter(adjustment=seq).values_list("provider", flat=True).first(),
        lines=[(row.debit_gl, row.amount_cents, None), (row.credit_gl, None, row.amount_cents)],
        proof=_proof(page, row),
        state=find_request(page.reader.whole_books, row.request),
        moves=[
            (move, _entries_of(page, move))
            for move in page.reader.of(Move).filter(adjustment=seq, position__isnull=False).order_by("seq")
        ],
    )


def _entries_of(page: PageContext, move: Move) -> str:
    scope = {name: getattr(move, name) for name in DIMENSIONS}
    return page.url("journal", filters=Filters(scope=scope, only="entries", usage_month=move.month))
