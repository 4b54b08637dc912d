"""More names than a list can hold, a long decision log, and books too large to verify inside a request."""

import re
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import Q
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.books import Books, at_once, call, run, sql
from tests.pages import parsed, table_rows
from veritally import tasks
from veritally.audit import status, verification
from veritally.audit.models import LastCheck
from veritally.chains.guards import install_guards, remove_guards
from veritally.closing import walks
from veritally.closing.close import record_of
from veritally.closing.findings import TITLES
from veritally.decisions import words
from veritally.decisions.models import Decision
from veritally.decisions.services import recording
from veritally.evidence.log import search, selections
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.forms import verifying
from veritally.web.views import compliance


def test_every_name_is_found_by_typing_or_by_links_and_no_report_lists_them(books):
    books.send(*(call("1", agent=f"agent {number:04}") for number in range(1100)), call("7", agent="Zoë's agent"))
    Books("other").send(call("1", agent="agent elsewhere"))
    browser = books.browser("viewer")

    def suggested(text):
        return browser.get(books.base + "names/agent", {"suggest": "shown", "q": text}).json()

    with CaptureQueriesContext(connection) as queries:
        report = browser.get(books.base + "trial-balance?month=2026-06")
    assert (
        "agent 0001" in report.text,
        [q for q in queries if re.search('(DISTINCT|SELECT) "ledger_position"."agent"', q["sql"])],
    ) == (False, [])
    assert (suggested("OË'"), suggested("elsewhere")["names"]) == ({"names": ["Zoë's agent"], "more": 0}, [])
    books.send(call("1", agent="A late agent 1099"))
    assert (suggested("agent 1099")["names"], suggested("")["more"]) == (["agent 1099", "A late agent 1099"], 1052)

    address, names = parsed(report).xpath("//noscript/a[.='Find agents']/@href"), []
    while address:
        page = parsed(browser.get(address[0]))
        names += page.xpath("//tbody//a")
        address = page.xpath("//a[@rel='next']/@href")
    assert (len(names), names[-1].get("href")) == (
        1102,
        books.base + "trial-balance?month=2026-06&agent=Zo%C3%AB%27s+agent",
    )
    assert "Find names like it" not in browser.get(names[-1].get("href")).text
    [hint] = parsed(browser.get(books.base + "spend?agent=zoë")).xpath("//a[.='Find names like it']/@href")
    assert table_rows(browser.get(hint)) == [["Zoë's agent"]]
    away = parsed(browser.get(books.base + "names/model", {"back": "https://example.com/"}))
    assert away.xpath("//a[.='Back']/@href") == [books.base + "spend"]


def test_the_log_is_searched_through_its_index_and_gives_what_reading_it_all_would(books, monkeypatch):
    monkeypatch.setattr(words, "RUN_ROWS", 5)
    monkeypatch.setattr(words, "_MAX_RANGES", 1)
    monkeypatch.setattr(compliance, "MAX_COUNTED", 20)
    books.use_gate()
    for number in range(44):
        with recording(books.tenant, COMMAND_LINE, "note") as write:
            write.reason = f'Said "Zebra\\{number}", twice' if number % 14 == 1 else f"Item-{number}x is fine"
    words.index_words(books.tenant)
    rows, known = Decision.of(books.tenant), selections(books.reader)
    ninth = rows.get(seq=9).row_hash
    for text in (
        "zebra",
        'said "zEbra\\15", tw',
        "m-7x is",
        "Item-42x",
        ninth,
        ninth[:10],
        '"mode":"enf',
        "[]",
        "absent",
    ):
        spelt = text.replace("\\", "\\\\").replace('"', '\\"')
        whole = rows.filter(Q(body__icontains=text) | Q(body__icontains=spelt) | Q(row_hash__startswith=text))
        assert list(search(books.reader, known["all"], text)) == list(whole.order_by("-seq")), text
        assert whole or text == "absent"
    assert rows.filter(words.may_contain(books.tenant, "item-7x")).count() == 5 + rows.count() % 5
    assert "More than 20 rows" in books.browser().get(books.base + "compliance/log?q=fine").text

    for name, selection in known.items() if connection.vendor == "sqlite" else ():
        plan = rows.filter(selection.condition).values("seq").explain()
        steps = [step for step in plan.splitlines() if "decisions_decision" in step or "U0" in step]
        assert all(
            "COVERING INDEX" in step or "=?" in step.partition(" AND ")[2] or "polic" in step for step in steps
        ), (name, plan)


@pytest.fixture
def large(books, monkeypatch):
    """Books that count as large, whose background work waits in `queued`."""
    books.send(call("5", gl="6000"))
    books.use_gate()
    books.queued = []
    for module, name, value in (
        (walks, "AT_ONCE_RECORDS", 60),
        (verification, "_MANY_ROWS", 0),
        (status, "QUICK_RECORDS", 0),
    ):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(verifying, "run_soon", lambda task, *arguments: books.queued.append(lambda: task(*arguments)))
    return books


def close(books, browser):
    waivers = {f"waive-{name}": "Known" for name in TITLES}
    return browser.post(books.base + "close?month=2026-06", {"action": "close"} | waivers)


def test_large_books_are_verified_in_the_background_before_a_close(large, monkeypatch):
    def watched(tenant, progress):
        def told(done, total):
            progress(done, total)
            time.sleep(0.05)
            seen.extend(at_once(lambda: walks.percent_walked(tenant)))

        return status.verify_now(tenant, told)

    browser, seen = large.browser(), []
    monkeypatch.setattr(walks, "verify_now", watched)
    refused = close(large, browser)
    assert ("must be checked first" in refused.text, "0% done" in refused.text) == (True, True)
    assert record_of(large.tenant, "2026-06") is None

    large.queued.pop()()
    assert (seen == sorted(seen), 0 < seen[-1] < 100) == (True, True)
    assert "Chains verified" in browser.get(large.base + "verify/progress").text
    large.send(call("1", "2026-07-01", gl="6000"))
    walked_at = LastCheck.of(large.tenant).get().walked_at
    assert (close(large, browser).status_code, large.queued) == (302, [])
    assert LastCheck.of(large.tenant).get().walked_at == walked_at
    assert "Every record was last checked" in record_of(large.tenant, "2026-06").items[0].detail


def test_an_old_walk_or_one_before_an_edit_closes_nothing_and_the_command_walks_by_itself(large):
    browser = large.browser()
    status.verify_now(large.tenant)
    LastCheck.of(large.tenant).update(walked_at=timezone.now() - timedelta(hours=2))
    assert "must be checked first" in close(large, browser).text
    status.verify_now(large.tenant)
    remove_guards()
    sql("UPDATE ledger_entry SET agent = 'edited'")
    install_guards()
    assert "must be checked first" in close(large, browser).text
    assert browser.post(large.base + "verify", {"back": large.base}).status_code == 302
    tasks.check_chains()  # The message to the worker was lost.
    assert "Chains broken" in browser.get(large.base + "verify/progress").text
    assert "fail verification" in close(large, browser).text

    remove_guards()
    sql("UPDATE ledger_entry SET agent = (SELECT agent FROM ledger_position)")
    install_guards()
    run("close", "2026-06", *(part for name in TITLES for part in ("--waive", f"{name}=Known")))
    assert record_of(large.tenant, "2026-06")
