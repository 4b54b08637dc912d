"""Under strict, no import, held row, price or pull moves posted money on one person's word."""

import zlib

import pytest

from adjustments import services
from adjustments.models import Request
from adjustments.obstacles import obstacles
from adjustments.requests import find_request
from tests.books import Books, call, everything_stored, run, run_json
from tests.databases import new_database
from tests.outside import SAMPLES
from tests.pages import act, drop, form_data, parsed
from tests.strictness import BOSS, PREP, approve, be_strict, expenses, marks
from veritally.backup.restoring import restore
from veritally.backup.saving import back_up
from veritally.core.errors import Refused
from veritally.ingest.files.uploads import clear_old_uploads
from veritally.ingest.models import Import, KeptPart

HEADER = "id,date,provider,gl,cost\n"
BOOKED = HEADER + "a,2026-06-01,openai,6000,9000\n"
MOVE = HEADER + "b,2026-06-02,openai,6000,-9000\nc,2026-06-02,openai,5100,9000\n"
LATE = HEADER + "b,2026-06-02,openai,5100,9000\n"
EUROS = "id,date,provider,gl,cost,currency\ne,2026-06-01,mistral,6000,9000,EUR\n"


def trued_up(books):
    books.load(HEADER + "a,2026-06-01,openai,6000,1000\n")
    books.invoice("10000")
    books.true_up()


def negative_row(books):
    books.load(BOOKED)
    return "import", books.file(MOVE)


def undo(books):
    books.load(BOOKED)
    return "imports", "undo", 1, "--reason", "no"


def replace_days(books):
    books.load(BOOKED)
    return "import", books.file("date,provider,gl,cost\n2026-06-01,openai,5100,9000\n"), "--overlap", "replace"


def replace_import(books):
    books.load(BOOKED)
    return "import", books.file(LATE), "--replaces", 1


def settle(books):
    books.load(BOOKED, feed="bill")
    books.send(call("10", provider="openai", gl="5100"), feed="log")
    return "feeds", "settle", "bill", "log", "--keep", "log"


def dismiss(books):
    books.load(BOOKED.replace("6000", "7777"))
    return "held", "dismiss", "--all", "--reason", "no"


def accept(books):
    books.load(BOOKED)
    books.load(BOOKED.replace("9000", "1"))
    return "held", "accept", 1, "--reason", "lower"


def shift(books):
    trued_up(books)
    return "import", books.file(LATE)


def rate(books):
    books.load(EUROS)
    return "rate", "set", "EUR", "0.5", "--from", "2026-06-01"


def price(books):
    books.load("id,date,model,gl,input_tokens,output_tokens\nt,2026-06-01,own,6000,1000000,0\n")
    return "price", "set", "own", "--input", "2", "--output", "2", "--from", "2026-06-01"


def cost_for_unpriced(books):
    price(books)
    return "import", books.file("id,date,model,gl,cost\nt,2026-06-01,own,6000,0.01\n")


def retry(books):
    dismiss(books)
    run("account", "create", "7777", "Research")
    return "held", "retry"


WAYS = [
    (negative_row, "9000.00", {"5100": "9000.00"}),
    (undo, "9000.00", {}),
    (replace_days, "9000.00", {"5100": "9000.00"}),
    (replace_import, "9000.00", {"5100": "9000.00"}),
    (settle, "9000.00", {"5100": "10.00"}),
    (dismiss, "9000.00", {}),
    (accept, "8999.00", {"6000": "1.00"}),
    (shift, "9000.00", {"5100": "9000.00", "6000": "1000.00"}),
    (rate, "4500.00", {"6000": "4500.00"}),
    (price, "2.00", {"6000": "2.00"}),
    (cost_for_unpriced, "0.01", {"6000": "0.01"}),
    (retry, "9000.00", {"7777": "9000.00"}),
]


@pytest.mark.parametrize(("way", "amount", "after"), WAYS)
def test_under_strict_it_names_a_person_waits_once_and_is_done_on_approval(books, way, amount, after):
    command = way(books)
    be_strict(books)
    stored, before = everything_stored(), (expenses(books), books.held(), run_json("rate", "list"))
    assert ("--as EMAIL" in run(*command).output, everything_stored()) == (True, stored)
    asked = run_json(*command, *PREP)
    assert (asked["status"], asked["amount"]) == ("pending", amount)
    assert run_json(*command, *PREP)["request"] == asked["request"]
    assert obstacles(books.tenant, [find_request(books.tenant, asked["request"])]) == {}
    assert (expenses(books), books.held(), run_json("rate", "list")) == before
    approve(books, asked["request"])
    assert (expenses(books), books.held(), books.verify()["valid"]) == (after, [], True)
    assert ([mark["request"] for mark in marks(books)], KeptPart.all_tenants.count()) == ([asked["request"]], 0)


@pytest.mark.parametrize(("way", "amount", "after"), WAYS)
def test_without_strict_it_acts_at_once_and_is_marked(books, way, amount, after):
    assert run(*way(books)).exit_code == 0
    assert expenses(books) == after
    entered = [("0.00", [], None)] * (way in (rate, price))
    assert [(m["amount"], m["months"], m["request"]) for m in marks(books)] == [*entered, (amount, ["2026-06"], None)]


def test_what_moves_nothing_needs_nobody(books):
    trued_up(books)
    be_strict(books)
    assert books.load(LATE.replace("5100,9000", "6000,100.004"))["accepted"] == 1
    assert books.load(HEADER + "j,2026-07-01,openai,5100,5\n")["accepted"] == 1
    assert books.send(call("1", provider="openai", gl="6000"))["accepted"] == 1
    assert (expenses(books), marks(books)) == ({"5100": "5.00", "6000": "10000.00"}, [])


def test_a_dry_run_says_what_the_approver_will_be_asked(books):
    command = negative_row(books)
    be_strict(books)
    stored, tried = everything_stored(), run_json(*command, "--dry-run")
    assert (tried["will_wait"], everything_stored()) == (True, stored)
    assert tried["notes"][-1].endswith(
        "It has negative rows. For openai in 2026-06, 6000 · AI Services falls by 9,000.00 USD, "
        "and 5100 · AI Cost of Sales rises by 9,000.00 USD."
    )


def test_the_same_file_by_another_name_and_way_is_the_same_request(books):
    command = negative_row(books)
    be_strict(books)
    books.member("approver", BOSS.person)
    request, owner = run_json(*command, *PREP)["request"], BOSS
    answer = books.api("approver", owner).post("/v1/imports?name=other.csv", MOVE, content_type="text/csv")
    assert (answer.status_code, answer.json()["request"], Request.all_tenants.count()) == (202, request, 1)


def test_a_file_whose_effect_has_changed_cannot_post(books):
    command = shift(books)
    be_strict(books)
    request = run_json(*command, *PREP)["request"]
    books.send(call("500", provider="openai", gl="6000"))
    assert "Cannot post" in books.browser("approver").get(books.base + "requests").text
    stored = everything_stored()
    with pytest.raises(Refused, match=r"6000 · AI Services falls by 8,500\.00"):
        approve(books, request)
    assert everything_stored() == stored


def test_kept_rows_hold_no_prompt_cannot_be_altered_and_go_once_rejected(books):
    be_strict(books)
    file = books.file("date,cost,prompt\n2026-06-01,-5,Tell me a secret\n")
    request = run_json("import", file, *PREP)["request"]
    assert not any(b"secret" in zlib.decompress(part.body) for part in KeptPart.all_tenants.all())
    part = KeptPart.all_tenants.get(number=1)
    part.body = zlib.compress(zlib.decompress(part.body).replace(b"-5", b"-6"))
    part.save()
    with pytest.raises(Refused, match="missing or altered"):
        approve(books, request)
    services.reject(books.tenant, BOSS, request=request, comment="No")
    clear_old_uploads()
    assert not KeptPart.all_tenants.exists()


def test_a_waiting_file_is_booked_after_a_restore(books, tmp_path):
    command = negative_row(books)
    be_strict(books)
    request = run_json(*command, *PREP)["request"]
    back_up(tmp_path / "books.backup")
    (tmp_path / "elsewhere/home").mkdir(parents=True)
    with new_database(tmp_path / "elsewhere"):
        restore(tmp_path / "books.backup")
        approve(restored := Books.existing("default"), request)
        assert expenses(restored) == {"5100": "9000.00"}


@pytest.mark.parametrize("name", ["focus_1.0.csv", "openai_cost.csv", "otel_genai_spans.json"])
def test_a_kept_file_books_as_the_file_itself_does(books, name):
    expected = run_json("import", sample := SAMPLES / name, "--dry-run")
    be_strict(books)
    refund = books.file("date,provider,cost\n2020-01-01,acme,-1\n")
    approve(books, run_json("import", sample, refund, "--feed", "both", *PREP)["request"])
    booked = Import.of(books.tenant).get(seq=1).counts
    same = booked.keys() - {"import", "feed"}
    assert {name: booked[name] for name in same} == {name: expected[name] for name in same}


def test_a_rate_books_only_the_rows_that_were_held_when_it_was_asked_for(books):
    command = rate(books)
    be_strict(books)
    request = run_json(*command, *PREP)["request"]
    books.send(call("7", currency="EUR"))
    approve(books, request)
    assert (expenses(books), len(books.held())) == ({"6000": "4500.00"}, 1)


def test_live_rows_are_held_and_released_by_two(books):
    trued_up(books)
    be_strict(books)
    rows = [
        call(cost, id=cost, provider="openai", gl=gl) for cost, gl in [("-9", "6000"), ("8", "5100"), ("7", "6000")]
    ]
    assert books.send(*rows)["held_reasons"] == books.send(*rows)["held_reasons"] == {"needs approval": 2}
    assert ([row.lacks for row in books.held()], expenses(books)) == (["negative", "true-up"], {"6000": "10000.00"})
    books.send(rows[0] | {"cost": "1"})
    assert len(books.held()) == 2
    assert "Accept selected" in books.browser().get(books.base + "held").text
    approve(books, run_json("held", "accept", 2, "--reason", "Right", *PREP)["request"])
    assert expenses(books) == {"5100": "8.00", "6000": "9992.00"}


def test_live_rows_are_marked_without_strict(books):
    trued_up(books)
    books.send(call("-9", "2026-07-01", provider="openai"), call("20", "2026-07-01", provider="openai"))
    books.send(call("8", provider="openai", gl="5100"))
    assert [(mark["amount"], mark["months"]) for mark in marks(books)] == [("9.00", ["2026-07"]), ("8.00", ["2026-06"])]


def test_the_page_warns_and_then_sends_the_file_for_approval(books):
    books.load(BOOKED)
    be_strict(books)
    browser = books.browser("preparer")
    address = drop(books, browser, MOVE.encode())
    assert "Send for approval" in browser.get(address).text
    assert "when a second person approves request 1" in act(browser, address, action="confirm")
    page = books.browser("approver").get(books.base + "requests/1")
    assert "6000 · AI Services falls by 9,000.00 USD" in parsed(page).text_content()
    assert expenses(books) == {"6000": "9000.00"}


def test_the_undo_form_is_bound_to_its_page(books):
    books.load(BOOKED)
    browser, address = books.browser("preparer"), books.base + "import/1"
    data = form_data(browser.get(address), ".//*[@name='reason']", reason="Wrong")
    books.close()
    decisions = books.decisions()
    assert "the usage days became 2026-07-01 or later" in browser.post(address, data).text
    assert books.decisions() == decisions
