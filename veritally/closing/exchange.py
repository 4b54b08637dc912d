"""Invoices in another currency: how much of their difference from the books is due to the rate alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import count

from django.db.models import Sum, TextField, Value
from django.db.models.functions import StrIndex, Substr

from adjustments.splits import parse_cents
from ledger.accounts import Chart
from ledger.models import Account, Position
from veritally.closing.models import ForeignAmount, Invoice
from veritally.core.days import first_day, last_day
from veritally.core.errors import InvalidInput
from veritally.core.money import MAX_ROW_UNITS, NANOS_PER_CENT, divide, smallest_cents
from veritally.decisions.services import Recording
from veritally.ingest.models import Usage
from veritally.pricing.kinds import plain
from veritally.pricing.terms import parse_figure
from veritally.pricing.valuing import ORIGINAL, Valuer
from veritally.tenants.models import Tenant

EXCHANGE_CODE, EXCHANGE_NAME = 6960, "Exchange Differences"

_RATE = '"rate":"'


def in_books_currency(
    tenant: Tenant, month: str, currency: str, amounts: dict[str, int], booked: str, rate: str
) -> tuple[dict[str, int], str]:
    """An invoice's amounts at the rate at which accounts payable booked it, and that rate."""
    if booked.strip() and rate.strip():
        raise InvalidInput("Give what accounts payable booked or the rate, not both.")
    if booked.strip():
        if (cents := parse_cents(booked, tenant.currency)) * amounts["total_cents"] <= 0:
            raise InvalidInput("What was booked and the total must have the same sign, and not be zero.")
        exact = Fraction(cents, amounts["total_cents"])
    else:
        exact = Fraction(_rate(tenant, month, currency, rate))
    booked_amounts = {name: converted(cents, exact, tenant.currency) for name, cents in amounts.items()}
    if max(map(abs, booked_amounts.values())) >= MAX_ROW_UNITS * 100:
        raise InvalidInput(f"At that rate it is too large: one amount must be below {MAX_ROW_UNITS:,}.")
    return booked_amounts, plain(Decimal(divide(exact.numerator * 10**12, exact.denominator)).scaleb(-12))


def _rate(tenant: Tenant, month: str, currency: str, typed: str) -> Decimal:
    if typed.strip():
        if rate := parse_figure("rate", typed):
            return rate
        raise InvalidInput(f"Give the rate: how many {tenant.currency} one {currency} is worth, above zero.")
    if entered := Valuer(tenant).rate(currency, last_day(month).isoformat()):
        return entered
    message = f"No rate for {currency} is entered for {month}. Give the rate, or what accounts payable booked."
    raise InvalidInput(message, code="no_rate")


def converted(cents: Fraction | int, rate: Fraction | int, currency: str) -> int:
    """Rounded to what can be posted in `currency`."""
    exact, smallest = Fraction(cents * rate), smallest_cents(currency)
    return divide(exact.numerator, exact.denominator * smallest) * smallest


def exchange_difference(tenant: Tenant, invoices: Iterable[Invoice], foreign: Mapping[int, ForeignAmount]) -> int:
    """What one bill's usage was booked at by accounts payable, less the same at the rates of the metered usage.

    What then remains to true up is at the usage's own rates, so usage that arrives late offsets it exactly.
    """
    by_currency, cents = defaultdict[str, list[Invoice]](list), 0
    for invoice in invoices:
        if invoice.seq in foreign:
            by_currency[foreign[invoice.seq].currency].append(invoice)
    for currency, some in by_currency.items():
        booked, original = _metered_in(tenant, some[0].provider, some[0].month, currency)
        if booked * original > 0:
            billed = sum(foreign[invoice.seq].usage_cents for invoice in some)
            agrees = billed == converted(original, 1, currency)  # The invoice's own rounding is no difference in usage.
            at_usage_rates = converted(original if agrees else billed, booked / original, tenant.currency)
            cents += sum(invoice.usage_cents for invoice in some) - at_usage_rates
    return cents


def _metered_in(tenant: Tenant, provider: str, month: str, currency: str) -> tuple[Fraction, Fraction]:
    """The exact cents of the month's usage that came in this currency: as booked, and as it came."""
    rows = Usage.of(tenant).filter(
        day__range=(first_day(month), last_day(month)),
        position__in=Position.of(tenant).filter(month=month, provider=provider).values("seq"),
        detail__contains=f'"{ORIGINAL}":{{"currency":"{currency}"',
    )
    # The database groups by the text that starts with the rate, so a month of calls is not read row by row.
    rate = Substr("detail", StrIndex("detail", Value(_RATE)) + len(_RATE), 24, output_field=TextField())
    nanos_by_rate = defaultdict[str, int](int)
    for _, text, nanos in rows.annotate(rate=rate).values_list("position", "rate").annotate(Sum("nanos")):
        nanos_by_rate[text.partition('"')[0]] += int(nanos)
    original = sum((nanos / Fraction(Decimal(text)) for text, nanos in nanos_by_rate.items()), Fraction())
    return Fraction(sum(nanos_by_rate.values()), NANOS_PER_CENT), original / NANOS_PER_CENT


def open_exchange_account(write: Recording) -> str:
    """Its code. The first invoice in another currency opens it, and later ones keep to it under any name."""
    if earlier := ForeignAmount.of(write.tenant).order_by("seq").last():
        return earlier.account
    chart = Chart(write.tenant)
    if named := next((each for each in chart.expenses() if each.name.casefold() == EXCHANGE_NAME.casefold()), None):
        return named.code
    code = next(code for code in map(str, count(EXCHANGE_CODE)) if code not in chart.accounts)
    account = Account(tenant=write.tenant, code=code, name=EXCHANGE_NAME)
    account.save()
    write.state |= account.state()
    return code
