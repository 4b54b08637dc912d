"""Anchoring, against calendars and a Bitcoin that the tests run on loopback."""

import base64
import os
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import DatabaseError
from django.test import override_settings

from tests.bitcoin import Bitcoin, anchoring, hang_up, mined
from tests.books import Books, at_once, call, run, run_json, sql
from tests.rewriting import cut_last_decision, rewrite_first_decision
from veritally import tasks
from veritally.anchors import network
from veritally.anchors.coverage import coverage
from veritally.anchors.models import Anchor
from veritally.anchors.services import anchor
from veritally.audit.status import chain_status
from veritally.chains import schema
from veritally.core.errors import Forbidden
from veritally.core.hashing import DECISION_DOMAIN
from veritally.decisions.models import Decision
from veritally.decisions.services import recording
from veritally.tenants.roles import COMMAND_LINE


@pytest.fixture
def world(database):
    with anchoring() as servers:
        yield servers


def attempt(books):
    return anchor(books.tenant, COMMAND_LINE)


def states(books):
    return list(Anchor.of(books.tenant).order_by("id").values_list("decision", "state"))


def confirm(books, world):
    attempt(books)
    world.first.mine()
    attempt(books)
    return Anchor.of(books.tenant).latest("id")


def test_nothing_is_sent_until_anchoring_is_switched_on(books, world):
    with override_settings(ANCHORING=False):
        tasks.anchor_chains()
        refusal = run("anchor")
        assert run_json("anchor", "--status")["rows"]["unstamped"] == 1
    assert (refusal.exit_code, "VERITALLY_ANCHORING=on" in refusal.stderr) == (1, True)
    assert (world.first.asked, world.second.asked, states(books)) == ([], [], [])


def test_a_head_goes_from_pending_through_attested_to_confirmed(books, world):
    def rows():
        return {name: number for name, number in run_json("anchor")["rows"].items() if number}

    books.send(call("1"))
    assert rows() == {"all": 2, "pending": 2, "unwitnessed": 2}
    height = world.first.mine()
    with override_settings(ESPLORA_URLS=[]):
        assert rows() == {"all": 2, "attested": 2, "unwitnessed": 2}
        assert "VERITALLY_ESPLORA_URLS" in run("anchor").stdout
    books.send(call("2"))
    assert rows() == {"all": 3, "confirmed": 2, "pending": 1, "unwitnessed": 1}
    books.send(call("3"))
    assert (
        "witnesses 2 of 4 decision rows. Not yet witnessed: 1 pending, 1 not stamped."
        in run("anchor", "--status").stdout
    )
    assert Anchor.of(books.tenant).get(decision=2).block.hash == world.bitcoin.hash(height)
    assert books.api("viewer").get("/v1/verify").json()["anchors"] == {"valid": True, "anchors_checked": 2}


def test_a_calendar_is_sent_32_bytes_that_are_not_the_head(books, world):
    attempt(books)
    [sent] = {asked.body for calendar in (world.first, world.second) for asked in calendar.asked if asked.body}
    assert len(sent) == 32
    assert sent.hex() != Decision.of(books.tenant).get().row_hash


def test_an_idle_tenant_is_stamped_once_and_then_left_alone(books, world):
    other = Books("other")
    for _ in range(3):
        tasks.anchor_chains()
    assert [asked.path for asked in world.first.asked].count("/digest") == 2
    world.first.mine()
    tasks.anchor_chains()
    requests = len(world.first.asked + world.second.asked + world.bitcoin.asked)
    tasks.anchor_chains()
    assert len(world.first.asked + world.second.asked + world.bitcoin.asked) == requests
    assert (states(books), states(other), books.decisions()) == ([(1, "confirmed")], [(1, "confirmed")], 1)


def test_two_workers_at_once_leave_one_anchor(books, world):
    assert [result.failed for result in at_once(lambda: attempt(books), lambda: attempt(books))] == [False, False]
    assert (states(books), books.verify()["valid"]) == ([(1, "pending")], True)


def test_a_calendar_that_hangs_holds_up_neither_a_write_nor_another_calendar(books, world):
    reached, written, other_asked = threading.Event(), threading.Event(), threading.Event()
    seen = []

    def hang(path, body):
        reached.set()
        seen.append((written.wait(8), other_asked.wait(8)))

    def write():
        reached.wait(8)
        books.send(call("1"))
        written.set()

    world.first.override = hang
    world.second.override = lambda *request: other_asked.set() or world.second.answer(*request)
    result, _ = at_once(lambda: attempt(books), write)
    assert (seen, result.stamped, "could not be reached" in result.warnings[0]) == ([(True, True)], 1, True)


def test_a_calendar_that_is_down_is_tried_once_a_run_and_joins_the_receipt_later(books, world):
    Books("other")
    world.first.override = hang_up
    tasks.anchor_chains()
    assert (len(world.first.asked), Anchor.all_tenants.count()) == (1, 2)
    world.first.override, world.second.override = None, hang_up
    assert confirm(books, world).state == "confirmed"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "could not be reached"),
        ((503, b""), "HTTP 503"),
        ((200, b"<html>"), "usable timestamp"),
        ((200, b""), "usable timestamp"),
        ((200, b"\x08" * 255 + b"\x00unknown!\x00"), "usable timestamp"),
        ((200, b"\x00unknown!\x00more"), "usable timestamp"),
        ((200, b"x" * 10_001), "more than 10,000 bytes"),
    ],
)
def test_with_no_usable_reply_nothing_is_stored_and_the_cause_is_named(books, world, answer, cause):
    world.first.override = world.second.override = lambda *_: answer
    result = run("anchor")
    assert (result.exit_code, cause in result.stderr, states(books)) == (1, True, [])


def test_a_calendar_that_never_answers_is_given_up(books, world, monkeypatch):
    monkeypatch.setattr(network, "TIMEOUT_SECONDS", 0.05)
    released = threading.Event()
    world.first.override = lambda *_: released.wait(30) and None
    with override_settings(CALENDARS=[world.first.url]):
        assert "did not answer in time" in attempt(books).warnings[0]
    released.set()


def test_neither_a_receipt_nor_a_redirect_leads_to_an_address_that_was_not_allowed(books, world):
    with Bitcoin() as elsewhere:
        world.first.names = elsewhere.url
        world.second.override = lambda *_: (307, b"", ("Location", elsewhere.url + "/digest"))
        attempt(books)
    assert elsewhere.asked == []
    assert "not in VERITALLY_UPGRADE_CALENDARS" in Anchor.of(books.tenant).get().note


def test_a_block_that_does_not_hold_the_receipt_confirms_nothing_until_another_does(books, world):
    attempt(books)
    world.bitcoin.headers[world.first.mine()] = mined(os.urandom(32))
    assert "does not lead to that block" in attempt(books).warnings[0]
    assert (states(books), coverage(books.tenant).unwitnessed) == ([(1, "attested")], 1)
    height = world.second.mine()
    attempt(books)
    assert Anchor.of(books.tenant).values_list("state", "height", "note").get() == ("confirmed", height, "")


def test_a_header_must_fit_its_hash_and_every_source(books, world):
    attempt(books)
    height = world.first.mine()
    forged = mined(world.bitcoin.headers[height][36:68])
    with Bitcoin() as other, override_settings(ESPLORA_URLS=[world.bitcoin.url, other.url]):
        assert "HTTP 404" in attempt(books).warnings[0]
        other.headers[height] = forged
        assert "disagree" in attempt(books).warnings[0]
        other.override = lambda path, _: (200, (forged.hex() if "header" in path else "0" * 64).encode())
        assert "does not fit its hash" in attempt(books).warnings[0]
    assert states(books) == [(1, "attested")]


def test_a_node_confirms_and_its_password_is_never_shown(books, world):
    node = world.bitcoin.url.replace("//", "//rpc:hunter2@")
    with override_settings(ESPLORA_URLS=[], BITCOIN_NODE_URL=node):
        attempt(books)
        header = world.bitcoin.headers.pop(height := world.first.mine())
        assert attempt(books).warnings == [f"The Bitcoin node did not give the hash of block {height}."]
        world.bitcoin.headers[height] = header
        assert attempt(books).confirmed == 1
    assert world.bitcoin.asked[-1].headers["Authorization"] == f"Basic {base64.b64encode(b'rpc:hunter2').decode()}"


def test_a_viewer_cannot_anchor(books, world):
    with pytest.raises(Forbidden):
        anchor(books.tenant, books.member("viewer").actor)


@pytest.mark.parametrize("tamper", [cut_last_decision, rewrite_first_decision])
def test_a_consistent_cut_or_rewrite_shows_against_an_anchor_and_only_then(books, world, tamper):
    unanchored = Books("other")
    for each in (books, unanchored):
        with recording(each.tenant, COMMAND_LINE, "sweep"):  # A row that leaves nothing else behind.
            pass
    confirm(books, world)
    for each in (books, unanchored):
        tamper(each.tenant)
    assert unanchored.verify()["valid"]
    report = run_json("verify")
    assert (report["valid"], report["anchors"]["valid"]) == (False, False)
    assert [(problem["code"], problem["seq"]) for problem in report["problems"]] == [("diverges_from_anchor", 2)]
    assert (chain_status(books.tenant).state, coverage(books.tenant).confirmed) == ("broken", 0)


def test_editing_what_is_stored_beside_a_receipt_fails_verification(books, world):
    stored = confirm(books, world)
    edits = {"row_hash": "0" * 64, "height": 1, "header": mined(bytes(32)).hex(), "receipt": b"x", "state": "pending"}
    for column, value in edits.items():
        sql(f"UPDATE anchors_anchor SET {column} = %s", value)
        assert [problem["code"] for problem in books.verify()["problems"]] == ["broken_anchor"], column
        stored.save()
    books.send(call("1"))
    attempt(books)
    sql("UPDATE anchors_anchor SET state = 'confirmed'")
    assert [(problem["code"], problem["seq"]) for problem in books.verify()["problems"]] == [("broken_anchor", 2)]


def test_a_stamp_or_block_dated_well_before_its_row_fails_verification(books, world):
    stored, long_ago = confirm(books, world), datetime(2020, 1, 1, tzinfo=UTC)
    edits = {"stamp": {"stamped_at": long_ago}}
    edits["block"] = {"header": mined(stored.block.merkle_root, long_ago.timestamp()).hex()}
    for name, change in edits.items():
        Anchor.of(books.tenant).update(**change)
        result = run("verify")
        assert (result.exit_code, f"its {name} is dated 2020-01-01" in result.stdout) == (1, True)
        stored.save()
    Anchor.of(books.tenant).update(header=mined(stored.block.merkle_root, time.time() - 7200).hex())
    assert books.verify()["valid"]


def test_a_block_from_before_the_stamp_confirms_nothing(books, world):
    attempt(books)
    height = world.first.mine()
    world.bitcoin.headers[height] = mined(world.bitcoin.headers[height][36:68], 1_577_836_800)
    assert "is dated 2020-01-01" in attempt(books).warnings[0]
    assert (states(books), books.verify()["valid"]) == ([(1, "attested")], True)


def test_a_lost_anchor_is_reported_even_once_its_row_is_stamped_again(books, world):
    stored = confirm(books, world)
    sql("DELETE FROM anchors_anchor")
    with pytest.raises(DatabaseError, match="never changed or deleted"):
        sql("DELETE FROM anchors_stamp")
    attempt(books)
    said = "The anchor of decision row 1 is lost"
    assert [problem["code"] for problem in run_json("verify")["problems"]] == ["lost_anchor"]
    assert said in run("anchor", "--status").stdout
    assert said in books.browser().get(books.base + "compliance").text
    sql("DELETE FROM anchors_anchor")
    stored.save()
    assert books.verify()["valid"]


def test_anchors_from_before_stamps_were_noted_are_missed_too(books, world):
    confirm(books, world)
    call_command("migrate", "anchors", "0001", verbosity=0)
    schema.migrate()
    assert books.verify()["valid"]
    sql("DELETE FROM anchors_anchor")
    assert [problem["code"] for problem in books.verify()["problems"]] == ["lost_anchor"]


def test_a_failed_stamp_shows_until_one_succeeds(books, world):
    def shown():
        pages = [browser.get(books.base + page).text for page in ("", "compliance")]
        return ["stamp failed" in text and "HTTP 503" in text for text in (*pages, run("anchor", "--status").stdout)]

    browser = books.browser()
    world.first.override = world.second.override = lambda *_: (503, b"")
    tasks.anchor_chains()
    assert shown() == [True] * 3
    books.send(call("1"))
    assert (shown(), "503" in run_json("anchor", "--status")["failure"]["cause"]) == ([True] * 3, True)
    world.first.override = None
    tasks.anchor_chains()
    assert (shown(), run_json("anchor", "--status")["failure"]) == ([False] * 3, None)


def test_the_official_client_upgrades_and_verifies_our_receipts(books, world, tmp_path):
    def ots(*arguments):
        flags = ["--no-cache", "--no-default-whitelist", "--bitcoin-node", world.bitcoin.url.replace("//", "//u:p@")]
        command = [Path(sys.executable).with_name("ots"), *flags, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)

    attempt(books)
    row = Decision.of(books.tenant).get()
    (tmp_path / "pending.ots").write_bytes(Anchor.of(books.tenant).get().receipt)
    (tmp_path / "confirmed.ots").write_bytes(confirm(books, world).receipt)
    (tmp_path / "row.txt").write_bytes((DECISION_DOMAIN + row.body).encode())
    for result in (
        ots("-l", world.first.url, "verify", "-d", row.row_hash, "pending.ots"),
        ots("verify", "-f", "row.txt", "confirmed.ots"),
    ):
        assert (result.returncode, "Success! Bitcoin block 900001" in result.stderr) == (0, True), result.stderr
