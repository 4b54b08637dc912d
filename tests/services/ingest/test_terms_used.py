import pytest

from tests.books import call, run, run_json
from tests.pages import parsed
from veritally.ingest.models import Import
from veritally.ingest.terms_used import still_standing
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

IN_EUROS = "id,date,provider,cost,currency\na1,2026-06-15,mistral,100,EUR\n"
UNPRICED = "date,provider,model,input_tokens\n2026-06-15,openai,ours,1000000\n2026-06-15,openai,gpt-4o,1000000\n"
MISTYPED = "rate 1 (1 EUR = 10.85 USD from 2026-06-15)"


def test_a_result_names_each_rate_that_it_used(books):
    books.term("rate", "2026-06-15", currency="EUR", rate="10.85")
    books.term("rate", "2026-06-01", currency="EUR", rate="1.085")
    books.term("rate", "2026-06-01", currency="GBP", rate="1.3")
    assert books.load(IN_EUROS + "a2,2026-06-02,mistral,1,EUR\n")["notes"] == [
        f"Amounts were worked out with {MISTYPED}; rate 2 (1 EUR = 1.085 USD from 2026-06-01)."
    ]


def test_the_rate_price_and_discount_behind_an_import_are_named_for_its_undo(books):
    books.load(IN_EUROS)
    assert MISTYPED in books.term("rate", "2026-06-15", currency="EUR", rate="10.85")["notes"][0]
    books.term("price", "2026-06-01", model="ours", input="20", output="80")
    books.term("discount", "2026-06-01", percent="15")
    books.load(UNPRICED, feed="other")
    notes = [still_standing(books.tenant, record) for record in Import.of(books.tenant).order_by("seq")]
    assert [[note.command for note in some] for some in notes] == [
        [], ["rate remove 1"], ["price remove 2", "price remove 3"],
    ]  # fmt: skip
    assert f"{MISTYPED}, which still stands" in undo_import(books.tenant, COMMAND_LINE, seq=2, reason="No").notes_text


def test_the_command_says_where_a_later_rate_takes_over(books):
    tenant = ("--tenant", books.tenant.slug)
    assert run_json("rate", "set", "EUR", "10.85", "--from", "2026-06-15", *tenant)["notes"] == []
    said = run("rate", "set", "EUR", "1.085", "--from", "2026-06-01", *tenant).stdout
    assert f"only through 2026-06-14. Then {MISTYPED} takes over" in said
    assert "veritally rate remove 1" in said


@pytest.mark.parametrize("page", ["prices", "held"])
def test_the_pages_say_where_a_later_rate_takes_over(books, page):
    books.term("rate", "2026-06-15", currency="EUR", rate="10.85")
    if page == "held":
        books.send(call("1", currency="EUR"))
    form = {"action": "rate", "currency": "EUR", "rate": "1.085", "starts": "2026-06-01"}
    assert f"{MISTYPED} takes over" in parsed(books.browser().post(books.base + page, form, follow=True)).text_content()
