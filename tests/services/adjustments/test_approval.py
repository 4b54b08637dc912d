import pytest

from adjustments import services
from adjustments.requests import RequestState
from tests.books import at_once, call, run, run_json
from tests.pages import parsed, sheet_rows, table_rows
from veritally.core.errors import Forbidden, InvalidInput, Refused
from veritally.policies.rules import current_rules
from veritally.tenants.models import Tenant


@pytest.fixture
def maker(books):
    books.send(call("100"))
    books.require_approval()
    return books.member("approver", "maker@example.com").actor


@pytest.fixture
def checker(books):
    return books.member("approver", "checker@example.com").actor


def test_nothing_moves_until_a_second_person_approves(books, maker, checker):
    assert books.reclassify("6000", by=maker).status == "pending"
    assert "6000" not in books.balances()
    with pytest.raises(Forbidden, match="their own"):
        services.approve(books.tenant, maker, request=1)
    state = services.approve(books.tenant, checker, request=1, comment="Agreed")
    assert (state.status, books.balances()["6000"]) == ("posted", "100.00")
    row = books.chain("decisions")[-1]
    assert (row["agent"], row["decision"], row["decisionReason"]) == ("checker@example.com", "approved", "Agreed")
    assert row["inputs"] == {"request": 1, "digest": state.digest}
    assert books.verify()["valid"]


def test_nobody_approves_their_own_request_through_a_key(books, maker, checker):
    body = {"from": "6900", "to": "6000", "reason": "Mine"}
    own, ownerless = books.api("approver", owner=maker), books.api("admin")
    assert ownerless.post("/v1/adjustments", body, "application/json").json()["error"]["code"] == "person_needed"
    assert own.post("/v1/adjustments", body, "application/json").status_code == 202
    assert [api.post("/v1/requests/1/approve", {}, "application/json").status_code for api in (own, ownerless)] == [
        403,
        403,
    ]
    with pytest.raises(Forbidden):
        services.approve(books.tenant, maker, request=1)
    assert (
        books.api("approver", owner=checker).post("/v1/requests/1/approve", {}, "application/json").json()["status"]
        == "posted"
    )


def test_the_command_line_obeys_the_same_rules(books, maker, checker):
    ask = ["reclassify", "--from", "6900", "--to", "6000", "--reason", "Mine"]
    assert "--as EMAIL" in run(*ask).stderr
    assert run_json(*ask, "--as", "Maker@example.com")["status"] == "pending"
    assert [run("request", "approve", 1, *who).exit_code for who in ([], ["--as", maker.person])] == [1, 1]
    assert run_json("request", "approve", 1, "--as", checker.person)["approval"] == "approved"


def test_approval_posts_the_content_that_was_asked_whatever_arrived_since(books, maker, checker):
    digest = books.reclassify("6000", by=maker).digest
    books.send(call("50", "2026-06-02"))
    with pytest.raises(Refused, match="not the content"):
        services.approve(books.tenant, checker, request=1, digest="0" * 64)
    services.approve(books.tenant, checker, request=1, digest=digest)
    assert books.balances() == {"2000": "-150.00", "6000": "100.00", "6900": "50.00"}


@pytest.mark.parametrize("refunded_model", ["gpt-4o", "another"])
def test_what_remains_is_checked_again_at_posting(books, maker, checker, refunded_model):
    books.reclassify("6000", by=maker)
    books.send(call("-1", model=refunded_model))
    with pytest.raises(Refused, match="no longer on 6900"):
        services.approve(books.tenant, checker, request=1)


def test_two_overlapping_requests_approved_at_once_never_move_more_than_was_there(books, maker, checker):
    for target in ("6000", "5100"):
        books.reclassify(target, by=maker, amount="70")
    results = at_once(*(lambda n=n: services.approve(Tenant.objects.get(), checker, request=n) for n in (1, 2, 1, 2)))
    assert sorted(type(result).__name__ for result in results) == [
        "Refused",
        "Refused",
        "Refused",
        RequestState.__name__,
    ]
    assert (books.balances()["6900"], books.verify()["valid"]) == ("30.00", True)


def test_a_rejection_needs_a_comment_and_a_maker_may_withdraw(books, maker, checker):
    for _ in range(2):
        books.reclassify("6000", by=maker)
    with pytest.raises(InvalidInput, match="comment"):
        services.reject(books.tenant, checker, request=1, comment=" ")
    with pytest.raises(Forbidden):
        services.reject(books.tenant, books.member("preparer").actor, request=1, comment="No")
    assert services.reject(books.tenant, checker, request=1, comment="Wrong team").status == "rejected"
    assert services.reject(books.tenant, maker, request=2, comment="").status == "withdrawn"
    with pytest.raises(Refused, match="already rejected"):
        services.approve(books.tenant, checker, request=1)


def test_the_threshold_is_on_the_whole_request_refunds_and_rules_included(books, maker):
    books.send(call("8", "2026-07-01", agent="a"), call("-8", "2026-07-01", agent="b"))
    books.require_approval(threshold_cents=1000)
    assert books.reclassify("6000", by=maker, amount="9.99", agent="bot").approval == "below threshold"
    assert books.reclassify("6000=50%", "5100=50%", by=maker, amount="10", agent="bot").status == "pending"
    assert books.reclassify("6000", by=maker, months=["2026-07"]).status == "pending"
    assert books.reclassify("6000", by=maker, amount="1", agent="bot", rule_name="Forever").status == "pending"


def test_a_rule_and_a_reversal_wait_for_approval_too(books, maker, checker):
    books.reclassify("6000", by=maker, agent="bot", rule_name="Bots")
    assert current_rules(books.tenant) == []
    services.approve(books.tenant, checker, request=1)
    assert [str(rule) for rule in current_rules(books.tenant)] == ['Bots: spend with agent "bot" goes to 6000']
    assert books.reverse(1, by=checker).status == "pending"
    with pytest.raises(Refused, match="already waiting"):
        books.reverse(1, by=maker)
    services.approve(books.tenant, maker, request=2)
    assert books.balances()["6900"] == "100.00"


def test_the_inbox_flags_just_the_requests_that_approval_would_refuse(books, maker, checker):
    books.send(call("50", agent=None), call("20", "2026-07-01"), call("7", agent="other", gl="6000"))
    books.reclassify("6000", by=maker, agent="bot", months=["2026-06"])
    books.reclassify("5100", by=maker, agent="bot", amount="30")
    books.reclassify("5100", by=maker, agent="")
    books.reclassify("5100", by=maker, agent="bot", months=["2026-07"])
    services.approve(books.tenant, checker, request=1)
    books.reverse(1, by=maker)
    books.reclassify("5100", source="6000", by=maker, agent="bot", amount="1")
    services.approve(books.tenant, checker, request=6)

    browser = books.browser("approver", "checker@example.com")
    statuses = {int(row[0].split()[0]): row[3] for row in table_rows(browser.get(books.base + "requests"))[:4]}
    assert statuses == {2: "Cannot post", 3: "Pending", 4: "Pending", 5: "Cannot post"}
    assert run("request", "list").stdout.count("pending, cannot post") == 2
    for request, cause in ((2, "no longer on 6900"), (5, "Request 6 has since moved this spend on")):
        page = browser.get(f"{books.base}requests/{request}")
        assert (cause in page.text, parsed(page).xpath("//button[@name='action']/@value")) == (True, ["reject"])
        assert cause in run("request", "show", request).stdout
        with pytest.raises(Refused, match=cause):
            services.approve(books.tenant, checker, request=request)
    assert [services.approve(books.tenant, checker, request=request).status for request in (3, 4)] == ["posted"] * 2


def test_the_queue_marks_the_rows_that_a_waiting_request_covers(books, maker, checker):
    books.send(call("50", agent="other"), call("20", "2026-07-01"))
    books.reclassify("6000", by=maker, agent="bot", months=["2026-06"], amount="1")
    browser = books.browser()
    assert [row[1] for row in table_rows(browser.get(books.base + "unallocated"))] == [
        "bot In request 1",
        "other",
        "bot",
    ]
    services.reject(books.tenant, checker, request=1, comment="No")
    assert [row[1] for row in table_rows(browser.get(books.base + "unallocated"))] == ["bot", "other", "bot"]


def test_nobody_is_named_as_approver_of_a_request_below_the_threshold(books, maker, checker):
    books.require_approval(threshold_cents=500)
    books.reclassify("6000", by=maker, amount="1")
    books.reclassify("6000", by=maker, amount="9")
    services.approve(books.tenant, checker, request=2)
    assert [(row["Approval"], row["Approved by"]) for row in sheet_rows(books.export("xlsx"), "Reclassifications")] == [
        ("below threshold", None),
        ("approved", "checker@example.com"),
    ]
    browser = books.browser()
    for page in ("journal/A1", "requests/1"):
        text = browser.get(books.base + page).text
        assert ("posted without approval" in text, text.count("maker@example.com")) == (True, 1)


def test_a_reversal_shows_where_the_spend_comes_from_before_and_after_it_is_asked_for(books, maker, checker):
    books.reclassify("6000=60%", "5100=40%", by=maker)
    services.approve(books.tenant, checker, request=1)
    expected = [
        ["6000 · AI Services", "6900 · Unallocated AI", "60.00"],
        ["5100 · AI Cost of Sales", "6900 · Unallocated AI", "40.00"],
    ]
    browser = books.browser()
    assert [row[-3:] for row in table_rows(browser.get(books.base + "requests/1"))[-2:]] == expected
    books.reverse(1, by=maker)
    assert [row[-3:] for row in table_rows(browser.get(books.base + "requests/2"))[-2:]] == expected
