"""Allocations, with what each does in a month, and the drivers that they are split by."""

from collections import Counter
from typing import Any

from django.db.models import Sum
from django.http import HttpResponse
from django.urls import path

from adjustments.models import Request
from adjustments.steps import PlannedStep, moves_of_step
from ledger.accounts import Chart
from veritally.allocations import drivers
from veritally.allocations.standing import Allocation, allocations
from veritally.allocations.steps import plan_steps
from veritally.chains import engine
from veritally.core.codings import SEPARATOR
from veritally.core.days import first_day, last_day
from veritally.core.dimensions import DIMENSIONS
from veritally.tenants.roles import Permission
from veritally.web.filters import month_context, month_in_view, whole
from veritally.web.forms.allocations import AllocationForm, DriverForm, MoveAllocationForm
from veritally.web.forms.base import submit
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.PREPARE)
def allocations_page(page: PageContext) -> HttpResponse:
    month = month_in_view(page)
    if done := submit(page, MoveAllocationForm, DriverForm, AllocationForm, month=month):
        return done
    chart, context = Chart(page.tenant), month_context(page, month)
    with engine.snapshot():
        listed = allocations(page.reader.whole_books)
        steps = (
            {} if context["closed"] else {step.name: step for step in plan_steps(page.reader.whole_books, month, [])}
        )
    rows = [
        _row(page, chart, month, each, steps.get(each.step))
        | {"form": MoveAllocationForm(page, listed=listed, name=each.name, place=place)}
        for place, each in enumerate(listed, 1)
    ]
    return page.render(
        "pages/allocations.html",
        "allocations",
        rows=rows,
        close_url=page.url("close", filters=whole(month)),
        form=AllocationForm(page),
        dimensions=DIMENSIONS,
        segments=chart.segments,
        drivers=[_driver(page, name, month) for name in drivers.driver_names(page.reader.whole_books)],
        driver_form=DriverForm(page),
        **context,
    )


def _row(
    page: PageContext, chart: Chart, month: str, allocation: Allocation, step: PlannedStep | None
) -> dict[str, Any]:
    due, moved = Counter[str](), 0
    for move in step.moves if step else ():
        due[move.to_account] += move.amount_cents
    in_month = moves_of_step(page.reader.whole_books, allocation.step).filter(
        ts__range=(first_day(month), last_day(month))
    )
    reversals = page.reader.of(Request).filter(reverses__isnull=False).values("seq")
    for moves, sign in ((in_month.exclude(request__in=reversals), 1), (in_month.filter(request__in=reversals), -1)):
        moved += sign * (moves.aggregate(cents=Sum("amount_cents"))["cents"] or 0)
    return {
        "allocation": allocation,
        "moved": moved,
        "due": due.total(),
        "parts": [(chart.label(coding), cents) for coding, cents in sorted(due.items())],
        "note": step and step.note,
    }


def _driver(page: PageContext, name: str, month: str) -> dict[str, Any]:
    by_month = drivers.figures(page.reader.whole_books, name)
    used = max((each for each in by_month if each <= month), default=None)
    weights = by_month[used] if used else {}
    return {
        "name": name,
        "months": list(by_month),
        "used": used,
        "weights": [(pattern.strip(SEPARATOR), drivers.weight_text(nanos)) for pattern, nanos in weights.items()],
    }


ROUTES = [path("allocations", allocations_page, name="allocations")]
