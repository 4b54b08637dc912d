"""Reading a budget from the sheet that finance already has. What cannot be read for certain is refused."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from ledger.accounts import Chart
from veritally.analysis.budget_lines import wider
from veritally.analysis.budget_totals import Figured, check_total_columns, check_total_rows, total_columns
from veritally.analysis.fiscal import span_name, year_start
from veritally.core.codings import SEPARATOR, filled, with_value
from veritally.core.days import add_months, month_of
from veritally.core.errors import InvalidInput, Note
from veritally.core.money import round_to_cents, smallest_cents, to_nanos
from veritally.core.text import quoted
from veritally.formats import numbers
from veritally.formats.columns import Formatted, is_blank
from veritally.formats.readers.lists import Row, read_list
from veritally.formats.readers.totals import label_in
from veritally.formats.titles import UNITS, currency_in, month_named, unit_in
from veritally.tenants.models import Tenant

MAX_LINES, MAX_MONTHS, MAX_FIGURES = 5000, 60, 200_000

_ACCOUNT = (
    "account", "account code", "account number", "account no", "gl", "gl account", "gl code", "coding", "acct",
    "account name",
)  # fmt: skip
_MONTH = ("month", "period", "date")
_AMOUNT = ("budget", "amount", "budget amount", "plan")
_DASHES = ("-", "–", "—", "−")


class Sheet(NamedTuple):
    months: dict[str, dict[str, int]]
    """Cents by month and pattern."""
    notes: list[Note]


def read_budget(tenant: Tenant, data: bytes, year: str | None = None) -> Sheet:
    """`year` is the calendar year in which the fiscal year starts, for months that are named without one."""
    if year and not re.fullmatch("20[0-8][0-9]", year := year.strip()):
        raise InvalidInput(f"{quoted(year)} is not a year. Write it like 2026.")
    return _Reading(tenant, data, int(year) if year else None).sheet()


class _Reading:
    def __init__(self, tenant: Tenant, data: bytes, year: int | None) -> None:
        self.tenant, self.chart, self.year = tenant, Chart(tenant), year
        self.notes: list[Note] = []
        of_segment = {
            each: [f"{name}{end}" for end in ("", " code", " name") for name in (each.key, each.name)]
            for each in self.chart.segments
        }
        amount = [f"{title}{end}" for end in ("", f" {tenant.currency}", " 000", " in thousands") for title in _AMOUNT]
        naming = [*_ACCOUNT[:1], *(each.key for each in of_segment), *_ACCOUNT[1:]]
        naming += [title for titles in of_segment.values() for title in titles[1:]]
        self.listed = listed = read_list(data, naming, _MONTH, amount, months_instead=[_MONTH, amount])
        self.account = listed.title(*_ACCOUNT)
        self.segments = {each: title for each, titles in of_segment.items() if (title := listed.title(*titles))}
        self.naming = [*filter(None, [self.account]), *self.segments.values()]
        self.period = listed.title(*_MONTH) if listed.title(*amount) else None
        self.months = {} if self.period else self._month_columns()
        self.totals = total_columns(listed.header, self.months, tenant.fiscal_start)
        self.figured = [listed.title(*amount) or ""] if self.period else list(self.months.values())
        self.places = [*map(listed.header.index, self.figured), *self.totals]
        if len(listed.all_rows) * len(self.places) > MAX_FIGURES:
            raise listed.refusal(f"a budget has at most {MAX_FIGURES:,} figures")
        read = {*self.naming, self.period, self.period and listed.title("year")}
        self.unused = [at for at, title in enumerate(listed.header) if at not in self.places and title not in read]
        cells = {row.cells[at].strip() for row in listed.all_rows for at in self.places}
        self.marks = set(filter(None, map(numbers.only_mark, cells)))
        self.unit = self._unit()

    def _note(self, code: str, text: str) -> None:
        self.notes.append(Note(code, text))

    def _month_columns(self) -> dict[str, str]:
        for title in self.listed.header:
            if month_named(title) and re.search("actual|mtd|to date", title, re.IGNORECASE):
                raise self.listed.refusal(f"{quoted(title)} holds actuals. Keep only the budget's months")
            if not month_named(title) and month_named(re.split(r"[\W_\d]", title)[0]) and not title[-1].isdigit():
                raise self.listed.refusal(f"{quoted(title)} may be a month. Title it like Jun 2026, or remove it")
        found = self.listed.columns_by_month(self._with_year)
        if list(found) != sorted(found) and not all(re.search("[0-9]", title) for title in found.values()):
            year = span_name(first := self._with_year(self.tenant.fiscal_start), add_months(first, 11))
            raise self.listed.refusal(f"the months are not in the order of the fiscal year, {year}. Give each its year")
        return found

    def _with_year(self, number: int) -> str:
        start = self.tenant.fiscal_start
        if self.year is None:
            self.year = self._stated_year() or int(year_start(month_of(self.tenant.today()), start)[:4])
            year = span_name(first := f"{self.year}-{start:02}", add_months(first, 11))
            self.notes.append(Note("year_taken", f"Months without a year are read as {year}.", option="year"))
        return f"{self.year + (number < start)}-{number:02}"

    def _stated_year(self) -> int | None:
        """FY2027 is the year that ends in 2027 to some, and the one that starts in it to others."""
        for text in (" ".join(self.listed.above), " ".join(self.listed.header)):
            found = re.findall(r"(?:FY ?'?(?:20)?|(?<![0-9])20)([0-9]{2})(?:[-/–](?:20)?([0-9]{2}))?(?![0-9])", text)
            if not (years := {(int(first), bool(last) and int(last) == int(first) + 1) for first, last in found}):
                continue
            year, spans_two = years.pop()
            if years or spans_two == (self.tenant.fiscal_start == 1):
                cause = "the months have no year, and the sheet does not settle it. Give the year that the fiscal year"
                line = self.listed.header_line
                raise InvalidInput(f"Line {line}: {cause} starts in.", option="year", line=line)
            return 2000 + year
        return None

    def _unit(self) -> Fraction:
        listed = self.listed
        remarks = [
            cell
            for row in listed.all_rows
            if not any(numbers.is_figure(row.cells[at]) for at in self.places)
            for cell in row.cells
            if cell.strip()
        ]
        for text in [*listed.above, *listed.header]:
            if not numbers.stands_for(currency := currency_in(text), self.tenant.currency):
                raise listed.refusal(f"{quoted(text)} names {currency}, and the books are in {self.tenant.currency}")
        units = set(filter(None, map(unit_in, [*listed.above, *listed.header, *remarks])))
        if len(units) > 1:
            raise listed.refusal(f"the sheet speaks of both {' and '.join(sorted(units))}. Keep one unit")
        for unit in units:
            self._note("unit", f"The sheet is in {unit}, and is read so.")
        return UNITS[units.pop() if units else "ones"]

    def _nanos(self, row: Row, at: int) -> int | None:
        cell, title = row.cells[at], self.listed.header[at]
        if (text := cell.strip()) in _DASHES:
            return 0
        if is_blank(text) and not text.startswith("#"):
            return None
        values, currency = numbers.readings(text)
        currency = currency or (cell.currency if isinstance(cell, Formatted) else None)
        if not values:
            raise row.refusal(f"{quoted(text)} is not an amount", title)
        if not numbers.stands_for(currency, self.tenant.currency):
            raise row.refusal(f"it is in {currency}, and the books are in {self.tenant.currency}", title)
        if len(set(values.values())) == 1:
            value = next(iter(values.values()))
        elif len(self.marks) == 1:
            value = values[next(iter(self.marks))]
        elif not self.marks and self.listed.point_by_default and ("," in text or self.unit != 1):
            value = values["."]
        elif not self.marks and not self.listed.point_by_default and self.unit == 1:
            value = max(values.values(), key=abs)  # Money has no third decimal.
        else:
            raise row.refusal(f"{quoted(text)} can be read in two ways. Write it like 1234.50", title)
        try:
            return to_nanos(value * self.unit.numerator / self.unit.denominator)
        except ValueError as error:
            raise row.refusal(f"{quoted(text)} {error}", title) from None

    def _is_a_total(self, row: Row) -> bool:
        """A department may be called Total Rewards."""
        if not (texts := [text for title in self.naming if (text := row.text(title))]):
            return True
        names = {text.casefold() for each in self.chart.accounts.values() for text in (each.name, each.label)}
        texts += [row.text(self.period) or ""] if self.period else []
        return any(
            label_in([text])
            and text.casefold() not in names
            and not any(self.chart.has_value(each, text) for each in self.segments)
            for text in texts
        )

    def _pattern(self, row: Row) -> str:
        pattern, title = "", self.account or ""
        try:
            if title and (text := row.text(title)) and text.lower() not in ("all", *_DASHES):
                pattern = self.chart.pattern(text)
            for segment, title in self.segments.items():
                text = row.text(title)
                if text and (self.chart.has_value(segment, text) or text.lower() not in ("all", *_DASHES)):
                    own = with_value(segment.place, self.chart.value(segment, text).code)
                    if filled(own, pattern) != filled(pattern, own):
                        raise InvalidInput(f"{quoted(text)} differs from the value in {pattern}.")
                    pattern = filled(own, pattern)
        except InvalidInput as error:
            raise error if "line" in error.details else row.refusal(error.message, title) from None
        if not pattern:
            raise row.refusal("it names no account and no segment value")
        return pattern

    def _month(self, row: Row, title: str) -> str:
        named = month_named(row.text(title) or "")
        if not named or named[0]:
            return row.required(row.month, title)
        if (year := row.text("year")) and not re.fullmatch("20[0-9]{2}", year):
            raise row.refusal(f"{quoted(year)} is not a year", "year")
        return f"{year}-{named[1]:02}" if year else self._with_year(named[1])

    def _figures(self) -> Iterator[tuple[Row, str, str, int]]:
        """Each line's cents for each month, once the sheet's own totals agree."""
        rows, passed = [], []
        for row in self.listed.all_rows:
            nanos = {at: value for at in self.places if (value := self._nanos(row, at)) is not None}
            rows.append(Figured(row, nanos, not nanos or self._is_a_total(row)))
            passed += [row.line] * rows[-1].apart
        lines = [each for each in rows if not each.apart]
        patterns = [self._pattern(each.row) for each in lines]
        check_total_columns(lines, self.totals, self.listed.header)
        check_total_rows(rows, self.listed.header)
        if passed:
            self._note("total_row", f"Passed over as a total, a heading or a note: {_some(passed, 'line ')}.")
        given = [(month, at) for month, at in zip(self.months, self.places, strict=False)]
        if empty := [month for month, at in given if not any(at in each.nanos for each in lines)]:
            self._note("empty_month", f"Left as they were, since their columns are empty: {_some(empty)}.")
        smallest = smallest_cents(self.tenant.currency)
        for (row, nanos, _), pattern in zip(lines, patterns, strict=True):
            own = [(self._month(row, self.period), self.places[0])] if self.period else given
            # Rounding the running sum keeps a year that a formula divided by twelve whole.
            running = [round_to_cents(n, smallest) for n in accumulate((nanos.get(at, 0) for _, at in own), initial=0)]
            for place, (month, _) in enumerate(own):
                if month not in empty:
                    yield row, pattern, month, running[place + 1] - running[place]

    def sheet(self) -> Sheet:
        months = defaultdict[str, Counter[str]](Counter)
        seen, added = dict[tuple[str, ...], int](), set[str]()
        for row, pattern, month, cents in self._figures():
            # Two rows of one line are added only where another column, such as the vendor, tells them apart.
            key = (month, pattern, *(row.cells[at].strip() for at in self.unused))
            if (first := seen.setdefault(key, row.line)) != row.line:
                raise row.refusal(f"{pattern.strip(SEPARATOR)} already has a budget for {month}, on line {first}")
            added |= {pattern} & months[month].keys()
            months[month][pattern] += cents
            if len(months) > MAX_MONTHS or len(months[month]) > MAX_LINES:
                raise row.refusal(f"a sheet gives at most {MAX_MONTHS} months, of {MAX_LINES:,} lines each")
        if not months:
            raise self.listed.refusal("no month has any figures")
        if added:
            self._note("added", f"Several rows are added up for {_some(sorted(added))}.")
        if unused := [quoted(title) for at in self.unused if (title := self.listed.header[at])]:
            self._note("not_used", f"Columns not used: {_some(unused)}.")
        self._settle_overlaps(months)
        return Sheet({month: dict(sorted(months[month].items())) for month in sorted(months)}, self.notes)

    def _settle_overlaps(self, months: dict[str, Counter[str]]) -> None:
        """A line that is just the sum of the narrower ones is their subtotal. Any other takes what they leave."""
        patterns, inner = {each for lines in months.values() for each in lines}, defaultdict(list)
        for pattern in patterns:
            for outer in patterns.intersection(wider(pattern)) - {pattern}:
                inner[outer].append(pattern)
        sums, rests = [], []
        for outer in sorted(inner, key=lambda each: (len(inner[each]), each)):
            if inner[outer][1:] and all(
                own[outer] == sum(own[each] for each in inner[outer]) for own in months.values()
            ):
                sums.append(outer)
                for lines in months.values():
                    del lines[outer]
            else:
                rests.append(outer)
        if sums:
            self._note("subtotal", f"Passed over as the sum of its narrower lines: {_some(sums)}.")
        if rests:
            self._note("overlap", f"Added to its narrower lines, for the spend that they leave: {_some(rests)}.")
        if len({each.startswith(SEPARATOR) for each in patterns}) > 1:
            text = "Lines without an account cover every account. Spend that fits two lines counts on one."
            self._note("overlap", text)


def _some(items: "list[str] | list[int]", each: str = "") -> str:
    return ", ".join(f"{each}{item}".lstrip(SEPARATOR) for item in items[:20]) + " and more" * bool(items[20:])
