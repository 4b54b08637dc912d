"""How a user wants a file read and booked. The command, the API and a question's answers name the options alike."""

import codecs
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from veritally.core.days import parse_day, parse_month
from veritally.core.errors import InvalidInput
from veritally.core.text import quoted, required_text, storable
from veritally.formats import dates
from veritally.formats.columns import Conventions
from veritally.formats.detect import FORMATS
from veritally.formats.format import Format
from veritally.formats.mapping import CONSTANTS, FIELDS
from veritally.formats.numbers import currency_named
from veritally.formats.titles import UNITS
from veritally.ingest.overlap.finding import Choice
from veritally.tenants.models import Tenant

EVERY_SHEET = "*"
MAX_LINES_LEFT_OUT = 10_000
CHOICES: Mapping[str, Sequence[str]] = {
    "date_order": dates.ORDERS,
    "decimal_mark": (".", ","),
    "currency_from": ("column", "format"),
    "total_rows": ("skip", "book"),
    "parts": ("together", "apart"),
}
UNITS_OF: Mapping[str, Sequence[str]] = {"cost": tuple(UNITS), "tokens": ("ones", "thousands", "millions")}
REPEATABLE = ("map", "set", "unit", "only", "without", "refunds", "skip_line", "include_service", "exclude_service")

Parameter = tuple[str, Any]
"""An option's name and a value as typed, such as `("map", "cost=Amount")`."""

_PAIRS = {"map": ("mapping", "cost=Amount"), "set": ("constants", "currency=EUR"), "unit": ("units", "cost=cents")}


@dataclass(frozen=True)
class ImportOptions:
    """An open upload stores these fields by name. Those not explained here are explained in `Conventions`."""

    format: str | None = None
    feed: str | None = None
    overlap: Choice | None = None
    decimal_mark: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date: str | None = None
    services: Mapping[str, bool] = field(default_factory=dict)
    mapping: Mapping[str, str] = field(default_factory=dict)
    month: str | None = None
    replaces: int | None = None
    """The number of the import that the file corrects."""
    constants: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    month_columns: bool = False
    currency_from: str | None = None
    only: Sequence[Sequence[str]] = ()
    without: Sequence[Sequence[str]] = ()
    refunds: Sequence[Sequence[str]] = ()
    fill_down: bool = False
    skip_lines: Sequence[int] = ()
    total_rows: str | None = None
    ignore_total: bool = False
    """Book the rows though they do not come to the total that the file states."""
    parts: str | None = None
    """Whether bills that share some lines are the parts of one, or successive exports."""
    afresh: bool = False
    """Take nothing from how an earlier file with the same header was read."""
    measure: bool | None = None
    """Whether its feed only measures. With None, the feed does as it did before."""

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "overlap": fields.get("overlap") and Choice(fields["overlap"])})

    def given(self, parameters: Iterable[Parameter]) -> Self:
        """These options, and then those. An option with no value is passed over."""
        options = self
        for name, value in parameters:
            for each in value if isinstance(value, list | tuple) else [value]:
                if each not in (None, "") and each is not False:
                    options = replace(options, **options._change(name, storable(each) if type(each) is str else each))
        return options

    def _change(self, name: str, value: Any) -> dict[str, Any]:
        if name in _PAIRS:
            held_in, example = _PAIRS[name]
            key, text = _pair(value, example)
            key = "date" if key.lower() == "timestamp" else key.lower()
            if (name, key) == ("set", "month"):
                return {"month": text}
            return {held_in: {**getattr(self, held_in), key: text}}
        if name in ("only", "without", "refunds"):
            return {name: [*getattr(self, name), list(_pair(value, "Vendor=OpenAI"))]}
        if name in ("include_service", "exclude_service"):
            others = {pattern: wanted for pattern, wanted in self.services.items() if pattern != value}
            return {"services": others | {value: name == "include_service"}}
        if name == "skip_line":
            return {"skip_lines": sorted({*self.skip_lines, *lines_in(str(value))})}
        return {name: Choice(value) if name == "overlap" else value}

    def chosen_format(self) -> Format | None:
        if self.format:
            _check("The format", self.format, FORMATS)
        return FORMATS.get(self.format or "")

    def conventions(self, tenant: Tenant, file_name: str) -> Conventions:
        encoding = self.encoding or Conventions.encoding
        try:
            "".encode(codecs.lookup(encoding).name)
        except (LookupError, ValueError):
            raise InvalidInput(f"{quoted(encoding)} is not an encoding such as cp1252 or utf-16.") from None
        for name, choices in CHOICES.items():
            if getattr(self, name) is not None:
                _check(f"The choice of {name.replace('_', ' ')}", getattr(self, name), choices)
        for name in self.mapping:
            _check("The field that a column maps to", name, FIELDS)
        for name, unit in self.units.items():
            _check("What a unit is for", name, UNITS_OF)
            _check(f"The unit of {name}", unit, UNITS_OF[name])
        return Conventions(
            currency=tenant.currency, zone=tenant.zone, today=tenant.today(), file_name=file_name, encoding=encoding,
            decimal_mark=self.decimal_mark, date_order=self.date_order, sheet=self.sheet,
            day=parse_day(self.date) if self.date else None, month=self.month and parse_month(self.month),
            services=self.services, mapping=self.mapping, units=self.units, month_columns=self.month_columns,
            constants={name: _constant(name, value) for name, value in self.constants.items()},
            currency_from=self.currency_from, only=self.only, without=self.without, skip_lines=self.skip_lines,
            total_rows=self.total_rows, refunds=self.refunds, fill_down=self.fill_down,
        )  # fmt: skip


AS_DETECTED = ImportOptions()


def lines_in(text: str) -> list[int]:
    """Lines typed as `7`, or as `7, 12-14`."""
    lines: list[int] = []
    for part in re.sub(r"\s*[-–]\s*", "-", text).replace(",", " ").split():
        if not (found := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)):
            raise InvalidInput(f"Write the lines to leave out like 7 or 12-14, not {quoted(part)}.")
        first, last = sorted([int(found[1]), int(found[2] or found[1])])
        if len(lines) + last - first >= MAX_LINES_LEFT_OUT:
            raise InvalidInput(f"At most {MAX_LINES_LEFT_OUT:,} lines can be left out one by one. Use a filter.")
        lines += range(first, last + 1)
    return lines


def _pair(text: str, example: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"Write it like {example}, not {quoted(text)}.")
    return name.strip(), value.strip()


def _check(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InvalidInput(f"{what} is one of {', '.join(map(quoted, choices))}, not {quoted(value)}.")


def _constant(name: str, value: str) -> str:
    _check("The field that is given a value", name, (*CONSTANTS, "month"))
    value = required_text(value, name)
    if name != "currency":
        return value
    if not (code := currency_named(value) or (re.fullmatch("[A-Za-z]{3}", value) and value.upper())):
        raise InvalidInput(f"{quoted(value)} is not a currency code such as EUR.")
    return code
