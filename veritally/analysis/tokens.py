"""The tokens behind a period's postings, from its usage rows or from a measuring feed."""

from django.db.models import F, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Coalesce

from ledger.models import PeriodChange
from ledger.periods import Periods
from veritally.analysis.comparison import Period
from veritally.analysis.model_names import undated
from veritally.core.money import NANOS_PER_UNIT
from veritally.core.spelling import vendor_key
from veritally.decisions.sums import Sums
from veritally.ingest.models import MeasuredPosition, MeasuredUsage, Usage
from veritally.tenants.reader import Reader

_TOKENS = Coalesce("input_tokens", 0) + Coalesce("output_tokens", 0)


def booked_tokens(reader: Reader, sums: Sums, period: Period) -> dict[int, tuple[int, int]]:
    """By position: its tokens, and the nanos of its rows that have none. Usage that was posted late is left out."""
    of_days = reader.of(Usage).filter(day__range=period)
    rows, changes = of_days.alias(tokens=_TOKENS), Periods(reader.tenant).changes
    if late := _late(changes, period):
        rows = rows.exclude(late)
        if any(change.kind == PeriodChange.Kind.REOPENING for change in changes):
            rows = rows.exclude(original__in=of_days.filter(late).values("seq"))  # They are undone where they posted.
    # A corrected amount belongs with the tokens that it corrects, though it adds none.
    corrects = Q(effect=Usage.Effect.RESTATEMENT) & (Q(input_tokens__isnull=False) | Q(output_tokens__isnull=False))
    corrections = corrects | Q(original__isnull=False, original__in=of_days.filter(corrects).values("seq"))
    # A refund may repeat the tokens of the call that it refunds.
    bare = (Q(tokens=0) | Q(tokens__gt=0, nanos__lt=0) | Q(tokens__lt=0, nanos__gt=0)) & ~corrections
    # In two parts, so that an edited amount cannot overflow the sum and keep the overview from opening.
    cost = Sum(F("nanos") / NANOS_PER_UNIT, filter=bare), Sum(F("nanos") % NANOS_PER_UNIT, filter=bare)
    found = sums.of(rows, ("position",), Sum(F("tokens"), filter=~bare), *cost)
    return {position: (tokens, whole * NANOS_PER_UNIT + rest) for position, tokens, whole, rest in found}


def _late(changes: list[PeriodChange], period: Period) -> Q:
    """The rows that were written while their day was closed."""
    late = Q()
    for change, following in zip(changes, [*changes[1:], None], strict=False):
        if change.closed_through and change.closed_through >= period.start:
            ended = Q(decision__lt=following.decision) if following else Q()
            late |= Q(decision__gt=change.decision, day__lte=change.closed_through) & ended
    return late


def bill_line(provider: str, model: str) -> str:
    """What a vendor's cost and a feed's tokens are matched on."""
    return f"{vendor_key(provider)}\n{undated(model)}"


def measured_tokens(reader: Reader, sums: Sums, period: Period) -> dict[str, tuple[int, str]]:
    """By bill line: its tokens, and the feed. Two feeds may have seen the same calls, so only the fuller counts."""
    position = reader.of(MeasuredPosition).filter(seq=OuterRef("position"))
    named = {name: Subquery(position.values(name)) for name in ("provider", "model")}
    rows = reader.of(MeasuredUsage).filter(day__range=period).annotate(**named)
    seen: dict[tuple[str, str], int] = {}
    for feed, provider, model, tokens in sums.of(rows, ("feed", "provider", "model"), Sum(_TOKENS)):
        key = bill_line(provider, model or ""), feed
        seen[key] = seen.get(key, 0) + tokens
    fullest_last = sorted((tokens, feed, line) for (line, feed), tokens in seen.items() if tokens > 0)
    return {line: (tokens, feed) for tokens, feed, line in fullest_last}
