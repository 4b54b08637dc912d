"""The standalone verifier, run by Node on packs and against a real server."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from django.test import Client

from ledger.accounts import rename_account
from ledger.attribution import add_rule
from tests.bitcoin import Bitcoin, Server, anchoring, mined
from tests.books import Books, at_once, call, run, sql
from tests.databases import fill_once
from tests.outside import ROOT, SHARED, TOOLS, http, serving
from tests.rewriting import append_decision, cut_last_decision, rewrite_first_decision, unguarded
from tests.segments import open_departments
from veritally.anchors.models import Anchor
from veritally.anchors.services import anchor
from veritally.chains.models import record_models
from veritally.core.hashing import link_hash
from veritally.evidence import files, pack
from veritally.policies.rules import Rule
from veritally.reports.table import Column, Table
from veritally.tenants.roles import COMMAND_LINE

pytestmark = pytest.mark.needs("node")

VERIFIER = ROOT / "veritally" / "evidence" / files.VERIFIER
OTS = SHARED / "public" / "ots"
ODD = '=1+1, "x"\r\n\u2028\x1b[2J é 日本 😀 \\'


def node(*arguments, program=VERIFIER):
    return subprocess.run([TOOLS["node"], program, *map(str, arguments)], capture_output=True, check=False)


def verdict(*arguments):
    result = node(*arguments, "--json")
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["valid"] else 1)
    return found


def problem(*arguments):
    return " ".join(verdict(*arguments)["problems"])


def unpacked(folder, *options):
    shutil.rmtree(folder, ignore_errors=True)
    result = run("export", "evidence", "-o", "-", *options)
    zipfile.ZipFile(io.BytesIO(result.stdout_bytes)).extractall(folder)
    return folder


def edited(folder, name, change):
    """A copy of the pack with one file changed, or removed by a change to None, and the manifest made to fit."""
    copy = folder.with_name("edited")
    shutil.rmtree(copy, ignore_errors=True)
    path = Path(shutil.copytree(folder, copy), name)
    before = path.read_bytes().decode()
    after = change(before)
    assert after != before, name
    path.unlink() if after is None else path.write_bytes(after.encode())
    manifest = json.loads((copy / "manifest.json").read_text())
    present = [name for name in manifest["files"] if (copy / name).exists()]
    manifest["files"] = {name: hashlib.sha256((copy / name).read_bytes()).hexdigest() for name in present}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


def swap(old, new):
    return lambda text: text.replace(old, new, 1)


def without_line(place):
    def change(text):
        lines = text.split("\n")[:-1]
        del lines[place]
        return "".join(line + "\n" for line in lines)

    return change


def rehashed(text):
    """The ledger with its first entry's agent changed, and every hash made right."""
    lines, previous = [], "GENESIS"
    for line in swap('"agent":"bot"', '"agent":"eve"')(text).split("\n")[:-1]:
        body = line[: line.index(',"prev_hash"')]
        digest = link_hash(previous, body + "}")
        lines.append(f'{body},"prev_hash":"{previous}","hash":"{digest}"}}\n')
        previous = digest
    return "".join(lines)


def fill(books):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    books.send(call("12.500000001", "2026-05-31"), call("7", agent="é"), call("-0.07", "2026-07-01", agent=ODD))
    books.send(call("3", "2026-06-30", agent=ODD, input_tokens=5), call("1", currency="EUR"))
    books.term("rate", "2026-01-01", currency="GBP", rate="1.25")
    books.reclassify("5100", months=["2026-06"])
    rename_account(books.tenant, COMMAND_LINE, code="5100", name='=Cost, "of" · sales')
    books.require_approval()
    books.reclassify("5100", source="6000", by=books.member("preparer").actor)
    posing = {"commits": {"usage": {"first": 1}}, "state": {"setting currency": "EUR"}, "__proto__": [1e21, 0.1]}
    append_decision(books.tenant, "loan", inputs=ODD, outputs=posing, model="-m", confidence=0.97, decisionReason=ODD)
    books.key()


@pytest.fixture
def filled(books):
    return fill_once(books, fill)


@pytest.fixture
def world(database):
    with anchoring() as servers:
        yield servers


def confirm(books, world, seconds=None):
    """Anchor the head. Gives the block as an auditor would look it up."""
    anchor(books.tenant, COMMAND_LINE)
    height = world.first.mine(seconds)
    anchor(books.tenant, COMMAND_LINE)
    return f"{height}:{world.bitcoin.hash(height)}"


def test_an_honest_pack_passes_with_its_own_copy_of_the_verifier(filled, tmp_path):
    folder = unpacked(tmp_path / "pack")
    result = node("--pack", folder, "--chain", filled.tenant.chain_id, program=folder / files.VERIFIER)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, b"INTACT, with no anchor confirmed.")
    assert {path.stem for path in (folder / "records").iterdir()} == {model.book for model in record_models()}
    assert "12.500000001" in (folder / "tables" / "usage.csv").read_text()
    assert re.findall("self-approved|waiting", (folder / "approvals.csv").read_text()) == ["self-approved", "waiting"]


@pytest.mark.parametrize(
    ("options", "debits"), [(["--month", "2026-06"], "20.00"), (["--to", "2026-05-31"], "12.50"), ([], "32.43")]
)
def test_the_trial_balance_follows_for_any_period(filled, tmp_path, options, debits):
    assert f"credits of {debits} USD" in " ".join(verdict("--pack", unpacked(tmp_path / "pack", *options))["confirmed"])


def test_new_books_pass(books, tmp_path):
    assert verdict("--pack", unpacked(tmp_path / "pack"))["head"]["seq"] == 1


@pytest.mark.only_on("sqlite")
def test_every_edit_fails_though_the_manifest_is_made_to_fit(filled, tmp_path):
    folder = unpacked(tmp_path / "pack", "--month", "2026-06")
    for name, change, named in [
        ("chains/ledger.jsonl", swap('"gpt-4o"', '"gpt-5"'), "Ledger entry 1 was changed"),
        ("chains/ledger.jsonl", swap('"principal":null,', ""), "Ledger entry 1 has no principal"),
        ("chains/ledger.jsonl", without_line(1), "Ledger entry 2 is missing"),
        ("chains/ledger.jsonl", without_line(-1), "Ledger entry 4 is missing"),
        ("chains/ledger.jsonl", lambda text: text + text, "No decision row commits ledger entry 5"),
        ("chains/ledger.jsonl", rehashed, "Ledger entry 1 is not the one that its decision row committed"),
        ("chains/adjustments.jsonl", swap('"ts":"2026-06', '"ts":"2026-07'), "Adjustment 1 was changed"),
        ("chains/adjustments.jsonl", lambda _: None, "chains/adjustments.jsonl is missing"),
        ("chains/decisions.jsonl", swap("0.97", "0.98"), "was changed"),
        ("chains/decisions.jsonl", swap('"confidence":null', '"confidence":1e999'), "too large"),
        ("chains/decisions.jsonl", without_line(2), "Decision row 3 is missing"),
        ("chains/decisions.jsonl", without_line(-1), "not at the head announced"),
        ("chains/decisions.jsonl", lambda _: "", "has no rows"),
        ("chains/decisions.jsonl", lambda _: "{", "Decision row 1 is not JSON"),
        ("chains/decisions.jsonl", lambda _: "null", "Decision row 1 is not a JSON object"),
        ("chains/decisions.jsonl", swap("{", '{"agent":"CFO",'), "Decision row 1 repeats a key"),
        ("chains/decisions.jsonl", swap('"outputs":{', '"outputs":{"state":1,'), "Decision row 1 repeats a key"),
        ("chains/decisions.jsonl", swap("{", '{"approvedBy":"CFO",'), "has the key approvedBy"),
        ("chains/ledger.jsonl", swap('"amount":', '"amount":999,"amount":'), "Ledger entry 1 repeats a key"),
        ("chains/ledger.jsonl", swap('"amount":12.5', '"amount":12.5000000000000000001'), "not spelled as"),
        ("chains/adjustments.jsonl", swap("{", '{"__proto__":1,'), "Adjustment 1 has the key __proto__"),
        ("receipts/anchors.jsonl", lambda _: "null", "is not a JSON object"),
        ("approvals.csv", lambda _: None, "approvals.csv is missing"),
        ("tables/batches.csv", lambda _: None, "tables/batches.csv is missing"),
        ("manifest.json", swap('"tax_cents"', '"total_cents"'), "The columns of invoices are wrongly named"),
        ("manifest.json", swap('"head": {', '"head": null, "was": {'), "does not give its head"),
        ("records/usage.jsonl", swap('"12500000001"', '"12500000002"'), "usage 1 to 3 no longer match"),
        ("records/usage.jsonl", without_line(-1), "Record 4 of usage is missing"),
        ("records/terms.jsonl", swap("1.25", "1.26"), "terms 1 no longer match"),
        ("records/settlements.jsonl", lambda _: '[1,2,1,"booked"]\n', "No decision row commits the settlements"),
        ("tables/usage.csv", swap("12.500000001", "12.500000002"), "tables/usage.csv does not follow"),
        ("tables/usage.csv", lambda text: text + "5\r\n", "Its row 6 should not be there"),
        ("tables/policies.csv", swap("Bots", "Bats"), "tables/policies.csv does not follow"),
        ("tables/decisions.csv", swap("command line", "nobody"), "tables/decisions.csv does not follow"),
        ("approvals.csv", swap("waiting", "approved"), "approvals.csv does not follow"),
        ("trial-balance.csv", swap("12.50", "12.51"), "trial-balance.csv does not follow"),
        ("trial-balance.csv", swap("USD", "EUR"), "trial-balance.csv does not follow"),
        ("trial-balance.csv", without_line(-1), "trial-balance.csv does not follow"),
        ("trial-balance.csv", lambda _: None, "trial-balance.csv is missing"),
        ("manifest.json", swap("2026-06-30", "2026-07-31"), "trial-balance.csv does not follow"),
        ("manifest.json", swap('"terms": [', '"other": ['), "records/other.jsonl is missing"),
        ("manifest.json", swap(filled.tenant.chain_id, "another"), "not to another"),
    ]:
        assert named in problem("--pack", edited(folder, name, change)), name
    assert f"belongs to the chain {filled.tenant.chain_id}" in problem("--pack", folder, "--chain", "another")


def test_codings_count_towards_their_accounts_and_cannot_be_altered(books, tmp_path):
    open_departments(books)
    books.send(call("10", gl="6000/SALES"), call("5", gl="6000"))
    books.reclassify("/ENG", source="6000/SALES", amount="4")
    folder = unpacked(tmp_path / "pack")
    assert verdict("--pack", folder)["valid"]
    assert "6000,AI Services,0.00,19.00,4.00,15.00" in (folder / "trial-balance.csv").read_text()
    assert "6000,AI Services,ENG,0.00,4.00" in (folder / "reports" / "balances-by-segment.csv").read_text()
    for name in ("chains/ledger.jsonl", "chains/adjustments.jsonl", "records/moves.jsonl", "tables/ledger.csv"):
        assert problem("--pack", edited(folder, name, swap("6000/SALES", "6000/SUPPORT"))), name


def test_the_verifier_knows_the_columns_of_every_book():
    table = VERIFIER.read_text(encoding="utf-8").partition("const COLUMNS")[2].partition("}).map")[0]
    known = {book: tuple(names.split()) for book, names in re.findall(r'(\w+): ["`]([^"`]+)', table)}
    assert known == {model.book: model.committed for model in record_models()}


def test_a_book_that_the_verifier_does_not_know_is_checked_and_named(filled, tmp_path):
    folder, older = unpacked(tmp_path / "pack"), tmp_path / files.VERIFIER
    older.write_bytes(re.sub(rb" +terms: .*\n", b"", VERIFIER.read_bytes()))
    assert b"though not their values, in: terms." in node("--pack", folder, program=older).stdout
    changed = edited(folder, "records/terms.jsonl", swap("1.25", "1.26"))
    assert b"terms 1 no longer match" in node("--pack", changed, program=older).stdout


def test_a_forged_or_missing_invoice_document_fails(books, tmp_path):
    books.invoice("0", document=b"%PDF real")
    folder, name = unpacked(tmp_path / "pack"), f"reports/invoices/{hashlib.sha256(b'%PDF real').hexdigest()}.pdf"
    found = verdict("--pack", folder)
    assert ("committed hash: 1 file" in str(found["confirmed"]), name in str(found["notConfirmed"])) == (True, False)
    assert "not the document that invoice 1" in problem("--pack", edited(folder, name, swap("real", "forged")))
    assert "document of invoice 1 is missing" in problem("--pack", edited(folder, name, lambda _: None))


def test_what_could_not_be_checked_reads_differently_from_tampering(books, world, tmp_path):
    confirm(books, world)
    folder = unpacked(tmp_path / "pack")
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
    folder = unpacked(tmp_path / "pack")
    (folder / "tables" / "more\x1b.csv").write_text("1")
    printed = node("--pack", folder).stdout.decode()
    assert r"reports/roll-forward.csv, summary.html, tables/more\u001b.csv" in printed.partition("\nNot confirmed")[2]
    (folder / "summary.html").write_text("All is well")
    assert problem("--pack", folder) == "summary.html does not match its hash in the manifest."


def test_a_header_in_the_pack_is_not_proof_but_one_from_the_auditor_is(filled, world, tmp_path):
    block, last = confirm(filled, world), filled.decisions()
    filled.key()
    anchor(filled.tenant, COMMAND_LINE)
    checking = ("--pack", unpacked(tmp_path / "pack"))
    alone = verdict(*checking)
    assert (alone["valid"], alone["witnessedThrough"]) == (True, 0)
    assert all(words in " ".join(alone["notConfirmed"]) for words in ("it is not proof", "is pending"))
    assert "An anchor is required" in problem(*checking, "--require-anchor")
    for source in (("--block", block), ("--esplora", world.bitcoin.url)):
        assert verdict(*checking, *source, "--require-anchor")["witnessedThrough"] == last
    assert f"row {last + 1} or later" in problem(*checking, "--block", block, "--through", "last")
    assert "does not lead to that block" in problem(*checking, "--block", f"900001:{'0' * 64}")
    assert "disagree" in problem(*checking, "--block", f"900001:{'0' * 64}", "--esplora", world.bitcoin.url)
    for height in ("900002", "null", '"900001"'):
        moved = edited(checking[1], "receipts/anchors.jsonl", swap('"height":900001', f'"height":{height}'))
        assert "its height is not" in problem("--pack", moved)
    other_header = swap(world.bitcoin.headers[900_001].hex(), mined(os.urandom(32)).hex())
    assert "does not lead" in problem("--pack", edited(checking[1], "receipts/anchors.jsonl", other_header))


def test_an_anchor_that_came_late_is_pointed_out(books, world, tmp_path):
    block = confirm(books, world, time.time() + 30.5 * 86_400)
    assert "30 days later" in " ".join(verdict("--pack", unpacked(tmp_path / "pack"), "--block", block)["notConfirmed"])


@pytest.mark.parametrize("tamper", [cut_last_decision, rewrite_first_decision])
def test_a_cut_or_rewrite_after_anchoring_fails_against_receipts_supplied_or_kept(filled, world, tmp_path, tamper):
    block = confirm(filled, world)
    earlier = unpacked(tmp_path / "earlier")
    head = verdict("--pack", earlier, "--receipt", earlier / "receipts")["head"]
    tamper(filled.tenant)
    assert "which was anchored. Its history was cut or rewritten" in problem("--pack", unpacked(tmp_path / "pack"))

    Anchor.of(filled.tenant).delete()
    checking = ("--pack", unpacked(tmp_path / "pack"))
    assert verdict(*checking)["valid"]
    assert "which you kept" in problem(*checking, "--receipt", earlier / "receipts")
    assert "which you kept" in problem(*checking, "--head", f"{head['seq']}:{head['rowHash']}")
    assert "An anchor is required" in problem(*checking, "--block", block, "--require-anchor")


def test_a_kept_head_and_receipt_still_hold_after_more_is_written(books, world, tmp_path):
    block = confirm(books, world)
    earlier, digest = unpacked(tmp_path / "earlier"), books.verify()["decisions"]["head"]
    books.send(call("1"))
    Anchor.of(books.tenant).delete()
    checking = ("--pack", unpacked(tmp_path / "pack"), "--head", digest, "--receipt", earlier / "receipts")
    assert verdict(*checking, "--esplora", world.bitcoin.url)["witnessedThrough"] == 1
    assert "No header was at hand" in " ".join(verdict(*checking, "--block", block)["notConfirmed"])
    assert "does not have row 2" in problem(*checking, "--head", f"2:{digest}")


def test_a_live_demo_passes_without_a_key_and_real_books_need_one(filled, tmp_path):
    chain, key = filled.tenant.chain_id, filled.key("viewer")
    with serving("demo") as server:
        [(demo,)] = sql("SELECT chain_id FROM tenants_tenant WHERE slug = 'demo'")
        served = tmp_path / files.VERIFIER
        served.write_text(http(f"{server.url}/api/verifier")[1], encoding="utf-8")
        assert node("--base", server.url + "/", "--chain", demo, program=served).returncode == 0
        assert verdict("--base", server.url, "--chain", chain, "--key", key)["head"]["seq"] == filled.decisions()
        assert "HTTP 401. Give a valid viewer's key" in problem("--base", server.url, "--chain", chain)
        assert "HTTP 404" in problem("--base", server.url, "--chain", demo, "--key", key)
    assert "could not be reached" in problem("--base", server.url, "--chain", demo)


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
    folder = unpacked(tmp_path / "pack")
    for arguments, cause in [
        ([], "either --pack or --base"),
        (["--pack", tmp_path], "has no manifest.json"),
        (["--pack", folder / "README.txt"], "Unzip the pack"),
        (["--pack", folder / "absent"], "no folder"),
        (["--base", "http://127.0.0.1:9"], "needs --chain"),
        (["--pack", folder, "--require-anchors"], "Unknown option"),
        (["--pack", folder, "--head", "abc"], "64 hex digits"),
        (["--pack", folder, "--receipt", folder / "chains"], "no receipt at"),
    ]:
        result = node(*arguments)
        assert (result.returncode, cause in result.stderr.decode()) == (2, True), cause
