"""The Compliance page, the decision log and the pack's download."""

import hashlib
import io
import json
import zipfile
from urllib.parse import urlencode

import pytest

from ledger.attribution import add_rule
from tests.anchored import SCRIPT, anchor_in_each_state
from tests.books import Books, at_once, call, run, sql
from tests.pages import csv_rows, parsed, table_rows
from tests.rewriting import append_decision, rewrite_first_decision, unguarded
from veritally.anchors import receipts
from veritally.evidence import pack
from veritally.gate.calls import Call
from veritally.gate.policy import change_limits
from veritally.gate.services import ask
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.downloads import StreamedFile
from veritally.web.views import compliance


@pytest.fixture
def viewer(books):
    return books.browser("viewer")


@pytest.fixture
def anchored(books, viewer):
    anchor_in_each_state(books)


def listed(response):
    return [row[0] for row in table_rows(response)]


def test_each_count_of_the_mapping_links_to_just_those_rows(books, viewer):
    Books("other").send(call("1"))
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    for mode in ("monitor", "enforcing"):
        change_limits(books.tenant, COMMAND_LINE, mode=mode, models=["gpt-*"], threshold="1")
        for model, nanos in (("gpt-5", 1), ("other", 1), ("gpt-5", 10**10)):
            ask(books.tenant, COMMAND_LINE, call=Call('"mode":"enforcing","decision":"deny"', model, nanos))
    for action in ("approve", "approve", "deny", "override", "policy"):
        append_decision(books.tenant, f"veritally.gate.{action}")
    append_decision(books.tenant, "gate", inputs={"mode": "enforcing"}, decision="deny")
    found = {}
    for link in parsed(viewer.get(books.base + "compliance")).xpath("//*[@aria-label='Regulations']//a"):
        label, count = link.text_content().split(": ")
        found[label] = listed(viewer.get(link.get("href")))
        assert len(found[label]) == int(count), label
    assert [len(found.pop(label)) for label in ("All rows", "Not yet witnessed", "Answers of the gate")] == [17, 17, 6]
    assert found == {
        "Applications’ own decisions": ["#17"],
        "Witnessed by Bitcoin": [],
        "Stopped in enforcing mode": ["#11", "#10"],
        "Approved by a person": ["#13", "#12"],
        "Denied by a person": ["#14"],
        "Overridden by a person": ["#15"],
        "Changes of policy": ["#16", "#8", "#4", "#3"],
    }


def test_the_three_states_and_the_unwitnessed_rows_are_shown(books, viewer, anchored):
    page = parsed(viewer.get(books.base + "compliance"))
    assert page.xpath("//*[@aria-label='Anchors']//*[contains(@class, 'pill')]/text()") == [
        "Pending", "Attested", "Confirmed",
    ]  # fmt: skip
    assert [count.text_content() for count in page.xpath("//dl[@class='counts']//dd")] == ["3", "3"]
    assert page.get_element_by_id("unwitnessed").text.endswith("1 attested, 1 pending, 1 not stamped.")
    assert listed(viewer.get(books.base + "compliance/log?show=unwitnessed")) == ["#6", "#5", "#4"]
    pills = "//h2[.='Bitcoin anchor']/following-sibling::span/text()"
    assert [parsed(viewer.get(f"{books.base}compliance/log/{seq}")).xpath(pills)[0] for seq in (1, 4, 5, 6)] == [
        "Confirmed", "Attested", "Pending", "Not stamped",
    ]  # fmt: skip
    text, receipt = (
        viewer.get(f"{books.base}compliance/log/3?download={kind}").content for kind in ("text", "receipt")
    )
    assert receipts.read(receipt).digest == hashlib.sha256(text).hexdigest()
    assert viewer.get(books.base + "compliance/log/2?download=receipt").status_code == 404


def test_after_a_rewrite_no_row_is_shown_as_witnessed(books, viewer, anchored):
    rewrite_first_decision(books.tenant)
    response = viewer.get(books.base + "compliance")
    assert [row[-1] for row in table_rows(response)[:3]] == ["In doubt", "In doubt", "Broken"]
    assert response.text.count("Not in the chain") == 3
    assert listed(viewer.get(books.base + "compliance/log?show=witnessed")) == []


@pytest.mark.parametrize(("edited", "witnessed"), [(2, 0), (4, 3)])
def test_no_anchor_witnesses_across_a_broken_row(books, viewer, anchored, edited, witnessed):
    with unguarded():
        sql("UPDATE decisions_decision SET agent = 'eve' WHERE seq = %s", edited)
    page = parsed(viewer.get(books.base + "compliance"))
    assert page.xpath("//*[@aria-label='Anchors']//*[contains(@class, 'pill')]/text()") == [
        "In doubt", "In doubt", "Confirmed" if witnessed else "In doubt",
    ]  # fmt: skip
    assert {link.text_content().split()[-1] for link in page.xpath("//a[contains(@href, '=witnessed')]")} == {
        str(witnessed)
    }
    assert len(listed(viewer.get(books.base + "compliance/log?show=witnessed"))) == witnessed
    assert ("Confirmed" in viewer.get(books.base + "compliance/log/1").text) == bool(witnessed)


def test_the_log_names_the_agent_that_asked_the_gate(books, viewer):
    append_decision(books.tenant, "veritally.gate", inputs={"agent": "bot"}, decision="needs_approval")
    *_, who, decision, _ = table_rows(viewer.get(books.base + "compliance/log"))[0]
    assert (who.endswith("for agent bot"), decision) == (True, "Needs approval")


def test_the_log_is_searched_and_paged(books, viewer, monkeypatch):
    def search(text):
        return viewer.get(f"{books.base}compliance/log?{urlencode({'q': text})}")

    monkeypatch.setattr(compliance, "PAGE_ROWS", 2)
    for _ in range(3):
        append_decision(books.tenant, "loan", decisionReason=f"100% {SCRIPT}")
    Books("other").send(call("1", agent="elsewhere"), feed="elsewhere")
    first = search(SCRIPT)
    following = viewer.get(parsed(first).xpath("//a[@rel='next']/@href")[0])
    assert (listed(first), listed(following), SCRIPT in first.text) == (["#5", "#4"], ["#3"], False)
    assert listed(search("#2")) == listed(search("MEMBER.SET")) == ["#2"]
    assert listed(search(books.verify()["decisions"]["head"][:20])) == ["#5"]
    assert listed(search("elsewhere")) == listed(search("1%0")) == listed(search("\0")) == []


def test_a_rows_page_shows_the_exact_text_that_was_hashed(books, viewer):
    append_decision(books.tenant, SCRIPT, inputs={SCRIPT: "  \r\n日本"}, outputs=[1.5], agent=None, confidence=0)
    response = viewer.get(books.base + "compliance/log/3")
    text, stored = (parsed(response).get_element_by_id(name).text for name in ("hashed-text", "stored-hash"))
    assert (hashlib.sha256(text.encode()).hexdigest(), SCRIPT in response.text) == (stored, False)
    assert viewer.get(books.base + "compliance/log/4").status_code == 404


def test_a_row_that_was_made_unreadable_is_still_shown(books, viewer):
    with unguarded():
        sql("UPDATE decisions_decision SET body = 'x', created_at = 'never' WHERE seq = 1")
    assert "Does not match its hash" in viewer.get(books.base + "compliance/log/1").text
    assert listed(viewer.get(books.base + "compliance/log")) == ["#2", "#1"]
    refusal = viewer.get(books.base + "compliance/pack")
    assert (refusal.status_code, "fail verification" in refusal.text) == (409, True)


def test_the_pack_downloads_as_a_stream_and_holds_one_tenant_at_one_moment(books, viewer, monkeypatch):
    books.send(call("5"), call("2", "2026-07-01"))
    Books("other").send(call("1", agent="confidential"))
    monkeypatch.setattr(pack, "closing_tables", lambda *_: at_once(lambda: books.send(call("9"))) and [])
    response = viewer.get(books.base + "compliance/pack?month=2026-06&agent=someone")
    assert (type(response), response.filename) == (StreamedFile, "default-evidence-2026-06.zip")
    archive = zipfile.ZipFile(io.BytesIO(response.getvalue()))
    contents = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(contents.pop("manifest.json"))
    assert manifest["files"] == {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    assert {row["Account"]: row["Closing"] for row in csv_rows(contents["trial-balance.csv"])}["6900"] == "5.00"
    assert (contents["chains/decisions.jsonl"].count(b"\n"), books.decisions()) == (3, 4)
    assert b"confidential" not in b"".join(contents.values())


def test_a_pack_takes_no_filter_but_a_period(books, tmp_path):
    result = run("export", "evidence", "-o", tmp_path / "pack.zip", "--agent", "bot")
    assert (result.exit_code, "no other filter" in result.stderr, (tmp_path / "pack.zip").exists()) == (1, True, False)
