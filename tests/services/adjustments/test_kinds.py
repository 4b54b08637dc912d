"""A kind of request needs only its handler, and reports know an adjustment by its request."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from adjustments.kinds.base import RequestKind, every_kind, register
from adjustments.planning import PlannedMove
from adjustments.services import submit
from ledger.models import PREPAID
from veritally.closing.roll_forward import prepaid_roll_forward
from veritally.core.errors import Refused
from veritally.reports.filters import Filters
from veritally.reports.queries.journal import journal
from veritally.tenants.reader import Reader
from veritally.tenants.roles import COMMAND_LINE


class AmortisationKind(RequestKind):
    """It has the accounts of an expiry."""

    name = "trial-amortisation"

    def plan(self, tenant, terms):
        return [PlannedMove(None, "2026-06", "openai", None, None, None, "2026-06-30", PREPAID, "6000", 300)]


@pytest.fixture
def amortise(books):
    register(AmortisationKind)
    books.enter("top-up", "10", day="2026-06-01")
    yield lambda: submit(books.tenant, COMMAND_LINE, kind=AmortisationKind.name, terms={}, reason="June", key=None)
    del every_kind()[AmortisationKind.name]


def test_a_new_kind_posts_reverses_and_is_reported_as_itself(books, amortise):
    amortise()
    books.reverse(amortise().request.seq)
    assert [item.source for item in journal(Reader.unrestricted(books.tenant), Filters())] == [
        "top-up",
        *["trial-amortisation"] * 3,
    ]
    rolled = prepaid_roll_forward(Reader.unrestricted(books.tenant), Filters())
    assert dict(zip((*rolled.steps, "Closing"), rolled.totals, strict=True)) == {
        "Opening": 0, "Top-ups": 1000, "Drawn down": 0, "Expired": 0, "Trial Amortisation": -300, "Closing": 700,
    }  # fmt: skip


def test_the_journal_asks_for_no_kind_row_by_row(books, amortise):
    counts = []
    for _ in range(2):
        amortise()
        with CaptureQueriesContext(connection) as queries:
            list(journal(Reader.unrestricted(books.tenant), Filters()))
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_kind_without_a_handler_is_refused(books):
    with pytest.raises(Refused, match="no kind of request called gift"):
        submit(books.tenant, COMMAND_LINE, kind="gift", terms={}, reason="So", key=None)
