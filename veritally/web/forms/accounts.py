"""The chart of accounts."""

from django.http import HttpResponse

from adjustments import settings
from ledger import accounts
from ledger.models import Account
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class OpenAccountForm(PageForm):
    actions = ("",)
    code = fields.text("Code", maxlength=20)
    name = fields.text("Name", maxlength=100)
    type = fields.choice("Type", Account.Type.choices)

    def save(self) -> HttpResponse:
        account = accounts.create_account(self.tenant, self.actor, **self.typed)
        return self.page.redirect("accounts", saying=f"Opened {account.label}.")


class RenameAccountForm(PageForm):
    actions = ("rename",)
    row_fields = ("code",)
    code = fields.hidden()
    name = fields.text("", maxlength=100)

    def prepare(self) -> None:
        self.style("name", {"class": "grow", "aria-label": f"New name of {self.about.get('code')}"})

    def shows(self) -> dict[str, str]:
        if not self.is_bound:
            return {"The account's name": self.about["name"]}
        account = accounts.Chart(self.tenant).accounts.get(self.typed["code"])
        return {"The account's name": account.name if account else ""}

    def save(self) -> HttpResponse:
        account = settings.rename_account(self.tenant, self.actor, **self.typed)
        return self.page.redirect("accounts", saying=f"Renamed to {account.label}.")
