"""The interface of a table format, and the helpers that formats share."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import datetime, tzinfo

from veritally.core.days import instant_text
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns
from veritally.formats.numbers import DOLLAR, DOLLARS

RowReader = Callable[[int, Cells], Charge | Skipped]


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    feed: str
    """The default feed. A vendor's CSV and its API share one."""
    claims: Callable[[Set[str]], bool]
    """Whether a header, given as column keys, is this format's."""
    reader: Callable[[Columns], RowReader]


def day_and_instant(moment: datetime, written_in: tzinfo, zone: tzinfo) -> tuple[str, str]:
    """The day in `zone`, and the instant. A moment without a zone is taken to be `written_in` one."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=written_in)
    return moment.astimezone(zone).date().isoformat(), instant_text(moment)


def priced(amount: tuple[int, str | None] | None, stated: str | None, default: str) -> tuple[str, int | None]:
    """A row's currency and nanos, from the amount's own symbol and the currency that the row states."""
    currency = stated.upper() if stated else default
    if stated and not (len(currency) == 3 and currency.isascii() and currency.isalpha()):
        raise CellError("currency", "it must be a three-letter code such as USD")
    if amount is None:
        return currency, None
    nanos, written = amount
    if written == DOLLAR:
        written = currency if currency in DOLLARS else "USD"
    if written and stated and written != currency:
        raise CellError("currency", f"it says {currency}, but the amount is written in {written}")
    return written or currency, nanos
