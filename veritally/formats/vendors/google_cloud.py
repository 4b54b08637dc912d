"""Google Cloud's billing report and cost table. Their columns vary with the grouping, and end in the currency."""

import re
from collections.abc import Set
from datetime import date
from functools import lru_cache

from veritally.core.days import last_day, month_of
from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Reader, column_key
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.numbers import currency_named, is_iso_code
from veritally.formats.services import is_generative, names_a_model
from veritally.formats.vendors import bills, periods
from veritally.formats.vendors.bills import Bill, Line
from veritally.formats.vendors.periods import Period

# The best first. In a report, the last two are before savings.
_AMOUNTS = ("unroundedsubtotal", "subtotal", "unroundedcost", "cost", "listcost")
_SAVINGS = re.compile("(negotiated|other)savings|savingsprogram|discounts|promotions")
_WITH_UNIT = re.compile(r"(.*?) *(?:\((.*)\))?", re.DOTALL)
_SYMBOLS = {"RM": "MYR", "Rp": "IDR", "฿": "THB", "₫": "VND", "￥": "JPY"}
_FOOTER = re.compile(r"(?P<total>(sub|filtered |invoice |grand )?total)|tax(es)?|rounding error|adjustments?", re.I)
_WORD = re.compile(r"(?!n/a$)[^\W\d]{2}", re.I)
_GEMINI = re.compile(r"gemini[ -][0-9.]+(?:[ -](?:pro|flash|lite))*", re.I)


def _claims(keys: Set[str]) -> bool:
    def has(*starts: str) -> bool:
        return any(re.fullmatch(f"({'|'.join(starts)}).{{0,3}}", key) for key in keys)

    described = bool(keys & {"servicedescription", "skudescription"})
    if has("unroundedsubtotal") or (described and has("unroundedcost")):
        return True
    with_ids = {"servicedescription", "serviceid"} <= keys or {"skudescription", "skuid"} <= keys
    # The export to BigQuery has these too, with its credits apart from its cost.
    return with_ids and has(*_AMOUNTS) and not keys & {"usagestarttime", "currency", "billedcost", "provider"}


def _reader(columns: Columns) -> RowReader:
    amount, period_of = _amount_reader(columns), _period_reader(columns)
    read_names = columns.texts(("Service description", "Service"), ("SKU description", "SKU"))
    read_others = columns.texts(("Project name",), ("Project ID",), ("Billing account ID",))
    cost_type = columns.text("Cost type")
    shows_services = columns.find("Service description", "Service", "SKU description", "SKU") is not None
    beside = 0

    def footer(cells: Cells) -> re.Match[str] | None:
        """The label of a line for the whole invoice, which stands in whatever column comes before the amounts."""
        words = [cell.strip() for cell in cells if _WORD.match(cell.strip())]
        alone = len(words) == 1 or (shows_services and not any(read_names(cells)))
        return next(filter(None, map(_FOOTER.fullmatch, words if alone else [cost_type(cells) or ""])), None)

    def line_of(cells: Cells) -> Line:
        service, sku = read_names(cells)
        if not shows_services:
            return Line(bills.ALL_SERVICES, *amount(cells), None)
        is_ai = is_generative(service) if service else is_generative(sku or "") or names_a_model(sku or "")
        return Line(service or sku or bills.NO_SERVICE, *amount(cells), is_ai)

    bill = Bill(columns)

    def read(number: int, cells: Cells) -> Charge | Skipped:
        nonlocal beside
        if (label := footer(cells)) and label["total"]:
            bill.check_total(number, amount(cells)[1], bill.nanos, bill.nanos + beside)
            return bills.TOTAL
        if label:
            beside += amount(cells)[1]
            return Skipped("tax or an adjustment of the whole bill")
        period, line = period_of(cells), line_of(cells)
        if reason := bill.why_skipped(line):
            return Skipped(reason, period.day)
        (service, sku), (name, project_id, account) = read_names(cells), read_others(cells)
        identity = fingerprint(period.when, service, sku, project_id or name, account)
        project = name or project_id
        return Charge(
            number, period.day, None, identity, True, "google", _model(sku) or service, project, project, None,
            line.currency, line.nanos, item=sku, detail=period.detail(),
        )  # fmt: skip

    return read


def _amount_reader(columns: Columns) -> Reader[tuple[str, int]]:
    split = {column_key(found[1]): found for found in map(_WITH_UNIT.fullmatch, columns.header) if found}
    name = next((name for name in _AMOUNTS if name in split), None)
    if name is None:
        raise CellError("Unrounded subtotal", "this column is missing")
    title, currency = split[name][0], _currency(columns, split[name][0], split[name][2])
    cost = columns.amount(title)
    savings = [columns.amount(found[0]) for key, found in split.items() if _SAVINGS.match(key) and "cost" in name]

    def read(cells: Cells) -> tuple[str, int]:
        code, nanos = priced(cost(cells), currency, currency)
        if nanos is None:
            raise columns.empty(title)
        return code, nanos + sum(saved[0] for saving in savings if (saved := saving(cells)))

    return read


def _currency(columns: Columns, title: str, unit: str | None) -> str:
    books = columns.conventions.currency
    for label, stated, *_ in (cells for cells in columns.above if len(cells) > 1):
        if column_key(label) == "currency" and is_iso_code(stated.strip().upper()):  # Its titles say $ for any dollar.
            return stated.strip().upper()
    if not unit:
        columns.findings.note("currency_assumed", f"It names no currency, and was read as {books}.")
        return books
    if unit.rstrip(".") == "kr" and books in ("DKK", "NOK", "SEK"):
        return books
    if named := _SYMBOLS.get(unit) or currency_named(unit) or (re.fullmatch("[A-Z]{3}", unit) and unit):
        return priced((0, named), None, books)[0]
    raise CellError(title, "its currency is not clear. Put the three-letter code in the brackets of its title")


def _period_reader(columns: Columns) -> Reader[Period]:
    if columns.find("Usage start date") is not None:
        start, end = required_moment(columns, "Usage start date"), columns.moment("Usage end date")
        return lambda cells: _main_month(start(cells).date(), (end(cells) or start(cells)).date())
    if columns.find("Date") is not None:
        moment = required_moment(columns, "Date")
        return lambda cells: periods.day_of(moment(cells))
    if columns.find("Month") is not None:
        return periods.month_reader(columns, "Month")
    period = periods.period_of_file(columns)
    return lambda cells: period


def _main_month(first: date, last: date) -> Period:
    """A line of June's invoice often begins on the last day of May. It belongs to the month that has most of it."""
    middle = last - (last - first) // 2
    return periods.span(max(first, middle.replace(day=1)), min(last, last_day(month_of(middle))))


@lru_cache(maxsize=4096)
def _model(sku: str | None) -> str | None:
    found = _GEMINI.search(sku or "")
    return found[0].lower().replace(" ", "-") if found else None


FORMAT = TableFormat("google-cloud", "Google Cloud billing report", "google", _claims, _reader, is_bill=True)
