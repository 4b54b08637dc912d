"""The Excel workbooks: the full one that ties out, and a single report with its About sheet.

Figures are stored values, so they show in Protected View. Live formulas stand beside them.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import IO, Any

from django.db.models import F
from django.utils import timezone

from adjustments.models import Move
from ledger.accounts import Chart
from ledger.models import Entry
from veritally.chains import engine
from veritally.chains.writer import head_hash, head_seq, read_heads
from veritally.core.money import decimals_of
from veritally.reports.filters import Filters
from veritally.reports.glossary import GLOSSARY
from veritally.reports.queries.balances import Balance, total_of, trial_balance, trial_balance_table
from veritally.reports.queries.journal import count_lines, detail_table
from veritally.reports.queries.periods import period_status
from veritally.reports.queries.reclassifications import reclassifications_table
from veritally.reports.queries.spend import spend_by, spend_table
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.reports.writers.sheets import Formula, Sheet, Workbook, write_table
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Provenance:
    author: str
    verification: str


def write_report(reader: Reader, filters: Filters, provenance: Provenance, table: Table, file: IO[bytes]) -> None:
    with writing(reader, filters, file) as workbook:
        write_table(workbook, table, unsummed=["Balance"])
        write_about(workbook, reader, filters, provenance)


@contextmanager
def full_workbook(
    reader: Reader, filters: Filters, provenance: Provenance, more: Iterable[Table], file: IO[bytes]
) -> Iterator[Workbook]:
    """With the ledger's sheets written. It is saved when the block ends."""
    with writing(reader, filters.of_balances, file) as workbook:
        _write_sheets(workbook, reader, filters.of_balances, provenance)
        for table in more:
            write_table(workbook, table)
        yield workbook


@contextmanager
def writing(reader: Reader, filters: Filters, file: IO[bytes]) -> Iterator[Workbook]:
    # Fractions of a yen that the first release posted must stay in sight, or the columns would not add up.
    fractions = (reader.of(model).alias(rest=F("amount_cents") % 100).exclude(rest=0) for model in (Entry, Move))
    decimals = bool(decimals_of(reader.tenant.currency)) or any(rows.exists() for rows in fractions)
    note = f"Amounts in {reader.tenant.currency}" + (f"; {filters.narrowing_text}" if filters.narrowing_text else "")
    workbook = Workbook(entity=_entity(reader), period=filters.period_text, note=note, decimals=decimals)
    with closing(workbook):
        yield workbook
        workbook.save(file)


def _entity(reader: Reader) -> str:
    return reader.tenant.name + (" (sample data, not real spend)" if reader.tenant.is_demo else "")


def _write_sheets(workbook: Workbook, reader: Reader, filters: Filters, provenance: Provenance) -> None:
    with engine.snapshot():
        write_about(workbook, reader, filters, provenance)
        balances, spend = trial_balance(reader, filters), spend_by(reader, filters, "account")
        spend_sheets = write_table(workbook, spend_table(spend, "account"))
        segments, ties = Chart(reader).segments, []
        if segments:
            codings = trial_balance(reader, filters, segments)
            split = write_table(workbook, replace(trial_balance_table(codings, segments), title="Balances by segment"))
            ties = [
                ("Balances by segment equal the trial balance", total_of(codings).debit, _over(split, "SUM", "Debits"))
            ]
        detail, written = detail_table(reader, filters), _Written()
        detail_sheets = write_table(workbook, replace(detail, rows=written.counting(detail.rows)))
        if not reader.limit:  # It has both sides and the reason. Their own sides are in Detail.
            write_table(workbook, reclassifications_table(reader, filters))
        lines = count_lines(reader, filters)
    trial = _write_trial_balance(workbook, balances, detail_sheets, coded=bool(segments))

    total, expenses = total_of(balances), total_of(b for b in balances if b.type == "expense")
    debits, credits, net = (_over(detail_sheets, "SUM", title) for title in ("Debit", "Credit", "Net"))
    accounts = {letter: f"'{trial.title}'!{letter}2:{letter}{trial.rows - 1}" for letter in "CDEFI"}
    whose = "the account's" if filters.account else "the accounts'"
    checks = [
        ("Detail debits equal the trial balance", total.debit, written.debit, debits),
        ("Detail credits equal the trial balance", total.credit, written.credit, credits),
        (
            f"Detail nets to {whose} movement" if filters.one_sided else "Debits equal credits",
            total.movement if filters.one_sided else 0, written.debit - written.credit, net,
        ),
        (
            "Every account's detail equals its trial balance line", 0, written.difference_from(balances),
            f"SUMPRODUCT(ABS({accounts['I']}))",
        ),
        (
            "Opening plus movement equals closing", 0, 0,
            "SUMPRODUCT(ABS({C}+{D}-{E}-{F}))".format(**accounts),
        ),
        (
            "Spend by month equals the expense accounts' movement", expenses.movement, sum(row.net for row in spend),
            _over(spend_sheets, "SUM", "Net"),
        ),
        *((name, total.debit, exported, formula) for name, exported, formula in ties),
    ]  # fmt: skip
    _write_checks(
        workbook, checks, ("Detail has every line", lines, written.lines, _over(detail_sheets, "COUNT", "Net"))
    )


class _Written:
    """What really went into the Detail sheets, for the checks' stored results."""

    def __init__(self) -> None:
        self.lines = self.debit = self.credit = 0
        self._by_account: dict[str, tuple[int, int]] = {}

    def counting(self, rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
        for row in rows:
            account, debit, credit = row[2], row[4] or 0, row[5] or 0
            debits, credits = self._by_account.get(account, (0, 0))
            self._by_account[account] = (debits + debit, credits + credit)
            self.lines, self.debit, self.credit = self.lines + 1, self.debit + debit, self.credit + credit
            yield row

    def difference_from(self, balances: Iterable[Balance]) -> int:
        sides = ((balance, *self._by_account.get(balance.code, (0, 0))) for balance in balances)
        return sum(abs(balance.debit - debit) + abs(balance.credit - credit) for balance, debit, credit in sides)


def _over(sheets: Sequence[Sheet], function: str, title: str) -> str:
    return f"{function}({','.join(sheet.data_range(title) for sheet in sheets)})"


def write_about(
    workbook: Workbook, reader: Reader, filters: Filters, provenance: Provenance, words: Sequence[str] = ()
) -> None:
    words = [*words, "agent", "principal", "clearing", "chain", "decision row"]
    sheet = Sheet(workbook, "About", [Column("", width=26), Column("", width=110)])
    sheet.append_styled(["Veritally", "AI spend subledger"], bold=True)
    for row in (
        ("Entity", _entity(reader)),
        ("Period", filters.period_text),
        ("Period status", period_status(reader, filters)),
        ("Filters", filters.narrowing_text or "None"),
        ("Currency", reader.tenant.currency),
        ("Time zone", reader.tenant.time_zone),
        ("Exported by", provenance.author),
        ("Exported at", timezone.now().astimezone(reader.tenant.zone).replace(tzinfo=None, microsecond=0)),
        ("Verification", provenance.verification),
        *(() if reader.limit else _heads(reader)),
        ("Reading it", "Amounts are stored values. Totals and live columns calculate once you enable editing."),
        ("Signs", "A debit balance is positive, and a credit balance is in brackets. A refund is a negative debit."),
        *((word.capitalize(), GLOSSARY[word]) for word in words),
    ):
        sheet.append_styled(row, [Kind.TEXT, Kind.MOMENT if isinstance(row[1], datetime) else Kind.TEXT])


def _heads(reader: Reader) -> list[tuple[str, str]]:
    books = read_heads(reader.whole_books)
    return [
        ("Last ledger entry", f"L{head_seq(books, 'ledger')}"),
        ("Ledger head hash", head_hash(books, "ledger")),
        ("Last adjustment", f"A{head_seq(books, 'adjustments')}"),
        ("Adjustments head hash", head_hash(books, "adjustments")),
        ("Last decision row", str(head_seq(books, "decisions"))),
        ("Decisions head hash", head_hash(books, "decisions")),
        ("Chain id", reader.tenant.chain_id),
    ]


def _write_trial_balance(workbook: Workbook, balances: list[Balance], detail: Sequence[Sheet], *, coded: bool) -> Sheet:
    table = trial_balance_table([*balances, total_of(balances)])
    live = [
        column._replace(width=22)
        for column in money_columns("Detail debits (live)", "Detail credits (live)", "Difference (live)")
    ]
    sheet = Sheet(workbook, table.title, [*table.columns, *live], place=1)
    sheet.worksheet.freeze_panes = "A2"
    sheet.append_header()
    *rows, total = table.rows
    for number, row in enumerate(rows, 2):
        # Matching the label's start keeps apart codes that Excel would read as one number, like 60.1 and 60.10.
        debits, credits = (
            "+".join(
                f'SUMIFS({part.data_range(side)},{part.data_range("Account as posted")},A{number}&"{rest}")'
                for part in detail
                for rest in ([" ·*", "/*"] if coded else [" ·*"])
            )
            for side in ("Debit", "Credit")
        )
        difference = f"ROUND(ABS(D{number}-G{number})+ABS(E{number}-H{number}),2)"
        sheet.append([*row, Formula(debits), Formula(credits), Formula(difference)])
    sums = [Formula(f"SUM({letter}2:{letter}{sheet.rows})") for letter in "GHI"]
    sheet.append_styled([None, *total[1:], *sums], bold=True)
    return sheet


def _write_checks(
    workbook: Workbook, amounts: list[tuple[str, int, int, str]], line_count: tuple[str, int, int, str]
) -> None:
    columns = [
        Column("Check", width=54),
        *money_columns("Ledger figure", "As exported"),
        Column("Agreed at export", width=20),
    ]
    columns += [Column("Workbook now (live)", Kind.MONEY, 22), Column("Agrees now (live)", width=22)]
    sheet = Sheet(workbook, "Checks", columns)
    sheet.append_header()
    for check in [*amounts, line_count]:
        name, expected, exported, formula = check
        kind, number = Kind.COUNT if check is line_count else Kind.MONEY, sheet.rows + 1
        values = [name, expected, exported, "yes" if expected == exported else "NO", Formula(formula)]
        sheet.append_styled(
            [*values, Formula(f"ROUND(B{number}-E{number},2)=0")], [Kind.TEXT, kind, kind, Kind.TEXT, kind, Kind.TEXT]
        )
