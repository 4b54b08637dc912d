"""The sidebar, which lists jobs, and the tabs of each job's pages."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from django.urls import resolve, reverse

from adjustments.requests import pending
from veritally.allocations.models import AllocationChange
from veritally.chains.models import Record
from veritally.closing.models import RecurringAccrual
from veritally.contracts.models import ContractVersion
from veritally.gate.models import Answer
from veritally.ingest.models import MeasuringFeed
from veritally.policies.limits import Limits, current_limits
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor

if TYPE_CHECKING:
    from veritally.web.pages import PageContext


class Tab(NamedTuple):
    route: str
    label: str
    in_use: Callable[[Reader], bool] | None = None
    """For a feature that many tenants do without. Until it is in use, only Set up's More lists it."""
    about: str = ""


def _has(model: type[Record]) -> Callable[[Reader], bool]:
    return lambda reader: reader.of(model).exists()


def _gate_in_use(reader: Reader) -> bool:
    return reader.of(Answer).exists() or current_limits(reader.tenant) != Limits()


SET_UP = "Set up"
JOBS: dict[str, list[Tab]] = {
    "Overview": [Tab("overview", "Overview")],
    "Spend": [
        Tab("spend", "Spend"),
        Tab("explain", "Why it changed"),
        Tab("chargeback", "Chargeback"),
        Tab("measured", "Cost per customer", _has(MeasuringFeed), "Spread a bill by what a gateway measured"),
    ],
    "Budget": [
        Tab("budgets", "Budget and forecast"),
        Tab("alerts", "Alerts"),
        Tab("gate", "Gate", _gate_in_use, "Spending limits that agents ask about before a call"),
    ],
    "Books": [
        Tab("trial-balance", "Trial balance"),
        Tab("ledger", "Account ledger"),
        Tab("journal", "Journal"),
        Tab("unallocated", "Unallocated"),
    ],
    "Import": [Tab("import", "Import"), Tab("feeds", "Feeds"), Tab("held", "Held rows")],
    "Month end": [
        Tab("close", "Close"),
        Tab("reconciliation", "Reconciliation"),
        Tab("contracts", "Contracts", _has(ContractVersion), "Seats and commitments, expensed month by month"),
        Tab("recurring", "Recurring accruals", _has(RecurringAccrual), "Monthly costs that no feed meters"),
        Tab("clearing", "Clearing and prepaid"),
        Tab("late", "Out of period"),
        Tab("erp", "ERP batches"),
    ],
    "Approvals": [Tab("requests", "Approvals")],
    "Audit": [Tab("compliance", "Evidence"), Tab("decision-log", "Decision log")],
    SET_UP: [
        Tab("accounts", "Accounts"),
        Tab("segments", "Segments"),
        Tab("rules", "Rules"),
        Tab("allocations", "Allocations", _has(AllocationChange), "Share out spend in the same way every month"),
        Tab("prices", "Prices and rates"),
        Tab("members", "Members"),
        Tab("keys", "API keys"),
        Tab("settings", "Settings"),
    ],
}
_PARTS_OF_PAGES = (
    ("anchors", Tab("compliance", "Bitcoin anchors", about="Proof that the books existed by a certain time")),
    ("regulations", Tab("compliance", "AI Act and other rules", about="What the decision log shows for each")),
    ("mcp", Tab("keys", "MCP", about="Let an AI assistant read the books")),
)


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    current: bool = False
    count: int = 0
    about: str = ""


@dataclass(frozen=True)
class Navigation:
    jobs: list[Link]
    job: str
    """The one that the page belongs to."""
    tabs: list[Link]
    more: list[Link]
    waiting: int
    """Requests, which are counted beside Approvals."""


@functools.cache
def _admission(route: str) -> Callable[[Actor], bool]:
    admits: Callable[[Actor], bool] = vars(resolve(reverse(route, args=["any"])).func)["admits"]
    return admits


def may_open(actor: Actor, route: str) -> bool:
    """As the route's own view decides, so that no link leads to a refusal."""
    return _admission(route)(actor)


def navigation(page: "PageContext", section: str) -> Navigation:
    jobs = {job: shown for job, tabs in JOBS.items() if (shown := [t for t in tabs if may_open(page.actor, t.route)])}
    here = next((job for job, tabs in jobs.items() if any(tab.route == section for tab in tabs)), "")

    @functools.cache
    def shows(tab: Tab) -> bool:
        return tab.route == section or tab.in_use is None or tab.in_use(page.reader)

    waiting = pending(page.reader.whole_books).count() if may_open(page.actor, "requests") else 0
    sidebar = [
        Link(job, page.url(first.route), job == here, waiting if first.route == "requests" else 0)
        for job, tabs in jobs.items()
        if (first := next(filter(shows, tabs), None))
    ]
    tabs = [Link(tab.label, page.url(tab.route), tab.route == section) for tab in filter(shows, jobs.get(here, []))]
    more = []
    if here == SET_UP:
        unused = [("", tab) for each in jobs.values() for tab in each if not shows(tab)]
        more = [
            Link(tab.label, page.url(tab.route) + (part and f"#{part}"), about=tab.about)
            for part, tab in [*unused, *_PARTS_OF_PAGES]
            if may_open(page.actor, tab.route)
        ]
    return Navigation(sidebar, here, tabs if len(tabs) > 1 else [], more, waiting)
