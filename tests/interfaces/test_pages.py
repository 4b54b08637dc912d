"""Doing the work through the pages' own forms."""

import hashlib

import pytest

from tests.books import at_once, call
from tests.pages import figure, form_data, parsed, table_rows
from veritally.ingest.history import open_held_rows
from veritally.membership.keys import find_key
from veritally.membership.links import find_link
from veritally.policies.rules import current_rules
from veritally.tenants.models import ApiKey
from veritally.web.views import queue

FORM = "@data-reclassify"


def start_from_queue(books, browser, rows, query=""):
    page = browser.get(f"{books.base}unallocated?{query}")
    boxes, everything = (parsed(page).xpath(f"//*[@name='{name}']/@value") for name in ("scope", "everything"))
    chosen = {"everything": everything} if rows is None else {"scope": [boxes[row] for row in rows]}
    return browser.post(books.base + "reclassify", form_data(page, "@data-selecting", **chosen))


def submit(books, browser, response, **changes):
    return browser.post(books.base + "reclassify", form_data(response, FORM, **changes))


def test_the_queue_is_net_of_reclassifications_and_largest_first(books):
    books.send(call("10", agent="a"), call("8", agent="b"), call("-9", agent=None), call("50", gl="6000"))
    books.reclassify("6000", agent="a", amount="7")
    rows = table_rows(books.browser().get(books.base + "unallocated"))
    assert [(row[1], figure(row[-1])) for row in rows] == [("(no agent) Refund", -9), ("b", 8), ("a", 3)]


def test_ticked_rows_are_previewed_then_posted_once_even_by_a_double_click(books):
    books.send(call("10", agent='odd "name"\r\n'), call("8", agent=None), call("1", agent="left"))
    browser = books.browser("preparer")
    form = start_from_queue(books, browser, [0, 1])
    preview = submit(books, browser, form, step="preview", to=["6000", "5100"], share=["60", "40%"], reason="Shared")
    assert table_rows(preview)[:3] == [
        ["6000 · AI Services", "10.80", ""],
        ["5100 · AI Cost of Sales", "7.20", ""],
        ["6900 · Unallocated AI", "", "18.00"],
    ]
    assert books.chain("adjustments") == []
    clicks = at_once(*[lambda: submit(books, browser, preview, step="submit").url] * 2)
    assert clicks == [books.base + "requests/1"] * 2
    assert books.balances() == {"2000": "-19.00", "5100": "7.20", "6000": "10.80", "6900": "1.00"}


def test_spend_that_arrives_after_the_preview_is_shown_before_anything_posts(books):
    books.send(call("10"))
    browser = books.browser()
    preview = submit(books, browser, start_from_queue(books, browser, [0]), step="preview", to=["6000"], reason="x")
    books.send(call("5"))
    again = submit(books, browser, preview, step="submit")
    assert (again.status_code, "no longer the one you previewed" in again.text, "6000" in books.balances()) == (
        409,
        True,
        False,
    )
    submit(books, browser, again, step="submit")
    assert books.balances()["6000"] == "15.00"


def test_a_filter_can_be_reclassified_and_made_a_rule_in_one_step(books):
    books.send(call("10", model="x"), call("5", "2026-07-01", model="x"), call("1", model="y"))
    browser = books.browser("preparer")
    form = start_from_queue(books, browser, None, "model=x&month=2026-06")
    submit(
        books,
        browser,
        submit(books, browser, form, step="preview", to=["6000"], reason="Model x", make_rule="on"),
        step="submit",
    )
    assert books.balances()["6000"] == "10.00"
    assert list(map(str, current_rules(books.tenant))) == ['Model x: spend with model "x" goes to 6000']
    browser.post(
        books.base + "requests/1",
        form_data(browser.get(books.base + "requests/1"), ".//*[@value='reverse']", action="reverse", comment="No"),
    )
    assert "6000" not in books.balances()


def test_an_entrys_page_shows_its_calls_its_hashed_text_and_starts_a_reclassification(books):
    books.send(call("1.004", id="first"), call("2.004", id="second"), call("9", "2026-06-02", id="next day"))
    browser = books.browser()
    page = browser.get(books.base + "journal/L1")
    assert [(row[1], row[-1]) for row in table_rows(page)[2:]] == [("first", "1.004"), ("second", "2.004")]
    hashed = parsed(page).get_element_by_id("hashed-text").text
    assert hashlib.sha256(hashed.encode("latin-1")).hexdigest() == books.chain("ledger")[0]["hash"]
    form = browser.post(books.base + "reclassify", form_data(page, "contains(@action, 'reclassify')"))
    submit(books, browser, submit(books, browser, form, step="preview", to=["6000"], reason="x"), step="submit")
    assert books.balances()["6000"] == "3.01"
    assert table_rows(browser.get(books.base + "journal/L1"))[-1][1:] == [
        "A1",
        "6900 · Unallocated AI",
        "6000 · AI Services",
        "3.01",
    ]


def test_a_mistake_in_the_form_is_named_and_what_was_typed_is_kept(books):
    books.send(call("10"))
    browser = books.browser()
    wrong = submit(
        books,
        browser,
        start_from_queue(books, browser, [0]),
        step="preview",
        to=["6000", "5100"],
        share=["60", "30"],
        reason="Kept",
    )
    assert (wrong.status_code, "add up to 90%" in wrong.text) == (400, True)
    assert form_data(wrong, FORM)["share"] + form_data(wrong, FORM)["reason"] == ["60", "30", "Kept"]


def test_rules_show_what_they_would_match_before_and_after_they_are_added(books):
    books.send(call("10", agent="research-1"), call("5", agent="research-2"), call("1", agent=None))
    browser, address = books.browser(), books.base + "rules"
    draft = {"name": "R&D", "account": "6000", "agent": "Research-*"}
    rows = table_rows(browser.post(address, draft | {"action": "preview"}))
    assert ([row[2:4] for row in rows], current_rules(books.tenant)) == (
        [["research-1, research-2", "15.00"], ["(no agent)", "1.00"]],
        [],
    )
    browser.post(address, draft | {"action": "add"})
    browser.post(address, {"action": "add", "name": "Two", "account": "5100", "agent": "*2", "where": "first"})
    assert [row[3] for row in table_rows(browser.get(address))] == ["5.00", "10.00", "1.00"]
    assert browser.post(address, {"action": "remove", "place": 1, "version": 1}).status_code == 409
    browser.post(address, {"action": "down", "place": 1, "version": 2})
    assert [rule.name for rule in current_rules(books.tenant)] == ["R&D", "Two"]


def test_each_change_of_accounts_keys_and_settings_is_a_decision_row(books):
    books.send(call("1", gl="6100"), call("1", currency="EUR"))
    browser = books.browser()
    browser.post(books.base + "accounts", {"code": "6100", "name": "Research", "type": "expense"})
    browser.post(books.base + "accounts", {"action": "rename", "code": "6100", "name": "R&D"})
    secret = browser.post(books.base + "keys", {"name": "Gateway", "role": "ingest"}).context["secret"]
    assert find_key(secret).actor.person == "admin@default.example"
    assert secret not in browser.get(books.base + "keys").text
    browser.post(books.base + "keys", {"action": "revoke", "prefix": secret[:11]})
    browser.post(books.base + "settings", {"name": "Acme", "approval": "second", "threshold": "$1,000.00"})
    browser.post(books.base + "held", {"action": "retry"})
    browser.post(books.base + "held", {"row": [2], "reason": "Not ours"})
    rows = books.chain("decisions")[3:]
    assert [row["action"].removeprefix("veritally.") for row in rows] == [
        "account.create",
        "account.rename",
        "key.create",
        "key.revoke",
        "tenant.change",
        "held.retry",
        "held.dismiss",
    ]
    assert {row["agent"] for row in rows} == {"admin@default.example"}
    assert rows[4]["outputs"]["state"] == {
        "setting name": "Acme",
        "setting single_person": False,
        "setting approval_threshold_cents": "100000",
    }
    assert (open_held_rows(books.tenant).count(), books.verify()["valid"]) == (0, True)


def test_users_text_stays_text_on_every_page(books):
    name = '<script>alert(1)</script>"><b id="x">'
    books.send(
        call("5", agent=name, model=name, principal=name, provider=name, id=name), call("1", agent=name, gl=name)
    )
    books.reclassify("6000", amount="1", agent=name, rule_name=name)
    browser = books.browser()
    for page in (
        "",
        "spend?by=agent",
        "ledger",
        "journal",
        "journal/L1",
        "journal/A1",
        "unallocated",
        "requests/1",
        "rules",
        "held",
    ):
        response = browser.get(books.base + page)
        assert name in parsed(response).text_content()
        assert parsed(response).xpath("//script[not(@src)] | //b[@id]") == []
        assert "default-src 'self'" in response["Content-Security-Policy"]


def test_a_rule_can_be_previewed_before_it_has_a_name_or_an_account(books):
    books.send(call("10", agent=None), call("5", agent="(no agent)"))
    browser, address = books.browser(), books.base + "rules"
    for agent, amount in (("(no agent)", "10.00"), ('"(no agent)"', "5.00")):
        page = browser.post(address, {"agent": agent, "action": "preview"})
        assert table_rows(page)[0][1:4] == ["Not chosen yet", agent, amount]
    assert parsed(page).xpath("//button[@value='preview'][@formnovalidate]")
    assert browser.post(address, {"agent": "x", "action": "add"}).status_code == 400


def test_sending_the_key_form_again_makes_no_second_key(books):
    browser, address = books.browser(), books.base + "keys"
    sent = form_data(browser.get(address), ".//h2", name="Gateway")
    made = browser.post(address, sent)
    again = browser.post(address, sent, follow=True)
    assert ("made already" in again.text, made.context["secret"] in again.text) == (True, False)
    assert ApiKey.of(books.tenant).count() == 1
    browser.post(address, form_data(made, ".//h2", name="Gateway"))
    assert ApiKey.of(books.tenant).count() == 2


@pytest.mark.parametrize("action", ["invite", "reset"])
def test_sending_a_links_form_again_leaves_the_first_link_working(books, action):
    browser, address = books.browser(), books.base + "members"
    email = {"invite": "new@example.com", "reset": "admin@default.example"}[action]
    sent = form_data(browser.get(address), f".//button[@value='{action}']", action=action, email=email)
    secret = browser.post(address, sent).context["link"].rpartition("/")[2]
    assert "made already" in browser.post(address, sent, follow=True).text
    assert find_link(secret).email == email


def test_the_queue_pages_through_every_row_once(books, monkeypatch):
    monkeypatch.setattr(queue, "PAGE_ROWS", 2)
    books.send(*(call(str(number), model=f"model {number}") for number in range(1, 6)))
    browser, address, pages = books.browser(), [books.base + "unallocated?by=model"], []
    while address:
        response = browser.get(address[0])
        pages.append([figure(row[-1]) for row in table_rows(response)])
        address = parsed(response).xpath("//a[@rel='next']/@href")
    assert pages == [[5, 4], [3, 2], [1]]


def test_exact_amounts_have_thousands_separators_in_the_units_only(books):
    books.send(call("1234567.123456789"), call("-1000.5"))
    rows = table_rows(books.browser().get(books.base + "journal/L1"))
    assert [row[-1] for row in rows[2:]] == ["1,234,567.123456789", "-1,000.50"]


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("", {"Principal", "Clearing", "Chain"}),
        ("journal/L1", {"Position", "Chain", "Decision row"}),
        ("rules", {"Principal", "Policy version"}),
        ("accounts", {"Clearing"}),
    ],
)
def test_a_page_explains_its_jargon(books, page, words):
    books.send(call("1"))
    assert words <= set(parsed(books.browser().get(books.base + page)).xpath("//dl[@class='terms']//dt/text()"))
