"""The journal as plain text for hledger, ending in assertions of our own closing balances."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import starmap

from ledger.accounts import Chart
from veritally.core.codings import account_of, joined
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.reports.queries.journal import journal
from veritally.tenants.reader import Reader

_TYPES = {"expense": "X", "asset": "A", "liability": "L"}


def _plain(text: str) -> str:
    """Two spaces end a name, a colon nests it, a semicolon starts a comment and a bar ends the payee."""
    return re.sub("[:;|]", "_", printable(" ".join(text.split())))


def hledger_lines(reader: Reader, filters: Filters) -> Iterator[bytes]:
    if filters.one_sided:
        one = "account" if filters.account else next(iter(filters.segments))
        raise InvalidInput(f"An hledger journal has both lines of every entry, so it cannot be for one {one}.")
    return (f"{line}\n".encode() for line in _lines(reader, filters.of_balances))


def _lines(reader: Reader, filters: Filters) -> Iterator[str]:
    chart, balances = Chart(reader.tenant), trial_balance(reader, filters)
    names = {balance.code: _plain(balance.label) for balance in balances}

    def amount(cents: int) -> str:
        return f"{cents_text(cents)} {reader.tenant.currency}"

    def posting(coding: str, text: str) -> str:
        tags = ", ".join(f"{key}:{code}" for key, code in chart.values_of(coding).items() if code)
        return f"    {names[account_of(coding)]}  {text}" + (f"  ; {tags}" if tags else "")

    def transaction(title: str, postings: Iterable[tuple[str, str]]) -> str:
        return "\n".join(["", title, *starmap(posting, postings)])

    yield f"decimal-mark .\ncommodity 1000.00 {reader.tenant.currency}"
    for balance in balances:
        yield f"account {names[balance.code]}  ; type: {_TYPES.get(balance.type, 'X')}"
    last = filters.start and filters.start - timedelta(days=1)
    codings = trial_balance(reader, filters, chart.segments) if chart.segments else balances
    if opening := [(joined(b.code, *b.segments.values()), amount(b.opening)) for b in codings if b.opening]:
        yield transaction(f"{last} Opening balances", opening)
    for item in journal(reader, filters):
        last = item.place.ts
        payee, note = (_plain(text) for text in (item.agent or item.provider or item.source, item.model or item.source))
        postings = [(item.debit_account, amount(item.cents)), (item.credit_account, amount(-item.cents))]
        yield transaction(f"{last} ({item.place.reference}) {payee} | {note}", postings)
    if last:
        asserted = [(balance.code, f"{amount(0)} = {amount(balance.closing)}") for balance in balances]
        yield transaction(f"{last} Closing balances", asserted)
