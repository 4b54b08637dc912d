"""AWS Cost Explorer's download: a row for each period, a column for each group, and totals above and to the right.

The column of dates is titled with the grouping. The console translates that and the totals, but not the services.
"""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import accumulate

from veritally.core.errors import InvalidInput
from veritally.core.hashing import fingerprint
from veritally.core.money import NANOS_PER_CENT
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns, column_key
from veritally.formats.format import RowReader, TableFormat, priced
from veritally.formats.services import is_generative, names_a_model
from veritally.formats.vendors import bills, periods
from veritally.formats.vendors.bills import Bill, Line

_TOTALS = {
    "totalcosts", "totalcost", "costostotales", "costestotales", "custostotais", "coûtstotaux", "gesamtkosten",
    "costitotali", "totalbiaya", "合計コスト", "총비용", "总成本", "总费用", "總成本",
}  # fmt: skip
_BY_SERVICE = {"service", "servicio", "serviço", "servizio", "layanan", "サービス", "서비스", "服务", "服務"}
_BY_OTHER = {
    "linkedaccount", "linkedaccountname", "region", "instancetype", "usagetype", "apioperation", "availabilityzone",
    "purchaseoption", "billingentity", "legalentity", "chargetype", "payeraccount",
}  # fmt: skip
_OF_OTHER_TABLES = {"date", "day", "month", "period", "timestamp", "cost", "model", "provider", "vendor", "quantity"}
_AWS_SERVICE = re.compile("s3$|ec2|cloudwatch|lambda|.*bedrock")
_WITH_UNIT = re.compile(r"(.*?) ?\(([^()]*)\)")
_NOT_ACCRUED = re.compile(r"forecast|prediction interval|(lower|upper) bound", re.I)
_FORECAST_ROW = re.compile(r"forecast|[0-9] ?\*\*$", re.I)


def _claims(keys: Set[str]) -> bool:
    """Keys have lost their ($), so a sheet of one's own is told apart by what else it has."""
    if keys & _OF_OTHER_TABLES or not keys & _TOTALS or len(keys) < 3:
        return False
    if keys & _BY_SERVICE:
        return "totalcost" not in keys or any(map(_AWS_SERVICE.match, keys))
    return bool(keys & _BY_OTHER) and (
        "totalcost" not in keys or bool(keys & {"linkedaccount", "linkedaccountname", "usagetype"})
    )


def claims_titles(titles: Sequence[str]) -> bool:
    """Grouped by a tag, or not at all, it is known only by the way that it writes its unit."""
    first, *others = [title.strip() for title in titles] or [""]
    has_total = any(column_key(title) in _TOTALS and re.search(r"\S\(\$\)$", title) for title in others)
    return has_total and column_key(first) not in _OF_OTHER_TABLES and all(map(_WITH_UNIT.fullmatch, others))


class _Report:
    def __init__(self, columns: Columns) -> None:
        header, self._columns = columns.header, columns
        split = {index: found for index, title in enumerate(header) if (found := _WITH_UNIT.fullmatch(title))}
        costs = {index: found[1] for index, found in split.items() if found[2] in ("$", "USD")}
        plain = [index for index in range(len(header)) if index not in split]
        totals = [index for index, name in costs.items() if column_key(name) in _TOTALS]
        if not (plain and totals):
            message = "It has no dates beside costs titled as AWS titles them. Say which hold the date and the cost."
            raise InvalidInput(message, option="map", code="unknown_format", columns=list(filter(None, header)))
        self._date_at = min(plain, key=lambda index: column_key(header[index]) not in _BY_SERVICE | _BY_OTHER)
        self._total_at, self._amount = totals[0], columns.amount(header[totals[0]])
        self._groups = {
            index: name for index, name in costs.items() if index not in totals and not _NOT_ACCRUED.search(name)
        }
        self._by_service = column_key(header[self._date_at]) in _BY_SERVICE and bool(self._groups)
        self._by_usage_type = column_key(header[self._date_at]) == "usagetype" and any(
            map(names_a_model, self._groups.values())
        )
        self._accrued = cache(self._find_accrued)
        self._period = periods.day_or_month_reader(columns, header[self._date_at], self._accrued)
        self._bill = Bill(columns)
        self._dated_rows = 0

    def read(self, number: int, cells: Cells) -> Skipped | list[Charge | Skipped]:
        total = self._total(cells)
        if _FORECAST_ROW.search(cells[self._date_at].strip()):
            return bills.FORECAST
        if self._is_label(cells) and total is not None:
            if not self._dated_rows:
                self._bill.check_total(number, total, sum(self._total(row) or 0 for row in self._accrued()))
            return bills.TOTAL
        period = self._period(self._without_mark(cells))
        self._dated_rows += total is not None
        today = self._columns.conventions.today
        # A day's grace, since the period is in UTC and today is not.
        if self._dated_rows > len(self._accrued()) or (today and period.day > str(today + timedelta(1))):
            return bills.FORECAST
        groups = self._groups or {self._total_at: ""}
        amounts = [(name, nanos) for index, name in groups.items() if (nanos := self._cell(cells, index)) is not None]
        if total is not None:
            self._bill.check_total(number, total, sum(nanos for _, nanos in amounts))
        rows = [self._row(number, period, name, nanos) for name, nanos in amounts]
        return rows or Skipped("a period without spend", period.day)

    def _row(self, number: int, period: periods.Period, name: str, nanos: int) -> Charge | Skipped:
        line = self._line(name, nanos)
        if reason := self._bill.why_skipped(line):
            return Skipped(reason, period.day)
        model, agent = (bills.bedrock_model(name) or name, None) if self._by_service else (None, name or None)
        return Charge(
            number, period.day, None, fingerprint(period.when, column_key(model or ""), agent), True, "aws", model,
            agent, None, None, line.currency, nanos, item=name or None, detail=period.detail(),
        )  # fmt: skip

    def _line(self, name: str, nanos: int) -> Line:
        if self._by_service:  # The console takes Amazon out of the names.
            return Line(name, "USD", nanos, is_generative(f"Amazon {name}"))
        if self._by_usage_type:
            return Line(name, "USD", nanos, is_generative(name) or names_a_model(name))
        return Line(bills.ALL_SERVICES, "USD", nanos, None)

    def _total(self, cells: Cells) -> int | None:
        return priced(self._amount(cells), "USD", "USD")[1]

    def _cell(self, cells: Cells, index: int) -> int | None:
        """Read as the total is, since two tags may have titles that differ only in letter case."""
        try:
            return self._total([cells[index]] * (self._total_at + 1))
        except CellError as error:
            raise CellError(self._columns.header[index], error.cause, error.option) from None

    def _is_label(self, cells: Cells) -> bool:
        text = cells[self._date_at].strip()
        return bool(text) and not re.search("[0-9]{2}", text)

    def _without_mark(self, cells: Cells) -> Cells:
        """A star marks a period that is not yet invoiced."""
        return [cell.rstrip("* ") if index == self._date_at else cell for index, cell in enumerate(cells)]

    def _find_accrued(self) -> list[Cells]:
        """The dated totals before the forecast. Its rows look the same, but are left out of the first total."""
        header, dated, accrued, forecasts = self._columns.header, list[Cells](), None, False
        for cells in periods.rows_with(self._columns, header[self._date_at], header[self._total_at]):
            text = cells[self._date_at].strip()
            with suppress(CellError):
                if _FORECAST_ROW.search(text):
                    forecasts |= self._is_label(cells)
                elif self._is_label(cells):
                    total = self._total(cells)
                    accrued = accrued if dated else total
                    # A second total with another amount is the forecast's, in whatever language.
                    forecasts |= None not in (accrued, total) and total != accrued
                elif text and self._total(cells) is not None:
                    dated.append(self._without_mark(cells))
        if not forecasts:
            return dated
        sums = enumerate(accumulate((self._total(cells) or 0 for cells in dated), initial=0))
        counts = [count for count, nanos in sums if accrued is not None and abs(nanos - accrued) < NANOS_PER_CENT]
        if not counts:
            raise InvalidInput("Its forecast cannot be told from its costs. Export it again, ending before today.")
        return dated[: counts[-1]]


def _reader(columns: Columns) -> RowReader:
    return _Report(columns).read


FORMAT = TableFormat("aws-cost-explorer", "AWS Cost Explorer", "aws", _claims, _reader, is_bill=True)
