"""What the approver of an import sees and is bound to, and what the close shows of the rest."""

import pytest

from tests.books import call, everything_stored, run, run_json
from tests.pages import parsed
from tests.services.ingest.test_strict_imports import BOOKED, EUROS, HEADER, negative_row, undo
from tests.strictness import PREP, approve, be_strict, expenses
from veritally.closing.review import acted_alone
from veritally.core.errors import Refused


def rows(*lines, by="agent"):
    dated = (f"2026-06-01,openai,6000,{line}" for line in lines)
    return "\n".join([f"date,provider,gl,id,{by},cost", *dated, ""])


@pytest.mark.parametrize("by", ["agent", "principal", "model"])
def test_a_move_within_an_account_shows_gross(books, by):
    books.load(rows("a,sales,9000", by=by))
    be_strict(books)
    asked = run_json("import", books.file(rows("c,support,8999", "b,sales,-9000", by=by)), *PREP)
    effect = asked["asked"]["effect"]
    assert all(words in effect["sentence"] for words in ("falls by 9,000.00 USD", "rises by 8,999.00 USD"))
    lines = [(line[by], line["falls"], line["rises"]) for line in effect["movements"]["lines"]]
    assert lines == [("sales", "9000.00", "0.00"), ("support", "0.00", "8999.00")]
    assert asked["reason"] == "No reason was given."
    page = parsed(books.browser("approver").get(books.base + "requests/1"))
    on_page = [row.text_content() for row in page.iterfind(".//tbody/tr")]
    for first, second in (on_page, run("request", "show", 1).output.splitlines()[-3:-1]):
        assert ("sales" in first, "9,000.00" in first, "support" in second, "8,999.00" in second) == (True,) * 4


def test_a_long_table_is_cut_and_the_rest_is_summed_and_bound(books):
    be_strict(books)
    many = [f"a{n},bot{n},-10" for n in range(30)]
    file = books.file(rows(*many, "y,sales,-9000", "z,support,9000", "p,one,1", "q,two,1"))
    books.load(rows("p,one,0.25", "q,two,0.25"))
    effect = run_json("import", file, *PREP)["asked"]["effect"]
    lines, rest = effect["movements"]["lines"], effect["movements"]["rest"]
    assert (len(lines), lines[0]["agent"], lines[-1]["agent"]) == (20, "sales", "support")
    assert (rest, len(effect["sentence"]) < 250) == ({"lines": 14, "falls": "120.00", "rises": "1.50"}, True)
    books.load(rows("p,one,0.250001"))
    with pytest.raises(Refused, match="spread differently"):
        approve(books, 1)


def test_another_spread_over_the_same_accounts_cannot_post(books):
    file = books.file("id,date,agent,cost\n" + "".join(f"{a},2026-06-01,{a},-5\n" for a in ("one", "two", "three")))
    run("rule", "add", "first", "--account", "5100", "--agent", "one")
    be_strict(books)
    request = run_json("import", file, *PREP)["request"]
    books.member("admin", "admin@example.com")
    assert not run("rule", "add", "next", "--account", "5100", "--agent", "two", "--as", "admin@example.com").exit_code
    with pytest.raises(Refused, match="spread differently"):
        approve(books, request)


@pytest.mark.parametrize("way", [negative_row, undo])
def test_a_request_cannot_post_once_its_month_closes_and_the_next_says_where_it_lands(books, way):
    command = way(books)
    be_strict(books)
    books.member("admin", "admin@example.com")
    request = run_json(*command, *PREP)["request"]
    assert run("close", "2026-06", "--waive", "ok", "--as", "admin@example.com").exit_code == 0
    assert "Cannot post" in books.browser("approver").get(books.base + "requests").text
    stored = everything_stored()
    with pytest.raises(Refused, match="What belongs to 2026-06 is dated 2026-07-01"):
        approve(books, request)
    assert everything_stored() == stored
    again = run_json(*command, *PREP)
    assert "is dated 2026-07-01" in again["asked"]["effect"]["sentence"]
    assert approve(books, again["request"]).status == "posted"


@pytest.mark.parametrize(("gl", "cost"), [("5100", "9001"), ("5100", "9000"), ("7777", "9001"), ("6000", "9001")])
def test_another_account_on_a_known_row_is_noted(books, gl, cost):
    books.load(BOOKED)
    notes = " ".join(books.load(f"{HEADER}a,2026-06-01,openai,{gl},{cost}\n")["notes"])
    assert ("not used" in notes, "reclassification" in notes) == (gl != "6000",) * 2
    assert expenses(books) == {"6000": f"{cost}.00"}


def test_a_sender_is_told_of_an_unused_account_too(books):
    books.send(call("1", id="a", gl="6000"))
    assert "not used" in books.send(call("2", id="a", gl="5100"))["notes"][0]


def test_the_close_lists_a_rate_that_no_row_waited_for(books):
    be_strict(books)
    assert run("rate", "set", "EUR", "0.0001", "--from", "2026-06-01", *PREP).exit_code == 0
    books.load(EUROS)
    act = acted_alone(books.tenant, "2026-06")[-1]
    assert (act.who.split()[0], "0.0001" in act.what) == (PREP[1], True)


def test_the_close_gives_a_dismissed_amount_in_its_own_currency(books):
    books.load(EUROS)
    run("held", "dismiss", "--all", "--reason", "no")
    be_strict(books)
    assert acted_alone(books.tenant, "2026-06")[0].as_json()["foreign"] == {"EUR": "9000.00"}
    page = parsed(books.browser().get(books.base + "close?month=2026-06"))
    assert "9,000.00 EUR" in [cell.text_content().strip() for cell in page.iterfind(".//td")]
