"""Books in strict mode, with a preparer and an approver."""

from adjustments import services
from ledger.tenancy import change_settings
from veritally.decisions.models import Decision
from veritally.tenants.roles import COMMAND_LINE, Actor

PREP, BOSS = ("--as", "prep@example.com"), Actor.on_page("boss@example.com", "approver")


def be_strict(books):
    books.member("preparer", PREP[1])
    change_settings(books.tenant, COMMAND_LINE, single_person=False, strict=True)


def approve(books, request):
    return services.approve(books.tenant, BOSS, request=request)


def expenses(books):
    return {code: amount for code, amount in books.balances().items() if code >= "5"}


def marks(books):
    rows = Decision.of(books.tenant).order_by("seq")
    return [mark for row in rows for mark in row.fields["outputs"].get("guarded", ())]
