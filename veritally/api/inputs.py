"""What requests may carry. A name that is not known is refused, since a typo would widen a selection."""

from collections.abc import Mapping
from copy import deepcopy
from decimal import Decimal
from functools import cache
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as s

from adjustments.position_balances import MAX_SCOPES
from veritally.api.shapes import example
from veritally.core.text import storable
from veritally.ingest.files.options import CHOICES

MAX_PAGE_ROWS = 1000


class Text(s.CharField):
    """Text exactly as sent, or a number as it was written."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("required", False)
        super().__init__(trim_whitespace=False, allow_blank=True, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        return storable(super().to_internal_value(str(data) if isinstance(data, Decimal) else data))


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]})
class Texts(s.ListField):
    child = Text()

    def to_internal_value(self, data: Any) -> list[str]:
        if isinstance(data, list) and len(data) > MAX_SCOPES:  # Django REST framework would first read them all.
            raise s.ValidationError(f"It lists {len(data):,} values, and takes at most {MAX_SCOPES}.")
        return super().to_internal_value(data if isinstance(data, list) else [data])


class Repeated(s.ListField):
    """A query parameter that may be given more than once."""

    child = Text()


class Input(s.Serializer):
    def get_fields(self) -> dict[str, s.Field]:
        return {name.removesuffix("_"): field for name, field in super().get_fields().items()}

    @classmethod
    @cache
    def _without_parameters(cls) -> dict[str, Any]:
        return cls.read({})

    @classmethod
    def read(cls, data: Any) -> dict[str, Any]:
        if hasattr(data, "getlist") and not data:
            return deepcopy(cls._without_parameters())
        if hasattr(data, "getlist"):
            repeatable = {name for name, field in cls().fields.items() if isinstance(field, Repeated)}
            for name, values in data.lists():
                if len(values) > 1 and name not in repeatable:
                    raise s.ValidationError({name[:60]: "It is given more than once. Give it once."})
            data = {name: values if name in repeatable else values[0] for name, values in data.lists()}
        serializer = cls(data=data)
        for name in sorted(data.keys() - serializer.fields.keys()) if isinstance(data, Mapping) else ():
            known = ", ".join(serializer.fields) or "none"
            raise s.ValidationError({name[:60]: f"It is not known here. The names known are: {known}."})
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


class Dimensions(Input):
    agent = Text(allow_null=True, help_text="Empty selects spend without one; so for the other three.")
    principal = Text(allow_null=True)
    model = Text(allow_null=True)
    provider = Text(allow_null=True)


class Period(Input):
    from_ = Text(help_text="The first day, as YYYY-MM-DD.")
    to = Text(help_text="The last day, included.")
    month = Text(help_text="YYYY-MM, instead of from and to.")


class FilterQuery(Period, Dimensions):
    account = Text(help_text="An account's code, or a coding such as `6000/SALES`.")
    segment = Repeated(required=False, help_text="`KEY=CODE`, or `KEY=-` for spend without a value.")


class BalancesQuery(FilterQuery):
    by = Repeated(required=False, help_text="The key of a segment to split each account by.")


class PageQuery(Input):
    after = s.IntegerField(default=0, min_value=0, max_value=2**53, help_text="The last seq already seen.")
    limit = s.IntegerField(default=100, min_value=1, max_value=MAX_PAGE_ROWS)


class FilteredPageQuery(FilterQuery, PageQuery):
    pass


class UsagePageQuery(Period, PageQuery):
    pass


class RequestPageQuery(PageQuery):
    status = s.ChoiceField(["pending"], required=False)


class FeedQuery(Input):
    feed = Text(help_text="The feed within which ids are matched. The default is the format's.")
    measure = s.BooleanField(
        required=False, help_text="Book nothing, and keep it to say whose a bill was. It is remembered for the feed."
    )


class ImportQuery(FeedQuery):
    name = Text(default="upload", help_text="What to call the file in the history.")
    overlap = s.ChoiceField(["post", "check", "replace"], required=False)
    dry_run = s.BooleanField(default=False)
    format, decimal_mark, date_order, encoding, sheet, date = (Text() for _ in range(6))
    map = Text(help_text="Such as `date=Day|cost=Amount`.")
    set = Text(help_text="Values for rows that give none, such as `provider=mistral|currency=EUR`.")
    unit = Text(help_text="Such as `cost=cents|tokens=thousands`.")
    only, without = (Text(help_text="Rows to book, or to leave out, such as `Team=R&D|Team=Sales*`.") for _ in range(2))
    refunds = Text(help_text="Rows that are refunds whatever their sign, such as `Type=Credit note`.")
    skip_line = Text(help_text="Lines to leave out, such as `7,12-14`.")
    month = Text(help_text="The month of a table that has no dates.")
    month_columns, fill_down, ignore_total, afresh = (s.BooleanField(required=False) for _ in range(4))
    total_rows, currency_from, parts = (
        s.ChoiceField(CHOICES[name], required=False) for name in ("total_rows", "currency_from", "parts")
    )
    replaces = s.IntegerField(required=False, min_value=1, max_value=2**53, help_text="The import that it corrects.")
    expect = Text(help_text="A dry run's `preview`. If the result would differ, nothing is booked.")
    include_service, exclude_service = (Text(help_text="Patterns, with | between them.") for _ in range(2))


@example(**{"from": "6900"}, to=["6000=60%", "5100=40%"], month="2026-06", amount="1.00", reason="Shared")
class ReclassificationInput(Dimensions):
    from_ = Text(required=True, help_text="The account or coding that the spend is on.")
    to = Texts(help_text='Targets such as "6000", "6000/SALES", "6000=60%" or "6000=12.50".')
    reason = Text(required=True)
    month = Texts(required=False, help_text="Usage months as YYYY-MM. The default is every month.")
    amount = Text(allow_null=True, help_text="The default is all that remains.")
    date = Text(allow_null=True)
    rule = Text(allow_null=True, help_text="A name. Also makes a rule that sends such spend to the target.")


class ApprovalInput(Input):
    comment = Text()
    digest = Text(help_text="The request's digest as you read it. If it differs, nothing is approved.")


class RejectionInput(Input):
    comment = Text(default="")


class ReversalInput(Input):
    reason = Text(required=True)


class DecisionPageQuery(PageQuery):
    action = Text(help_text="Only rows with exactly this action.")
    agent = Text(help_text="Only rows with exactly this agent.")


@example(agent="research", model="gpt-4o", estimate="0.25")
class GateInput(Input):
    agent = Text(required=True)
    model = Text(required=True)
    estimate = Text(required=True, help_text="The expected cost in the books' currency: a decimal string or a number.")
    principal = Text(allow_null=True)
    provider = Text(allow_null=True)
    gl = Text(allow_null=True, help_text="The account or coding to charge. The default is the one that the rules give.")
