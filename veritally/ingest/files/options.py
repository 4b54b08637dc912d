"""How a user wants a file read and booked, and which of those choices are remembered."""

import codecs
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from veritally.core.days import parse_day, parse_month
from veritally.core.errors import InvalidInput
from veritally.core.hashing import fingerprint
from veritally.core.text import quoted, storable
from veritally.formats import dates, generic
from veritally.formats.columns import Conventions, column_key
from veritally.formats.detect import FORMATS
from veritally.formats.format import Format
from veritally.ingest.history import standing_imports
from veritally.ingest.overlap.finding import Choice
from veritally.tenants.models import Tenant


@dataclass(frozen=True)
class ImportOptions:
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

    def chosen_format(self) -> Format | None:
        if self.format and self.format not in FORMATS:
            raise InvalidInput(f"The format is one of {', '.join(FORMATS)}, not {quoted(self.format)}.")
        return FORMATS.get(self.format or "")

    def conventions(self, tenant: Tenant) -> Conventions:
        encoding = self.encoding or Conventions.encoding
        try:
            "".encode(codecs.lookup(encoding).name)
        except (LookupError, ValueError):
            raise InvalidInput(f"{quoted(encoding)} is not an encoding such as cp1252 or utf-16.") from None
        if self.date_order not in (None, *dates.ORDERS) or self.decimal_mark not in (None, ".", ","):
            raise InvalidInput('The date order is dmy, mdy or ymd, and the decimal mark "." or ",".')
        if unknown := self.mapping.keys() - generic.FIELDS.keys():
            raise InvalidInput(f"A column maps to one of {', '.join(generic.FIELDS)}, not {quoted(min(unknown))}.")
        return Conventions(
            tenant.currency, tenant.zone, self.decimal_mark, self.date_order, encoding, self.sheet, tenant.today(),
            parse_day(self.date) if self.date else None, self.month and parse_month(self.month),
            services=self.services, mapping=self.mapping,
        )  # fmt: skip


AS_DETECTED = ImportOptions()


def pairs(texts: Sequence[str]) -> dict[str, str]:
    """A mapping typed as `cost=Amount`."""
    if bad := [text for text in texts if "=" not in text]:
        raise InvalidInput(f"Write a mapping like cost=Amount, not {quoted(bad[0])}.")
    named = (storable(text).split("=", 1) for text in texts)
    return {name.strip().lower().replace("timestamp", "date"): title.strip() for name, title in named}


def service_choices(included: Sequence[str], excluded: Sequence[str]) -> dict[str, bool]:
    return dict.fromkeys(map(storable, included), True) | dict.fromkeys(map(storable, excluded), False)


def header_mark(header: Sequence[str]) -> str:
    return fingerprint(*sorted({column_key(storable(title).strip()[:100]) for title in header} - {""}))


def remembered(tenant: Tenant, **wanted: str) -> dict[str, Any]:
    """The options of the latest standing import whose options have these values."""
    for text in standing_imports(tenant).exclude(options="{}").order_by("-seq").values_list("options", flat=True):
        if wanted.items() <= (options := json.loads(text)).items():
            return dict(options)
    return {}
