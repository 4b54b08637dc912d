import pytest

from ledger.attribution import add_rule
from tests.books import call, counts
from tests.outside import SAMPLES
from veritally.core.errors import Refused
from veritally.formats.charges import Charge, Skipped
from veritally.ingest.files.services import import_files
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.spellings import Spellings
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

TOGETHER = [SAMPLES / "misread" / name for name in ("together_deepseek_named.json", "together_own_sheet.csv")]


def providers(books):
    return {provider: total for (provider, _), total in books.provider_months().items()}


def with_both_spellings(books, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Spellings, "of", lambda self, name: name)
        books.send(call("1", id="a", provider="acme_ai"), call("2", id="b", provider="Acme AI"))


def test_a_stream_takes_the_books_spelling_or_else_its_own_first(books):
    books.send(call("1", provider="acme_ai"))
    names = ("acme ai", "new-co", "newco", "acme")
    rows = [Charge(1, "2026-06-01", None, None, False, name, None, None, None, None, "USD", 1) for name in names]
    *charges, skipped = Spellings(books.tenant).applied([*rows, Skipped("idle")])
    assert ([row.provider for row in charges], skipped.reason) == (["acme_ai", "new-co", "new-co", "acme"], "idle")


def test_live_usage_and_retried_rows_stay_with_one_provider(books):
    books.send(call("1", provider="Acme-AI", currency="EUR"))
    books.send(call("1", provider="acme_ai"), call("1", provider="Acme AI"))
    books.term("rate", "2026-06-01", currency="EUR", rate="2")
    assert providers(books) == {"acme-ai": "4.00"}


def test_books_that_hold_both_spellings_keep_matching_their_ids(books, monkeypatch):
    with_both_spellings(books, monkeypatch)
    for name in ("acme_ai", "Acme AI", "AcmeAI"):
        assert counts(books.send(call("1", id="a", provider=name), call("2", id="b", provider=name))) == {
            "duplicates": 2
        }
    assert providers(books) == {"acme_ai": "1.00", "acme ai": "2.00"}


@pytest.mark.parametrize("paths", [TOGETHER, TOGETHER[::-1]])
def test_two_spellings_of_a_vendor_overlap_in_either_order(books, paths):
    with pytest.raises(Refused, match="count spend twice"):
        import_files(books.tenant, COMMAND_LINE, files=[(path.name, path) for path in paths])
    books.load(paths[0])
    with pytest.raises(Refused, match="count spend twice"):
        books.load(paths[1])
    assert books.load(paths[1], overlap=Choice.REPLACE)["held"] == 0
    assert list(providers(books).values()) == ["0.08"]


@pytest.mark.parametrize("pattern", ["acme_ai", "acme_*"])
def test_rules_prices_and_invoices_take_any_spelling(books, pattern):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Acme", "6000", {"provider": pattern}))
    books.term("price", "2026-06-01", provider="acme_ai", model="ours", input="2", output="2")
    books.send(call("1", provider="Acme AI"), call(None, provider="acme_ai", model="ours", input_tokens=10**6))
    assert books.balances(provider="acme ai") == {"2000": "-3.00", "6000": "3.00"}
    assert books.invoice("3", provider="Acme.AI").provider == "acme ai"


def test_an_invoice_entered_before_any_usage_is_still_found_as_it_was_typed(books):
    books.invoice("3", provider="Acme AI")
    books.send(call("1", provider="acme_ai"))
    books.true_up("6000", provider="Acme AI")
    assert books.balances(provider="Acme AI")["6000"] == "3.00"
