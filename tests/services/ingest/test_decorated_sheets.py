"""Sheets built from known rows and decorated at random give the known total or a question, never another total."""

import csv
import io
import random
from collections import Counter
from datetime import date
from decimal import Decimal
from itertools import groupby

import pytest

from tests.tables import workbook
from veritally.core.errors import InvalidInput
from veritally.ingest.files.options import ImportOptions

RATE = Decimal("1.25")
SYMBOLS = {"USD": "$", "EUR": "€"}


class Sheet:
    def __init__(self, rng):
        self.rng, self.is_workbook = rng, rng.random() < 0.4
        ways = ["symbol", "column", "cost title", "heading", "footnote", *["format"] * 2 * self.is_workbook]
        self.currency_by = rng.choice([None, None, *ways])
        self.cents_by = rng.choice([None] * 4 + ["cost title", "heading", "second column", "tokens"])
        if self.currency_by in ("symbol", "format"):
            self.cents_by = None
        currencies = {None: ["USD"], "symbol": SYMBOLS, "column": SYMBOLS, "format": SYMBOLS}.get(
            self.currency_by, ["EUR"]
        )
        self.rows = sorted(
            (rng.choice(["Mistral", "Cohere", "OpenAI"]), date(2026, 6, rng.randint(1, 28)), self._amount(), currency)
            for currency in rng.choices(list(currencies), k=rng.randint(2, 9))
        )
        self.total = sum(amount * (RATE if currency == "EUR" else 1) for *_, amount, currency in self.rows)
        self.second = (
            "Amount due" if self.cents_by == "second column" else rng.choice([None, None, "Budget", "Net charge"])
        )
        self.cost = (
            "Cost" + " in cents" * (self.cents_by == "cost title") + " (EUR)" * (self.currency_by == "cost title")
        )
        self.date = rng.choice(["Date", "Day"])

    def _amount(self):
        return Decimal(self.rng.randint(100, 400_000)) / 100

    @property
    def mapping(self):
        """What a script gives for a header that is not known. It takes the column named Cost at its word."""
        return {"date": self.date} | ({} if self.cost in ("Cost", "Cost (EUR)") else {"cost": self.cost})

    def _money(self, amount, currency=None):
        if self.cents_by:
            return int(amount * 100)
        if self.currency_by == "format" and currency:
            return amount, self.rng.choice([f"#,##0.00\\ [${currency}]", f'"{SYMBOLS[currency]}"0.00'])
        if self.currency_by == "symbol" and currency:
            return self.rng.choice([f"{SYMBOLS[currency]}{amount:,.2f}", f"{amount:.2f} {currency}"])
        return amount if self.is_workbook else f"{amount:.2f}"

    def _line(self, day, name, amount, currency=None, is_charge=False):
        # Where the second column is the charge, the one named Cost is a list price.
        decoy = self.second == "Net charge" and "cost" not in self.mapping
        line = [day, name, self._money(amount * 2 if decoy else amount, currency)]
        line += [currency] * (self.currency_by == "column")
        if self.second:
            line.append(
                amount if self.cents_by == "second column" else self._money(amount * (1 if decoy else 2), currency)
            )
        if self.cents_by == "tokens":
            line += ["gpt-4o", int(amount * 400_000)] if is_charge else [None, None]
        return line

    def _total(self, labels, rows):
        amount, label = sum(row[2] for row in rows), self.rng.choice(labels)
        if self.rng.random() < 0.5:
            return self._line(label, None, amount)
        return self._line(date(2026, 6, 30), label, amount + self.rng.choice([0, 0, 7]))

    def content(self):
        rng, lines = self.rng, []
        lines += [["AI spend, June 2026"], ["Prepared by Finance"]] * (rng.random() < 0.5)
        lines += [["All amounts in EUR"]] * (self.currency_by == "heading") + [["Figures in cents"]] * (
            self.cents_by == "heading"
        )
        lines += [[]] * (bool(lines) and rng.random() < 0.5)
        header = [
            self.date,
            "Vendor",
            self.cost,
            *[rng.choice(["Currency", "Cur.", "Paid in"])] * (self.currency_by == "column"),
        ]
        lines.append(
            header + [self.second] * bool(self.second) + ["Model", "Input tokens"] * (self.cents_by == "tokens")
        )
        subtotals = rng.random() < 0.4
        for name, group in groupby(self.rows, lambda row: row[0]):
            rows = list(group)
            lines += [self._line(day, name, amount, currency, True) for _, day, amount, currency in rows]
            lines += [self._total(["Subtotal", f"{name} Total", f"Total for {name}"], rows)] * subtotals
        lines += [self._total(["Total", "Grand total", "Total June", "TOTAL:"], self.rows)] * (rng.random() < 0.6)
        lines += [[], ["* Checked against the invoices, line by line"]] * (rng.random() < 0.4)
        lines += [["Amounts are in euros."]] * (self.currency_by == "footnote")
        if self.is_workbook:
            return workbook(Spend=lines)
        csv.writer(text := io.StringIO(), delimiter=rng.choice(",;\t")).writerows(lines)
        return text.getvalue()


def outcomes(books, content, options, depth=0):
    """The total under every way of answering, each with whether a question came first."""
    try:
        return {(Decimal(books.load(content, dry_run=True, **vars(options))["exact_total"]), depth > 0)}
    except InvalidInput as refusal:
        assert refusal.code == "question" and depth < 6, refusal.message
        answered = (options.given(answer["options"]) for answer in refusal.details["answers"])
        return {outcome for each in answered for outcome in outcomes(books, content, each, depth + 1)}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.only_on("sqlite")
def test_a_decorated_sheet_gives_its_total_or_a_question_that_leads_to_it(books, seed):
    books.term("rate", "2026-01-01", currency="EUR", rate=str(RATE))
    rng, seen = random.Random(seed), Counter()
    for _ in range(40):
        sheet = Sheet(rng)
        content = sheet.content()
        found = outcomes(books, books.file(content), ImportOptions(mapping=sheet.mapping))
        assert found == {(sheet.total, False)} or (sheet.total, True) in found, (content, sheet.total, found)
        seen[(sheet.total, False) in found] += 1
    assert min(seen[True], seen[False]) > 3
