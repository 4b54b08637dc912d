"""Which column of a generic table holds each field, and in what unit, currency and period."""

import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import islice

from veritally.core.days import add_months, last_day
from veritally.core.money import MAX_ROW_UNITS, NANOS_PER_UNIT, divide
from veritally.core.text import quoted
from veritally.formats import titles, tokens
from veritally.formats.columns import CellError, Cells, Columns, Formatted, Reader, column_key, is_blank
from veritally.formats.counting import Counts, Style, row_counter, style_of
from veritally.formats.format import currency_meant
from veritally.formats.numbers import CROWN, DOLLAR, currency_named, is_iso_code

# Each field that a column can be mapped to, and the titles under which it is read unasked.
FIELDS: Mapping[str, tuple[str, ...]] = {
    "date": ("timestamp", "date"),
    "month": (),
    "cost": (),
    "credit": (),
    "price": (),
    "quantity": (),
    "currency": ("currency", "currency_code", "ccy"),
    "id": ("id",),
    "provider": ("provider",),
    "model": ("model",),
    "agent": ("agent",),
    "principal": ("principal",),
    "gl": ("gl",),
    "service": (),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "cached_tokens": ("cached_tokens", "cache_read_tokens", "cached_input_tokens", "input_cached_tokens"),
    "cache_write_tokens": ("cache_write_tokens",),
    "service_tier": ("service_tier",),
}
TOKEN_FIELDS = {
    "input_tokens": tokens.INPUT,
    "output_tokens": tokens.OUTPUT,
    "cached_tokens": "cache_read",
    "cache_write_tokens": "cache_write",
}
CONSTANTS = ("provider", "model", "agent", "principal", "gl", "currency")
"""The fields that can be given one value for a whole table."""
_SHORT_FOR_CURRENCY = {"cur", "curr", "währung", "waehrung", "devise", "moneda", "valuta"}
_BESIDE_MONTHS = re.compile(
    r"total|sum|gesamt|\b(q[1-4]|h[12]|ytd|fy|year|budget|forecast|plan|var|comment|note)|%|^20..$"
)
_ALL_TOKENS = re.compile("(total)?(tokens(used|total)?|tokencount)(in)?(thousands|millions)?")
_SERVICE_KEYS = ("service", "servicename", "servicedescription", "product", "productname")

Amount = tuple[int, str | None]
Period = tuple[str, str | None]
"""A row's first day, and its last if that is another."""


def cost_titles(header: Sequence[str]) -> list[str]:
    """Those that are `cost`, or a title such as `Cost (EUR)`."""
    return [
        title
        for title, key in zip(header, map(column_key, header), strict=True)
        if key == "cost" or (key.startswith("cost") and currency_named(key[4:]))
    ]


def fields_read(header: Sequence[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """For each field that is read, the title of its column."""
    by_key = {column_key(title): title for title in header}
    found = {
        field: next((by_key[key] for key in map(column_key, names) if key in by_key), "")
        for field, names in FIELDS.items()
    }
    found["cost"] = "" if mapping.get("price") else next(iter(cost_titles(header)), "")
    found["date"] *= not mapping.get("month")
    found |= {field: title and by_key.get(column_key(title), title) for field, title in mapping.items()}
    return {field: title for field, title in found.items() if title}


class MappedTable:
    """The readers for one header, under the user's mapping."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.conventions = columns, columns.conventions
        self.fields = fields_read(columns.header, self.conventions.mapping)
        if "cost" not in self.conventions.mapping and len(twins := cost_titles(columns.header)) > 1:
            raise CellError(twins[1], f"{quoted(twins[0])} is a cost column too. Keep one of them, or choose", "map")
        self._find_unasked("currency", [t for t in columns.header if column_key(t) in _SHORT_FOR_CURRENCY])
        if self.conventions.services:
            self._find_unasked("service", [t for t in columns.header if column_key(t) in _SERVICE_KEYS])
        columns.findings.fields |= {field: t for field, t in self.fields.items() if columns.find(t) is not None}

    def _find_unasked(self, field: str, found: list[str]) -> None:
        """`Cur.` may be short for something else, so its first values must bear it out."""
        if not found or field in self.fields or field in self.conventions.mapping or self.columns.live:
            return
        values = [cell.strip() for (cell,) in islice(self.columns.all_rows(found[:1]), 50) if not is_blank(cell)]
        if field != "currency" or 2 * sum(map(is_currency, values)) > len(values):
            self.fields[field] = found[0]

    def named(self, field: str) -> tuple[str, ...]:
        return (self.fields[field],) if field in self.fields else ()

    def scale(self, what: str, title: str) -> Fraction:
        """What one of a column's numbers is worth, by the unit that was given or that its title names."""
        given, named = self.conventions.units.get(what), titles.unit_in(title)
        if named and not given:
            self.columns.findings.note("unit", f"{quoted(title)} is read in {named}, as its title says.", "unit")
        return titles.UNITS[given or named or "ones"]

    def amount(self, title: str) -> Reader[Amount | None]:
        read, scale = self.columns.amount(title), self.scale("cost", title)
        return read if scale == 1 else lambda cells: (found := read(cells)) and _times(title, found, scale)

    def cost(self) -> tuple[str, Reader[Amount | None]]:
        """The title of the column that holds the money, and a reader of each row's cost."""
        if "price" not in self.fields and "quantity" not in self.fields:
            title = self.fields.get("cost", "cost")
            return title, self._less_credit(self.amount(title) if "cost" in self.fields else lambda cells: None)
        if "cost" in self.fields or not {"price", "quantity"} <= self.fields.keys():
            raise CellError("", "map either a cost, or both a price and a quantity", "map")
        title, counted_in = self.fields["price"], self.fields["quantity"]
        price, quantity, scale = self.columns.amount(title), self.columns.amount(counted_in), self.scale("cost", title)

        def read(cells: Cells) -> Amount | None:
            each, number = price(cells), quantity(cells)
            if each and not number:
                raise self.columns.empty(counted_in)
            return each and number and _times(title, each, scale * Fraction(number[0], NANOS_PER_UNIT))

        return title, read

    def reads_cost_as_written(self) -> bool:
        """Whether `1.5` in the cost's column is a row's cost of one and a half."""
        alone = {"cost", "credit"} & self.fields.keys() == {"cost"}
        return alone and self.scale("cost", self.fields["cost"]) == 1 and self.conventions.decimal_mark != ","

    def reads_date_in_utc(self) -> bool:
        return "month" not in self.fields and str(self.conventions.zone) == "UTC"

    def _less_credit(self, read_cost: Reader[Amount | None]) -> Reader[Amount | None]:
        """For a statement that has debits and credits in columns of their own."""
        if "credit" not in self.fields:
            return read_cost
        read_credit = self.amount(self.fields["credit"])

        def read(cells: Cells) -> Amount | None:
            cost, credit = read_cost(cells), read_credit(cells)
            return ((cost[0] if cost else 0) - abs(credit[0]), (cost or credit)[1]) if credit else cost

        return read

    def count(self, field: str) -> Reader[int | None]:
        return self._count(self.fields[field]) if field in self.fields else self.columns.count()

    def total_count(self) -> Reader[int | None] | None:
        """For a table that does not tell input from output. It can price nothing, but explains a change in cost."""
        if {"input_tokens", "output_tokens"} & {*self.fields, *self.conventions.mapping}:
            return None
        found = [title for title in self.columns.header if _ALL_TOKENS.fullmatch(column_key(title))]
        return self._count(found[0]) if len(found) == 1 else None

    def _count(self, title: str) -> Reader[int | None]:
        if (scale := self.scale("tokens", title)) == 1:
            return self.columns.count(title)
        read = self.columns.amount(title)

        def read_scaled(cells: Cells) -> int | None:
            if (found := read(cells)) and found[0] < 0:
                raise CellError(title, "a number of tokens cannot be negative")
            return found and divide(found[0] * int(scale), NANOS_PER_UNIT)

        return read_scaled

    def counter(self) -> tuple[Callable[[Cells], Counts], Style]:
        """Counts every kind of token: the fields, and any other column that the shared table knows or suspects."""
        columns, mapping, header = self.columns, self.conventions.mapping, self.columns.header
        settled = {kind for field, kind in TOKEN_FIELDS.items() if field in self.fields or field in mapping}
        others = [title for title in header if title not in self.fields.values() and header.count(title) == 1]
        meanings = {
            title: its for title, its in tokens.token_columns(others).items() if its.on_top or its.kind not in settled
        }
        columns.findings.fields |= {
            field: title
            for field, kind in TOKEN_FIELDS.items()
            for title, its in meanings.items()
            if its.kind == kind and not its.on_top
        }
        mapped = [(kind, self.count(field)) for field, kind in TOKEN_FIELDS.items() if field in self.fields]
        style = style_of(meanings)
        return row_counter(columns, style, meanings, mapped), style

    def default_currency(self, title: str) -> str:
        named = self.conventions.constants.get("currency") or titles.currency_in(title)
        named = named or currency_named(column_key(title).removeprefix("cost"))
        return currency_meant(named, self.conventions.currency) if named else self.conventions.currency

    def constant(self, field: str) -> str | None:
        """For rows that leave the field empty. That of the currency is the table's default instead."""
        return None if field == "currency" else self.conventions.constants.get(field)

    def texts(self) -> Reader[tuple[str | None, ...]]:
        """The values of CONSTANTS."""
        read = self.columns.texts(*map(self.named, CONSTANTS))
        given = list(map(self.constant, CONSTANTS))
        if not any(given):
            return read
        return lambda cells: tuple(own or constant for own, constant in zip(read(cells), given, strict=True))

    def currency(self, stated: str | None, cell: str, default: str) -> str | None:
        """What a row's currency column or its amount's format says. Excel shows a plain `$` for any local currency."""
        stated = None if stated and is_blank(stated) else stated
        if type(cell) is not Formatted:
            return stated
        if self.conventions.currency_from == "format" and cell.currency != CROWN:
            return currency_meant(cell.currency, default)
        return stated or (None if cell.currency in (DOLLAR, CROWN) else cell.currency)

    def moment(self) -> Reader[tuple[str, str | None, str | None]]:
        """Reads a row's day, its instant, and the last day of a month's total."""
        columns, month, day = self.columns, self.conventions.month, self.conventions.day
        if "month" in self.fields:
            return self._month(self.fields["month"])
        if "date" not in self.fields and (month or day):
            first, last = _days_of(month) if month else (str(day), None)
            return lambda cells: (first, None, last)
        names = self.named("date") if "date" in self.conventions.mapping else FIELDS["date"]
        if not names or columns.find(*names) is None:
            if columns.typed:
                raise CellError(names[0] if names else "date", "it is missing")
            if sum(map(bool, map(titles.month_named, columns.header))) > 1:
                raise CellError("date", "it is missing. If each month has a column of its own, say so", "month_columns")
            raise CellError("date", "it is missing. Map the date's column, or give the month", "month")
        read, read_other = columns.instant(names[0]), columns.instant(*names[1:])

        def read_filled(cells: Cells) -> tuple[str, str | None, None]:
            if (moment := read(cells) or read_other(cells)) is None:
                raise columns.empty(*names)
            return (*moment, None)

        return read_filled

    def _month(self, title: str) -> Reader[tuple[str, None, str | None]]:
        text = self.columns.text(title)
        self.columns.dated.add(self.columns.find(title) or 0)

        def read(cells: Cells) -> tuple[str, None, str | None]:
            year, number = titles.month_named(written := text(cells) or "") or (None, 0)
            if year is None:
                raise CellError(title, f"{quoted(written)} is not a month with its year. Write it like 2026-06")
            first, last = _days_of(f"{year}-{number:02}")
            return first, None, last

        return read

    def periods(self) -> dict[str, Period]:
        """The columns that are titled by a month, or by a day. Without years, they run on from the month given."""
        named = {title: found for title in self.columns.header if (found := titles.month_named(title))}
        places = [self.columns.header.index(title) for title in named]
        for place, title in enumerate(self.columns.header[min(places) : max(places) + 2], min(places)):
            among = place < max(places) or re.search("[0-9]{2}", title)
            if title and among and title not in named and not _BESIDE_MONTHS.search(titles.spaced(title)):
                raise CellError(title, "it stands among the months, but is none. Write it like Jun 2026")
        days = [title[:10] for title in named if re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", title)]
        if len(days) == len(named) > len(set(named.values())):
            return {title: (day, None) for title, day in zip(named, days, strict=True)}
        periods, month = dict[str, Period](), self.conventions.month
        for title, (year, number) in named.items():
            if year:
                month = f"{year}-{number:02}"
            elif month is None:
                raise CellError(title, "it names no year. Give the month of the first such column", "month")
            month = add_months(month, (number - int(month[5:])) % 12)
            if _days_of(month) in periods.values():
                raise CellError(title, "another column is for the same month")
            periods[title] = _days_of(month)
        return periods


def is_currency(text: str) -> bool:
    return bool(currency_named(text) or is_iso_code(text))


def _days_of(month: str) -> Period:
    return f"{month}-01", last_day(month).isoformat()


def _times(title: str, amount: Amount, factor: Fraction) -> Amount:
    nanos = divide(amount[0] * factor.numerator, factor.denominator)
    if abs(nanos) >= MAX_ROW_UNITS * NANOS_PER_UNIT:
        raise CellError(title, f"it comes to too much: one amount must be below {MAX_ROW_UNITS:,}")
    return nanos, amount[1]
