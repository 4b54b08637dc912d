"""Amounts and targets as people write them (`6000`, `6000=60%`, `6000=12.50`), and the cents that each gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from veritally.core.errors import InvalidInput
from veritally.core.money import NANOS_PER_CENT, NANOS_PER_UNIT, apportion, cents_text, decimals_of
from veritally.core.text import quoted
from veritally.formats.numbers import DOLLARS, parse_amount, stands_for

MAX_TARGETS = 100

WHOLE_PERCENT_NANOS = 100 * NANOS_PER_UNIT
# Where amounts are always written 1,234.50. In euros, `1,200` and `1.200` can each mean two things.
_DECIMAL_POINT = DOLLARS | {"CHF", "CNY", "GBP", "ILS", "INR", "JPY", "KRW"}


@dataclass(frozen=True)
class Target:
    """With neither a percentage nor an amount, the target takes what the others leave."""

    account: str
    percent_nanos: int | None = None
    cents: int | None = None

    def __str__(self) -> str:
        if self.percent_nanos is not None:
            return f"{self.account}={percent_text(self.percent_nanos)}"
        return self.account if self.cents is None else f"{self.account}={cents_text(self.cents)}"


def percent_text(nanos: int) -> str:
    return f"{Decimal(nanos).scaleb(-9).normalize():f}%"


def _read(text: str, currency: str | None) -> tuple[int, str | None]:
    def settle() -> str:
        if currency in _DECIMAL_POINT or (currency is None and "," not in text):
            return "."
        raise ValueError("can be read in two ways. Write it like 1234.50")

    try:
        return parse_amount(text.strip(), None, settle)
    except ValueError as error:
        raise InvalidInput(f"{quoted(text)} {error}.") from None


def parse_cents(text: str, currency: str | None) -> int:
    """An amount that someone typed in books of this currency. With None it is one that we wrote ourselves."""
    nanos, written = _read(text, currency)
    if currency and not stands_for(written, currency):
        raise InvalidInput(f"{quoted(text)} is not in {currency}, the books' currency. Give the amount in {currency}.")
    cents, fraction = divmod(nanos, NANOS_PER_CENT)
    if currency and not decimals_of(currency) and nanos % NANOS_PER_UNIT:
        raise InvalidInput(f"{quoted(text)} has decimals, and {currency} has none.")
    if fraction:
        raise InvalidInput(f"{quoted(text)} is not a whole number of cents.")
    return cents


def parse_target(text: str, currency: str | None) -> Target:
    account, has_share, share = (part.strip() for part in text.partition("="))
    if not has_share:
        return Target(account)
    if share.endswith("%"):
        percent, written = _read(share[:-1], None)
        if written:
            raise InvalidInput(f"{quoted(share[:-1])} is an amount, not a percentage. Split by amounts instead.")
        if not 0 < percent <= WHOLE_PERCENT_NANOS:
            raise InvalidInput(f"A share is more than 0% and at most 100%, not {quoted(share)}.")
        return Target(account, percent_nanos=percent)
    return Target(account, cents=parse_cents(share, currency))


def amount_named(targets: Sequence[Target]) -> int | None:
    """The whole amount, if the targets spell it out."""
    amounts = [target.cents for target in targets if target.cents is not None]
    return sum(amounts) if len(amounts) == len(targets) else None


def target_totals(total_cents: int, targets: Sequence[Target], smallest: int = 1) -> list[int]:
    """Each target's cents. They always add up to the total."""
    percents = [target.percent_nanos for target in targets if target.percent_nanos is not None]
    amounts = [target.cents for target in targets if target.cents is not None]
    takes_rest = len(targets) - len(percents) - len(amounts)
    if percents and amounts:
        raise InvalidInput("Split by percentages or by amounts, not by both.")
    if takes_rest > 1:
        raise InvalidInput("Give each target a percentage or an amount. One may go without, and takes the rest.")
    if amounts:
        rest = total_cents - sum(amounts)
        if any(cents * total_cents <= 0 for cents in amounts):
            raise InvalidInput("Each target's amount must have the sign of the spend moved, and not be zero.")
        if rest * total_cents < 0 or (rest and not takes_rest):
            raise InvalidInput(
                f"The targets add up to {cents_text(sum(amounts))}, but the amount is {cents_text(total_cents)}."
            )
        return [rest if target.cents is None else target.cents for target in targets]
    rest = WHOLE_PERCENT_NANOS - sum(percents)
    if rest < 0 or (rest and not takes_rest):
        raise InvalidInput(
            f"The shares add up to {percent_text(sum(percents))}, not 100%. To move part of the spend, give an amount."
        )
    return apportion(total_cents, [target.percent_nanos or rest for target in targets], smallest)
