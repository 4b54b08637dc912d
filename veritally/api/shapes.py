"""The shapes of bodies that the OpenAPI schema describes. The tests check real answers against them."""

from typing import Any

from drf_spectacular.utils import OpenApiExample, extend_schema_serializer, inline_serializer
from rest_framework import serializers as s


def _text(**kwargs: Any) -> s.CharField:
    return s.CharField(allow_null=True, **kwargs)


def _number(**kwargs: Any) -> s.DecimalField:
    return s.DecimalField(None, None, coerce_to_string=False, **kwargs)


def example(**body: Any) -> Any:
    return extend_schema_serializer(examples=[OpenApiExample("Example", body, request_only=True)])


class Error(s.Serializer):
    error = inline_serializer("ErrorBody", {"code": s.CharField(), "message": s.CharField(), "details": s.DictField()})


class UsageItem(s.Serializer):
    timestamp = s.CharField(required=False, help_text="ISO 8601 or Unix time. This or `date` is required.")
    date = s.CharField(required=False)
    cost = s.CharField(required=False, help_text="A decimal string or a number. Without it, the tokens are priced.")
    id = _text(required=False, help_text="With an id, sending the row again adds nothing.")
    provider, model, agent, principal, gl, currency = (_text(required=False) for _ in range(6))
    input_tokens, output_tokens = (s.IntegerField(required=False, min_value=0) for _ in range(2))
    cached_tokens, cache_write_tokens = (
        s.IntegerField(required=False, help_text="Part of the input.") for _ in range(2)
    )
    reservation = s.IntegerField(required=False, help_text="From the gate. The names left out are taken from it.")
    service_tier = _text(required=False, help_text="Such as batch, flex or priority.")


class UsageResult(s.Serializer):
    rows, accepted, duplicates, restated, held, skipped, entries = (s.IntegerField() for _ in range(7))
    exact_total, posted_total, already_booked, estimated_total = (s.CharField() for _ in range(4))
    estimated = s.IntegerField(help_text="The rows that were priced from their tokens.")
    measured = s.BooleanField(required=False, help_text="Its feed only measures, so nothing was booked.")
    measured_total = s.CharField(required=False, help_text="What it added to the feed's measured cost.")
    held_reasons, skipped_reasons = (s.DictField(child=s.IntegerField()) for _ in range(2))
    notes = s.ListField(child=s.CharField())
    note_details = s.ListField(
        child=s.DictField(), required=False, help_text="For each note: its `code`, and the `option` that settles it."
    )


class ImportResult(UsageResult):
    file, format, feed = (s.CharField(required=False) for _ in range(3))
    first_day, last_day = _text(required=False), _text(required=False)
    files = s.ListField(
        child=s.DictField(), required=False, help_text="For a ZIP of several exports, each one's result."
    )
    overlap = s.CharField(required=False, help_text="The choice that was applied.")
    replaced = s.DictField(required=False, help_text="The `import` whose place it took, with its `name` and `total`.")
    corrects = s.DictField(required=False, help_text="The same for an import that it seems to correct.")
    preview = s.CharField(required=False, help_text="Send a dry run's as `expect` to book just this.")
    will_wait = s.BooleanField(required=False, help_text="In a dry run: it needs a second person's approval.")
    totals = s.ListField(child=s.DictField(), required=False, help_text="By provider and currency.")
    lines = s.ListField(child=s.DictField(), required=False, help_text="The first skipped and odd lines.")


class ImportRow(UsageResult):
    seq, undone = s.IntegerField(), s.BooleanField()
    replaced_by = s.IntegerField(allow_null=True)
    kind, name, feed, at, by = (s.CharField() for _ in range(5))


class TraceAnswer(s.Serializer):
    partialSuccess = s.DictField(required=False)


class UsageRow(s.Serializer):
    seq, decision = s.IntegerField(), s.IntegerField()
    feed, effect, date, provider, account, cost = (s.CharField() for _ in range(6))
    id, timestamp, model, agent, principal, item = (_text() for _ in range(6))
    input_tokens, output_tokens = (s.IntegerField(allow_null=True) for _ in range(2))
    estimate = s.BooleanField()
    detail = s.DictField(help_text="The kinds of token, the `price` used, and the `original` amount and its rate.")


class Line(s.Serializer):
    gl, debit, credit = s.CharField(), _number(), _number()


class ChainRow(s.Serializer):
    seq, decision = s.IntegerField(), s.IntegerField()
    ts, prev_hash, hash = (s.CharField() for _ in range(3))
    agent, amount, lines = _text(), _number(), Line(many=True)


class Entry(ChainRow):
    source = s.CharField()  # type: ignore[assignment]
    prev_hash, hash = (s.CharField(allow_null=True, help_text="Null for a limited key.") for _ in range(2))
    provider, attributed = s.CharField(), s.BooleanField()
    model, principal, policy = (_text() for _ in range(3))


class Adjustment(ChainRow):
    type, request = s.CharField(), s.IntegerField()


class ChainCheck(s.Serializer):
    valid, entries_checked = s.BooleanField(), s.IntegerField()
    first_broken_seq, head = s.IntegerField(allow_null=True), _text()


class Problem(s.Serializer):
    code, message, chain, seq = s.CharField(), s.CharField(), _text(), s.IntegerField(allow_null=True)


class AnchorCheck(s.Serializer):
    valid = s.BooleanField(help_text="Whether every head that was stamped is still in the decision chain.")
    anchors_checked = s.IntegerField()


class Verification(ChainCheck):
    adjustments, decisions, anchors, problems = ChainCheck(), ChainCheck(), AnchorCheck(), Problem(many=True)


class Proof(s.Serializer):
    format, chainId = s.CharField(), s.CharField()
    head = s.DictField(help_text="The `seq` and `rowHash` of the last decision row.")
    books = s.DictField(child=s.ListField(child=s.CharField()), help_text="Each book's columns.")
    lines = s.DictField(child=s.IntegerField(), help_text="How many lines each file has, all at one moment.")
    trialBalance = s.CharField(help_text="As CSV, at that same moment.")


class Status(s.Serializer):
    """With the fields of Verification, once there has been a check."""

    valid = s.BooleanField(allow_null=True, help_text="Null while unchecked or stale.")
    state = s.ChoiceField(["verified", "stale", "unchecked", "broken"])
    summary, checked_at, walked_at = s.CharField(), _text(), _text()


class AccountBalance(s.Serializer):
    code, name, type, opening, debit, credit, closing = (s.CharField() for _ in range(7))
    balance = s.CharField(help_text="Debit less credit, in the period.")
    segments = s.DictField(child=_text(), required=False, help_text="With `by`: this part's value for each key.")


class Balances(s.Serializer):
    currency, accounts, verification = s.CharField(), AccountBalance(many=True), Status()


class Request(s.Serializer):
    request = s.IntegerField()
    kind, amount, reason, requested_by, requested_at, digest = (s.CharField() for _ in range(6))
    status = s.ChoiceField(["pending", "posted", "reversed", "rejected", "withdrawn"])
    approval, decided_by, decided_at, comment = (_text() for _ in range(4))
    asked = s.DictField(help_text="The terms as given. A write that strict mode holds has its `effect` here.")
    reverses, reversed_by = (s.IntegerField(allow_null=True) for _ in range(2))
    adjustments = inline_serializer(
        "PlannedAdjustment",
        {"agent": _text()} | {name: s.CharField() for name in ("date", "month", "from", "to", "amount")},
        many=True,
    )


class Health(s.Serializer):
    status = s.CharField()
    background = s.CharField(required=False, help_text="`late` while the worker or beat is silent, and else absent.")
    message = s.CharField(required=False)


def page_of(row: type[s.Serializer]) -> s.Serializer:
    next = _text(help_text="The path of the next page, or null on the last.")
    return inline_serializer(f"{row.__name__}Page", {"results": row(many=True), "next": next})


def answers(shape: Any, *statuses: int) -> dict[Any, Any]:
    return dict.fromkeys(statuses or (200,), shape) | {"default": Error}
