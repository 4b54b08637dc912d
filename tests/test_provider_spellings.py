from tests.books import call, counts
from veritally.formats.charges import Charge, Skipped
from veritally.ingest.spellings import Spellings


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
