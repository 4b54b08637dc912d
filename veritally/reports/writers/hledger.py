"""The journal as plain text for hledger, ending in assertions of our own closing balances."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta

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
    if filters.account:
        raise InvalidInput("An hledger journal has both lines of every entry, so it cannot be for one account.")
    return (f"{line}\n".encode() for line in _lines(reader, filters.of_balances))


def _lines(reader: Reader, filters: Filters) -> Iterator[str]:
    balances = trial_balance(reader, filters)
    names = {balance.code: _plain(balance.label) for balance in balances}

    def amount(cents: int) -> str:
        return f"{cents_text(cents)} {reader.tenant.currency}"

    def transaction(title: str, postings: Iterable[tuple[str, str]]) -> str:
        return "\n".join(["", title, *(f"    {names[code]}  {text}" for code, text in postings)])

    yield f"decimal-mark .\ncommodity 1000.00 {reader.tenant.currency}"
    for balance in balances:
        yield f"account {names[balance.code]}  ; type: {_TYPES.get(balance.type, 'X')}"
    last = filters.start and filters.start - timedelta(days=1)
    if opening := [(balance.code, amount(balance.opening)) for balance in balances if balance.opening]:
        yield transaction(f"{last} Opening balances", opening)
    for item in journal(reader, filters):
        last = item.place.ts
        payee, note = (_plain(text) for text in (item.agent or item.provider or item.source, item.model or item.source))
        postings = [(item.debit_account, amount(item.cents)), (item.credit_account, amount(-item.cents))]
        yield transaction(f"{last} ({item.place.reference}) {payee} | {note}", postings)
    if last:
        asserted = [(balance.code, f"{amount(0)} = {amount(balance.closing)}") for balance in balances]
        yield transaction(f"{last} Closing balances", asserted)
