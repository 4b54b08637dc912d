"""The standalone verifier, run by Node on packs and against a real server."""

import hashlib
import re
import time

import pytest
from django.test import Client

from ledger.posting import sweep_rounding
from ledger.tenancy import change_settings
from tests.alterations import ALTERATIONS
from tests.bitcoin import Bitcoin, Server, anchoring
from tests.books import Books, at_once, call, sql
from tests.databases import fill_once
from tests.outside import SHARED, http, serving
from tests.packs import RELEASED, SOURCE, confirm, edited, fill, node, problem, swap, unpacked, unzipped, verdict
from tests.rewriting import unguarded
from tests.segments import open_departments
from veritally.allocations.standing import Allocation, add_allocation
from veritally.anchors.models import Anchor
from veritally.anchors.services import anchor
from veritally.chains.models import record_models
from veritally.closing.run import post_run
from veritally.contracts.services import NewContract, add_contract
from veritally.evidence import files, pack
from veritally.evidence.assembly import VERIFIER, verifier
from veritally.ingest.undo import undo_import
from veritally.reports.table import Column, Table
from veritally.tenants.roles import COMMAND_LINE

pytestmark = pytest.mark.needs("node")

OTS = SHARED / "public" / "ots"


@pytest.fixture
def filled(books):
    return fill_once(books, fill)


@pytest.fixture
def world(database):
    with anchoring() as servers:
        yield servers


def test_an_honest_pack_passes_with_its_own_copy_of_the_verifier(filled, tmp_path):
    folder = unpacked(filled, tmp_path / "pack")
    result = node("--pack", folder, "--chain", filled.tenant.chain_id, program=folder / VERIFIER)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, b"INTACT, with no anchor confirmed.")
    assert {path.stem for path in (folder / "records").iterdir()} == {model.book for model in record_models()}
    assert "12.500000001" in (folder / "tables" / "usage.csv").read_text()
    assert re.findall("self-approved|waiting", (folder / "approvals.csv").read_text()) == ["self-approved", "waiting"]


@pytest.mark.parametrize(
    ("options", "debits"), [({"month": "2026-06"}, "20.00"), ({"to": "2026-05-31"}, "12.50"), ({}, "32.43")]
)
def test_the_trial_balance_follows_for_any_period(filled, tmp_path, options, debits):
    folder = unpacked(filled, tmp_path / "pack", **options)
    assert f"credits of {debits} USD" in " ".join(verdict("--pack", folder)["confirmed"])


def test_new_books_pass(books, tmp_path):
    assert verdict("--pack", unpacked(books, tmp_path / "pack"))["head"]["seq"] == 1


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_every_alteration_fails(books, tmp_path, kind):
    for folder, named, known in kind(books, tmp_path):
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in known.items()]
        found = verdict("--pack", folder, *flags)
        assert found["verdict"] == ("failed" if named else "intact"), (named, found)
        assert (named or "") in " ".join(found["problems"])


@pytest.mark.parametrize(("currency", "unit"), [("USD", 1), ("JPY", 100)])
def test_rich_books_are_worked_out_again_and_pass(database, tmp_path, currency, unit):
    books = Books(currency=currency)
    tenant = books.tenant

    def load(*rows, **options):
        lines = "".join(f"{id},2026-{day},{cost * unit / 1000},openai,{agent}\n" for id, day, cost, agent in rows)
        return books.load(f"id,date,cost,provider,agent\n{lines}", **{"feed": "calls"} | options)["import"]

    open_departments(books)
    change_settings(tenant, COMMAND_LINE, tolerance_cents=10**7)
    add_allocation(tenant, COMMAND_LINE, allocation=Allocation("All", "6900", {}, ["6000/ENG=60%", "6000/SALES=40%"]))
    seats = NewContract("Seats", "cursor", "1200", "2026-06-01", "2027-05-31", "6000/SUPPORT")
    add_contract(tenant, COMMAND_LINE, contract=seats)
    # So many that their account bears its own rounding.
    load(*((f"tiny{n}", "06-03", 4, f"user{n}") for n in range(300)), feed="tiny")
    draft = load(("a", "06-01", 1005, "x"), ("b", "06-02", 2005, "x"), ("c", "06-02", -15, "y"))
    load(("a", "06-01", 7777, "x"), ("b", "06-02", 2005, "x"), ("d", "06-09", 95_555, "y"), replaces=draft)
    load(("a", "06-01", 8888, "x"))
    load(("m", "06-01", 5000, "x"), feed="gateway", measure=True)
    books.invoice(str(120 * unit), tax=str(3 * unit))
    books.reverse(post_run(tenant, COMMAND_LINE, month="2026-06").request.seq)
    post_run(tenant, COMMAND_LINE, month="2026-06")
    books.close()
    late = load(("e", "06-20", 3333, "late"), ("f", "07-01", 1234, "late"))
    books.reopen()
    undo_import(tenant, COMMAND_LINE, seq=late, reason="Not ours")
    books.send(call(str(50 * unit), "2026-06-21", gl="6000/ENG"))
    books.send(*(call(str(0.004 * unit), "2026-08-01", agent=agent) for agent in "abc"))

    folder = unpacked(books, tmp_path / "pack")
    assert "rounding is final in 1 provider's month" in str(verdict("--pack", folder)["notConfirmed"])
    assert {"restatement", "reversal"} < {row.effect for row in books.usage()}
    entries = {(entry["source"], entry["lines"][0]["gl"][:4], entry["ts"]) for entry in books.chain("ledger")}
    assert entries > {
        ("rounding", "6900", "2026-06-30"),
        ("llm", "6900", "2026-07-01"),
        ("invoice", "6000", "2026-07-01"),
    }
    sweep_rounding(tenant, COMMAND_LINE)
    assert "rounding is final" not in str(verdict("--pack", unpacked(books, folder))["notConfirmed"])


def test_packs_of_the_first_release_pass(tmp_path):
    found = [verdict("--pack", unzipped(path.read_bytes(), tmp_path / "pack"))["verdict"] for path in RELEASED]
    assert found == ["intact", "intact"]


def test_a_sample_is_drawn_from_the_period_by_the_stated_method(books, tmp_path):
    books.send(*(call("1", f"2026-0{month}-{day:02}") for month in (5, 6) for day in range(1, 21)))
    drawing = ("--pack", unpacked(books, tmp_path / "pack", month="2026-06"), "--seed", "Prüfung 7")
    numbers = (int(hashlib.sha256(f"Prüfung 7,{n}".encode()).hexdigest(), 16) % 20 + 1 for n in range(1, 99))
    sample = verdict(*drawing, "--sample", 8, "--of", "calls")["sample"]
    assert [row["seq"] - 20 for row in sample["rows"]] == sorted(list(dict.fromkeys(numbers))[:8])
    assert b"20 of the 20 entries" in node(*drawing, "--sample", 25).stdout


def test_codings_count_towards_their_accounts_and_documents_are_confirmed(books, tmp_path):
    open_departments(books)
    books.send(call("10", gl="6000/SALES"), call("5", gl="6000"))
    books.reclassify("/ENG", source="6000/SALES", amount="4")
    books.invoice("0", document=b"%PDF real")
    folder = unpacked(books, tmp_path / "pack")
    found = verdict("--pack", folder)
    assert ("committed hash: 1 file" in str(found["confirmed"]), ".pdf" in str(found["notConfirmed"])) == (True, False)
    assert "6000,AI Services,0.00,19.00,4.00,15.00" in (folder / "trial-balance.csv").read_text()
    assert "6000,AI Services,ENG,0.00,4.00" in (folder / "reports" / "balances-by-segment.csv").read_text()


def test_the_columns_that_the_verifier_knows_are_those_of_the_books():
    """A new book need not be listed: the next test shows what becomes of it."""
    table = (SOURCE.parent / "verifier" / "columns.mjs").read_text(encoding="utf-8")
    known = {book: tuple(names.split()) for book, names in re.findall(r'(\w+): ["`]([^"`]+)', table)}
    assert {"ledger", "usage", "positions"} < known.keys()
    assert known == {model.book: model.committed for model in record_models() if model.book in known}


def test_a_book_that_the_verifier_does_not_know_is_checked_and_named(filled, tmp_path):
    folder, older = unpacked(filled, tmp_path / "pack"), tmp_path / VERIFIER
    older.write_bytes(re.sub(rb" +terms: .*\n", b"", verifier()))
    assert b"though not their values, in: terms." in node("--pack", folder, program=older).stdout
    changed = edited(folder, "records/terms.jsonl", swap("1.25", "1.26"))
    assert b"terms 1 no longer match" in node("--pack", changed, program=older).stdout


def test_what_could_not_be_checked_reads_differently_from_tampering(books, world, tmp_path):
    confirm(books, world)
    folder = unpacked(books, tmp_path / "pack")
    with Server() as server:
        server.answer = lambda *_: (500, b'{"error":{"message":"Try \\"later\\".","code":"x"}}')
        for arguments, cause in [
            (["--pack", folder, "--esplora", server.url], 'HTTP 500. Try "later".'),
            (["--base", server.url, "--chain", "any"], "HTTP 500"),
            (["--pack", folder, "--require-anchor"], "Give --block or --esplora"),
            (["--canonical", tmp_path / "absent"], "there is no such file"),
        ]:
            result = node(*arguments)
            printed = result.stdout.decode()
            assert (result.returncode, cause in printed, "\nNOT CHECKED." in printed) == (1, True, True), printed
        forged = edited(folder, "approvals.csv", swap("Request", "Bequest"))
        assert verdict("--pack", forged, "--esplora", server.url)["verdict"] == "failed"
    assert "nothing is listening" in problem("--pack", folder, "--esplora", server.url)


def test_what_no_chain_vouches_for_is_named(filled, tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "closing_tables", lambda *_: [Table("Roll forward", [Column("A")], [["1"]])])
    folder = unpacked(filled, tmp_path / "pack")
    (folder / "tables" / "more\x1b.csv").write_text("1")
    printed = node("--pack", folder).stdout.decode()
    assert r"reports/roll-forward.csv, summary.html, tables/more\u001b.csv" in printed.partition("\nNot confirmed")[2]


def test_a_header_in_the_pack_is_not_proof_but_one_from_the_auditor_is(filled, world, tmp_path):
    block, last = confirm(filled, world), filled.decisions()
    filled.key()
    anchor(filled.tenant, COMMAND_LINE)
    checking = ("--pack", unpacked(filled, tmp_path / "pack"))
    alone = verdict(*checking)
    assert (alone["valid"], alone["witnessedThrough"]) == (True, 0)
    assert all(words in " ".join(alone["notConfirmed"]) for words in ("it is not proof", "is pending"))
    assert "An anchor is required" in problem(*checking, "--require-anchor")
    for source in (("--block", block), ("--esplora", world.bitcoin.url)):
        assert verdict(*checking, *source, "--require-anchor")["witnessedThrough"] == last
    assert "disagree" in problem(*checking, "--block", f"900001:{'0' * 64}", "--esplora", world.bitcoin.url)


def test_an_anchor_that_came_late_is_pointed_out(books, world, tmp_path):
    block = confirm(books, world, time.time() + 30.5 * 86_400)
    assert "30 days later" in " ".join(
        verdict("--pack", unpacked(books, tmp_path / "pack"), "--block", block)["notConfirmed"]
    )


def test_a_kept_head_and_receipt_still_hold_after_more_is_written(books, world, tmp_path):
    block = confirm(books, world)
    earlier, digest = unpacked(books, tmp_path / "earlier"), books.verify()["decisions"]["head"]
    books.send(call("1"))
    Anchor.of(books.tenant).delete()
    checking = ("--pack", unpacked(books, tmp_path / "pack"), "--head", digest, "--receipt", earlier / "receipts")
    assert verdict(*checking, "--esplora", world.bitcoin.url)["witnessedThrough"] == 1
    assert "No header was at hand" in " ".join(verdict(*checking, "--block", block)["notConfirmed"])


def test_a_live_demo_passes_without_a_key_and_real_books_need_one(demo, tmp_path):
    fill(real := Books())
    sample, chain, key = demo.tenant.chain_id, real.tenant.chain_id, real.key("viewer")
    with serving("demo") as server:
        served = tmp_path / VERIFIER
        served.write_text(http(f"{server.url}/api/verifier")[1], encoding="utf-8")
        assert node("--base", server.url + "/", "--chain", sample, program=served).returncode == 0
        assert verdict("--base", server.url, "--chain", chain, "--key", key)["head"]["seq"] == real.decisions()
        assert "HTTP 401. Give a valid viewer's key" in problem("--base", server.url, "--chain", chain)
        assert "HTTP 404" in problem("--base", server.url, "--chain", sample, "--key", key)
    assert "could not be reached" in problem("--base", server.url, "--chain", sample)


@pytest.fixture
def relay(filled, monkeypatch):
    """The application behind a loopback server, in pages of two lines. `between` runs before each answer."""
    monkeypatch.setattr(files, "PAGE_LINES", 2)
    headers = {"Authorization": f"Bearer {filled.key('viewer')}"}

    def answer(path, _):
        [response] = at_once(lambda: Client(headers=headers).get(server.between(path) or path))
        return response.status_code, response.content

    with Server() as server:
        server.answer, server.between = answer, lambda path: None
        server.checking = ("--base", server.url, "--chain", filled.tenant.chain_id)
        yield server


def test_a_server_is_read_at_one_moment_while_writes_and_anchors_go_on(filled, world, relay):
    block, last = confirm(filled, world), filled.decisions()

    def write(path):
        if "anchors" in path or "usage" in path:
            filled.send(call("1"))
            anchor(filled.tenant, COMMAND_LINE)

    relay.between = write
    found = verdict(*relay.checking, "--block", block, "--through", "last")
    assert (found["valid"], found["head"]["seq"], filled.decisions() > last) == (True, last, True)


def test_a_server_fails_for_another_id_a_stored_total_or_an_edited_cost(filled, relay):
    relay.between = lambda path: path.replace("another", filled.tenant.chain_id)
    assert "not to another" in problem("--base", relay.url, "--chain", "another")
    sql("UPDATE ledger_dailybalance SET debit_cents = debit_cents + 1 WHERE account = '6000'")
    assert "trial-balance.csv does not follow" in problem(*relay.checking)
    with unguarded():
        sql("UPDATE ingest_usage SET nanos = nanos + 1 WHERE seq = 4")
    assert "usage 4 no longer match" in problem(*relay.checking)


def test_the_proof_routes_show_a_key_its_own_tenant_alone(filled):
    other, chain = Books("other", is_demo=True), {"chain": filled.tenant.chain_id}
    for path, query in (("/v1/proof", {}), ("/v1/proof/lines", {"file": "records/usage.jsonl"})):
        assert Client().get(path, query | {"chain": other.tenant.chain_id}).status_code == 200
        assert [Client().get(path, query | more).status_code for more in ({}, chain, {"chain": "\0"})] == [401] * 3
        assert other.api().get(path, query | chain).status_code == 404
        assert filled.api("ingest").get(path, query | chain).status_code == 403
    assert other.api().get("/v1/proof/lines", {"file": "records/usage.jsonl"}).content == b""
    assert "no file" in other.api().get("/v1/proof/lines", {"file": "../secret_key"}).json()["error"]["message"]


@pytest.mark.needs("shared")
def test_the_rfc_8785_vectors():
    vectors = SHARED / "public" / "jcs"
    printed = {path.name: node("--canonical", path).stdout for path in (vectors / "input").iterdir()}
    assert printed == {path.name: path.read_bytes() + b"\n" for path in (vectors / "output").iterdir()}


@pytest.mark.needs("shared")
def test_real_receipts_against_a_real_header():
    header = (OTS / "block-358391.header.hex").read_text().strip()

    def stamped(name, receipt=None, source=("--block", f"358391:{header}")):
        return "--stamped", OTS / name, "--receipt", OTS / (receipt or f"{name}.ots"), *source

    assert "existed by 2015-05-28 15:41 UTC" in verdict(*stamped("hello-world.txt"))["confirmed"][0]
    with Bitcoin() as bitcoin:
        bitcoin.headers[358391] = bytes.fromhex(header)
        assert verdict(*stamped("hello-world.txt", source=("--esplora", bitcoin.url)))["valid"]
    assert "does not lead to that block" in problem(*stamped("bad-stamp.txt"))
    assert "No receipt given" in problem(*stamped("bad-stamp.txt", "hello-world.txt.ots"))
    assert "proof-of-work" in problem(*stamped("hello-world.txt", source=("--block", f"358391:{header[:-2]}00")))
    assert "is pending" in problem(*stamped("two-calendars.txt"))
    assert "names no Bitcoin block" in problem(*stamped("unknown-notary.txt"))
    assert "2a19192cf00fb1baeea516b69b3a62195849589b4caafeb6" in problem(*stamped("different-blockchains.txt"))
    for path in (OTS / "invalid").iterdir():
        assert "not a well-formed receipt" in problem(*stamped("empty", f"invalid/{path.name}"))


def test_bad_usage_exits_2_and_says_why(books, tmp_path):
    folder = unpacked(books, tmp_path / "pack")
    for arguments, cause in [
        ([], "either --pack or --base"),
        (["--pack", tmp_path], "has no manifest.json"),
        (["--pack", folder / "README.txt"], "Unzip the pack"),
        (["--pack", folder / "absent"], "no folder"),
        (["--base", "http://127.0.0.1:9"], "needs --chain"),
        (["--pack", folder, "--require-anchors"], "Unknown option"),
        (["--pack", folder, "--head", "abc"], "64 hex digits"),
        (["--pack", folder, "--receipt", folder / "chains"], "no receipt at"),
        (["--pack", folder, "--sample", "5"], "needs a seed"),
    ]:
        result = node(*arguments)
        assert (result.returncode, cause in result.stderr.decode()) == (2, True), cause
