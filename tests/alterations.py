"""Every alteration that a verifier must catch. Node and the page are both run over these.

Each kind yields a pack's folder, the words that name its fault, and what the auditor knows from elsewhere.
"""

import hashlib
import os
from functools import partial

import pytest

from adjustments import posting as adjusting
from ledger import metering, posting
from ledger.posting import Posting
from tests.bitcoin import anchoring, mined
from tests.books import Books, call
from tests.databases import fill_once
from tests.packs import confirm, edited, fill, swap, unpacked
from tests.rewriting import cut_last_decision, rewrite_first_decision
from tests.segments import open_departments
from veritally.anchors.models import Anchor
from veritally.anchors.services import anchor
from veritally.closing import true_up
from veritally.core.hashing import link_hash
from veritally.ingest.booking import reversal
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE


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


def edits(books, tmp_path):
    """The manifest is made to fit each."""
    folder = unpacked(fill_once(books, fill), tmp_path / "pack", month="2026-06")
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
        ("reports/access.csv", swap("preparer,,", "viewer,,"), "reports/access.csv does not follow"),
        ("reports/access.csv", without_line(-1), "reports/access.csv does not follow"),
        ("reports/access.csv", lambda _: None, "reports/access.csv is missing"),
        ("approvals.csv", swap("waiting", "approved"), "approvals.csv does not follow"),
        ("trial-balance.csv", swap("12.50", "12.51"), "trial-balance.csv does not follow"),
        ("trial-balance.csv", swap("USD", "EUR"), "trial-balance.csv does not follow"),
        ("trial-balance.csv", without_line(-1), "trial-balance.csv does not follow"),
        ("trial-balance.csv", lambda _: None, "trial-balance.csv is missing"),
        ("manifest.json", swap("2026-06-30", "2026-07-31"), "trial-balance.csv does not follow"),
        ("manifest.json", swap('"terms": [', '"other": ['), "records/other.jsonl is missing"),
        ("manifest.json", swap(books.tenant.chain_id, "another"), "not to another"),
        ("manifest.json", swap(',\n      "voids"', ""), "The columns of invoices are wrongly named"),
    ]:
        yield edited(folder, name, change), named, {}
    yield folder, f"belongs to the chain {books.tenant.chain_id}", {"chain": "another"}
    (folder / "summary.html").write_text("All is well")
    yield folder, "summary.html does not match its hash in the manifest.", {}


def codings_and_documents(books, tmp_path):
    open_departments(books)
    books.send(call("10", gl="6000/SALES"))
    books.reclassify("/ENG", source="6000/SALES", amount="4")
    books.invoice("0", document=b"%PDF real")
    folder, document = unpacked(books, tmp_path / "pack"), hashlib.sha256(b"%PDF real").hexdigest()
    recoded = swap("6000/SALES", "6000/SUPPORT")
    for name, change, named in [
        ("chains/ledger.jsonl", recoded, "Ledger entry 1 was changed"),
        ("chains/adjustments.jsonl", recoded, "Adjustment 1 was changed"),
        ("records/moves.jsonl", recoded, "moves 1 no longer match"),
        ("tables/ledger.csv", recoded, "tables/ledger.csv does not follow"),
        (f"reports/invoices/{document}.pdf", swap("real", "forged"), "not the document that invoice 1"),
        (f"reports/invoices/{document}.pdf", lambda _: None, "document of invoice 1 is missing"),
    ]:
        yield edited(folder, name, change), named, {}


def anchors(books, tmp_path):
    with anchoring() as world:
        block, last = confirm(fill_once(books, fill), world), books.decisions()
        books.key()
        anchor(books.tenant, COMMAND_LINE)
    folder, name = unpacked(books, tmp_path / "pack"), "receipts/anchors.jsonl"
    yield folder, f"row {last + 1} or later", {"block": block, "through": "last"}
    yield folder, "does not lead to that block", {"block": f"900001:{'0' * 64}"}
    yield folder, "does not have row 2", {"head": f"2:{books.verify()['decisions']['head']}"}
    for height in ("900002", "null", '"900001"'):
        yield edited(folder, name, swap('"height":900001', f'"height":{height}')), "its height is not", {}
    other_header = swap(world.bitcoin.headers[900_001].hex(), mined(os.urandom(32)).hex())
    yield edited(folder, name, other_header), "does not lead", {}


def history(tamper, books, tmp_path):
    """After anchoring, with the receipts left in and then withheld."""
    with anchoring() as world:
        block = confirm(fill_once(books, fill), world)
    head = f"{books.decisions()}:{books.verify()['decisions']['head']}"
    [receipt] = (unpacked(books, tmp_path / "earlier") / "receipts").glob("*.ots")
    tamper(books.tenant)
    yield unpacked(books, tmp_path / "pack"), "which was anchored. Its history was cut or rewritten", {}
    Anchor.of(books.tenant).delete()
    folder = unpacked(books, tmp_path / "pack")
    yield folder, None, {}
    yield folder, "which you kept", {"receipt": receipt}
    yield folder, "which you kept", {"head": head}
    yield folder, "An anchor is required", {"block": block, "require-anchor": True}


def _a_month(books):
    rows = "".join(f"{day},0.504,openai,{agent}\n" for day in ("2026-06-01", "2026-06-02") for agent in "abc")
    books.load(f"date,cost,provider,agent\n{rows}")
    books.load("date,cost,provider\n2026-05-01,2,google\n", feed="wrong")
    undo_import(books.tenant, COMMAND_LINE, seq=2, reason="Not ours")
    books.invoice("10")
    books.true_up("6000")
    books.send(call("1", "2026-06-30"))
    books.reclassify("5100", agent="a")


def wrong_postings(_, tmp_path):
    """A server that posts wrongly, and hashes what it posted faithfully."""
    enter, opposite, lines, grouped = Posting._enter, reversal._opposite, true_up._lines, adjusting.as_adjustments

    def entering(change):
        def _enter(self, day, due, not_before):
            for position, cents in due:
                dimensions = position.dimensions
                wrong = change if dimensions.source == "llm" else lambda *same: same
                its_day, position.dimensions, cents, earliest = wrong(day, dimensions, cents, not_before)
                enter(self, its_day, [(position, cents)], earliest)
                position.dimensions = dimensions

        return Posting, "_enter", _enter

    def elsewhere(*asked):
        return [(*bill, "6000", cents) for *bill, _, cents in metering.rounding_due(*asked)]

    def dearer(plan):
        return {bill: [(*line, cents + 1) for *line, cents in each] for bill, each in lines(plan).items()}

    for named, cheat in [
        ("0.50, but 0.51 was posted", entering(lambda d, p, c, n: (d, p, c + (d == "2026-06-01"), n))),
        ("differs from its position", entering(lambda d, p, c, n: (d, p._replace(agent="eve"), c, n))),
        ("is dated 2026-07-01, but belongs on", entering(lambda d, p, c, n: (d, p, c, "2026-07-01"))),
        ("-0.01 was due on 6990, but 0.00", (posting, "rounding_due", lambda *_: [])),
        ("The rounding of openai for 2026-06", (posting, "rounding_due", elsewhere)),
        ("-1.00 of true-up on 6000 was due, but 0.00", (posting, "offsets_due", lambda *_: [])),
        ("6.98 of true-up on 6000 was due, but 6.99", (true_up, "_lines", dearer)),
        ("is a reversal of row 7, but not", (reversal, "_opposite", lambda row: opposite(row) | {"nanos": -1})),
        ("request 2 are not what was approved", (adjusting, "as_adjustments", lambda plan: grouped(plan) * 2)),
    ]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*cheat)
            _a_month(books := Books())
        yield unpacked(books, tmp_path / "pack"), named, {}


ALTERATIONS = [
    pytest.param(edits, marks=pytest.mark.only_on("sqlite")),
    codings_and_documents,
    anchors,
    pytest.param(partial(history, cut_last_decision), id="cut"),
    pytest.param(partial(history, rewrite_first_decision), id="rewritten"),
    wrong_postings,
]
