"""/v1/explain, /v1/budget, /v1/forecast and /v1/spend"""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.analysis.bridge import bridge
from veritally.analysis.budgets import budget_json
from veritally.analysis.commentary import explain_json
from veritally.analysis.comparison import parse_period
from veritally.analysis.forecast import forecast
from veritally.analysis.spend_grid import spend_grid
from veritally.api.access import TenantView
from veritally.api.inputs import FilterQuery, Input, Text
from veritally.api.shapes import answers
from veritally.reports.filters import parse_filters
from veritally.tenants.roles import Permission


class ExplainQuery(FilterQuery):
    against = Text(help_text="A month, or FROM..TO in months or days. The default is the period before.")


class UndatedQuery(FilterQuery):
    from_ = to = month = None  # type: ignore[assignment]


class BudgetQuery(FilterQuery):
    from_ = to = None  # type: ignore[assignment]
    month = Text(help_text="YYYY-MM. The default is this month.")


class SpendQuery(FilterQuery):
    by = Text(help_text="The key of the segment to split each account by. The default is the first.")


class Days(Input):
    from_, to = s.CharField(), s.CharField()


class Mover(s.Serializer):
    name, before, after, change = (s.CharField() for _ in range(4))
    spellings = s.ListField(child=s.CharField(allow_null=True), required=False, help_text="Of a model with several.")


class ModelChange(s.Serializer):
    name, before, after = (s.CharField() for _ in range(3))
    tokens_before, tokens_after = s.IntegerField(), s.IntegerField()
    part = s.CharField(help_text="`both`, or the part that takes it whole: `new`, `vanished` or `other`.")


class Explanation(s.Serializer):
    currency, before, after, change = (s.CharField() for _ in range(4))
    volume, mix, price, new, vanished, other = (s.CharField(help_text="A part of `change`.") for _ in range(6))
    period, against = Days(), Days()
    part_month = s.BooleanField(help_text="The period has not ended, so both were cut at the same day.")
    movers = Mover(many=True, help_text="By agent.")
    movers_by = s.DictField(child=Mover(many=True), help_text="By agent, model, provider and each segment's key.")
    movers_left_out, other_parts = s.DictField(child=s.IntegerField()), s.DictField(child=s.CharField())
    models, notes, commentary = ModelChange(many=True), s.ListField(child=s.CharField()), s.CharField()
    kept_commentary = s.DictField(allow_null=True, help_text="What a person wrote on this month.")


class AgainstBudget(s.Serializer):
    budget, actual, variance = s.CharField(), s.CharField(), s.CharField(help_text="Actual less budget.")


class BudgetPeriods(s.Serializer):
    month, quarter, year_to_date = (AgainstBudget() for _ in range(3))


class Line(s.Serializer):
    line = s.CharField(allow_null=True, help_text="The budget line's coding, or null for spend that no line takes.")
    label = s.CharField()  # type: ignore[assignment]


class BudgetLine(Line, BudgetPeriods):
    pass


class BudgetReport(BudgetPeriods):
    period, currency, lines = s.CharField(help_text="The month."), s.CharField(), BudgetLine(many=True)
    note = s.CharField(allow_null=True, help_text="Why the filter leaves some of the budget out.")


class Estimate(s.Serializer):
    actual, forecast, low, high = (s.CharField(allow_null=True) for _ in range(4))


class Outlook(Estimate):
    budget, variance = s.CharField(allow_null=True), s.CharField(allow_null=True, help_text="Forecast less budget.")
    ends = s.CharField(required=False, help_text="For a total, its last month.")


class ForecastLine(Line):
    month, year = Outlook(), Outlook()


class ForecastDay(Estimate):
    day = s.CharField(help_text="Its figures run from the start of the month.")


class Forecast(s.Serializer):
    available = s.BooleanField(help_text="False with too little history. The forecasts are then null.")
    currency, method, notes = s.CharField(), s.CharField(), s.ListField(child=s.CharField())
    through = s.CharField(allow_null=True, help_text="The last complete day.")
    month, year, months_budgeted = Outlook(), Outlook(), s.IntegerField()
    lines, days = ForecastLine(many=True), ForecastDay(many=True)


class ByMonth(s.Serializer):
    months, total = s.DictField(child=s.CharField(), help_text="By YYYY-MM."), s.CharField()


class SpendLine(ByMonth):
    account, account_label = s.CharField(), s.CharField()
    value, value_label = s.CharField(allow_null=True), s.CharField(allow_null=True)


class Spend(ByMonth):
    currency, by, lines = s.CharField(), s.CharField(allow_null=True), SpendLine(many=True)


class AnalysisView(TenantView):
    get_needs = Permission.READ_OWN


class ExplainView(AnalysisView):
    @extend_schema(parameters=[ExplainQuery], responses=answers(Explanation))
    def get(self, request: Request) -> Response:
        """Why spend changed, in parts that add up to the change. Without dates, the period is this month."""
        query, reader = ExplainQuery.read(request.query_params), self.reader
        against = parse_period(query["against"]) if query.get("against") else None
        return Response(explain_json(reader, bridge(reader, parse_filters(reader, query), against)))


class BudgetView(AnalysisView):
    @extend_schema(parameters=[BudgetQuery], responses=answers(BudgetReport))
    def get(self, request: Request) -> Response:
        """The budget against actual spend: for a month, and for its fiscal quarter and year to date."""
        query, reader = BudgetQuery.read(request.query_params), self.reader
        return Response(budget_json(reader, parse_filters(reader, query), query.get("month")))


class ForecastView(AnalysisView):
    @extend_schema(parameters=[UndatedQuery], responses=answers(Forecast))
    def get(self, request: Request) -> Response:
        """Spend to the end of this month and of the fiscal year, against budget."""
        query, reader = UndatedQuery.read(request.query_params), self.reader
        return Response(forecast(reader, parse_filters(reader, query)).as_json() | {"currency": self.tenant.currency})


class SpendView(AnalysisView):
    @extend_schema(parameters=[SpendQuery], responses=answers(Spend))
    def get(self, request: Request) -> Response:
        """Net spend by account, by one segment and by month."""
        query, reader = SpendQuery.read(request.query_params), self.reader
        return Response(spend_grid(reader, parse_filters(reader, query), query.get("by")).as_json())


ROUTES = [
    path("v1/explain", ExplainView.as_view()),
    path("v1/budget", BudgetView.as_view()),
    path("v1/forecast", ForecastView.as_view()),
    path("v1/spend", SpendView.as_view()),
]
