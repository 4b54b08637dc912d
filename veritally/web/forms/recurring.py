"""Adding a recurring accrual, and ending one."""

from django.http import HttpResponse

from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.closing.recurring import add_recurring, end_recurring, recurring_accruals
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.templatetags.figures import month_name


class RecurringForm(PageForm):
    actions = ("add",)
    provider = fields.text("Provider", list="providers")
    amount = fields.amount("Estimate for a month, {currency}")
    first_month = fields.text("First month", placeholder="Such as 2026-09")
    last_month = fields.optional("Last month", "No end")

    def prepare(self) -> None:
        chart = Chart(self.tenant)
        accounts = (each for each in chart.expenses() if each.code != UNALLOCATED)
        self.fields["account"] = fields.coding("Account", chart, accounts, blank="Choose…", required=True)

    def save(self) -> HttpResponse:
        new = add_recurring(self.tenant, self.actor, **self.typed)
        saying = f"Added. The month-end run accrues it from {month_name(new.first_month)}."
        return self.page.redirect("recurring", saying=saying)


class EndRecurringForm(PageForm):
    actions = ("end",)
    row_fields = ("seq",)
    seq = fields.hidden_number()
    last_month = fields.text("Last month", size=8)

    def shows(self) -> dict[str, str]:
        seq = (self.typed if self.is_bound else self.about)["seq"]
        return {
            f"Recurring accrual {seq}": f"{facts.amount(each.amount_cents)} until {each.last_month or 'it is ended'}"
            for each in self.about.get("accruals") or recurring_accruals(self.reader.whole_books)
            if each.seq == seq
        }

    def save(self) -> HttpResponse:
        ended = end_recurring(self.tenant, self.actor, seq=self.typed["seq"] or 0, last_month=self.typed["last_month"])
        return self.page.redirect("recurring", saying=f"It ends with {month_name(str(ended.last_month))}.")
