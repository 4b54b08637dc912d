"""Attribution rules."""

from django.http import HttpResponse

from ledger import accounts, attribution
from ledger.models import UNALLOCATED
from veritally.core.dimensions import DIMENSIONS
from veritally.policies.rules import Rule
from veritally.reports.names import value_named
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class MoveRuleForm(PageForm):
    actions = ("up", "down", "remove")
    place = fields.hidden_number()
    version = fields.hidden_number()

    def save(self) -> HttpResponse:
        place = self.typed["place"] or 0
        to = {"up": place - 1, "down": place + 1, "remove": None}[self.action]
        attribution.move_rule(self.tenant, self.actor, place=place, to=to, version=self.typed["version"])
        return self.page.redirect("rules", saying="The rules are changed, for spend booked from now on.")


class RuleForm(PageForm):
    actions = ("preview", "add")
    name = fields.text("Name", maxlength=200)
    account = fields.choice("Goes to", required=True)
    where = fields.choice("Tried", {"last": "After the other rules", "first": "Before the other rules"})
    draft: Rule | None = None

    def prepare(self) -> None:
        self.offer("account", fields.account_choices("Choose an account", accounts.Chart(self.tenant).expenses()))
        for name in DIMENSIONS:
            self.fields[name] = fields.optional(name.capitalize(), "Any", list=f"known-{name}", autocomplete="off")

    @property
    def goes_first(self) -> bool:
        return bool(self.typed["where"] == "first")

    def save(self) -> HttpResponse | None:
        match = {name: value_named(name, text) for name in DIMENSIONS if (text := self.typed[name].strip())}
        rule = Rule(self.typed["name"], self.typed["account"], match)
        if self.action == "add":
            attribution.add_rule(self.tenant, self.actor, rule=rule, place=1 if self.goes_first else None)
            return self.page.redirect("rules", saying="The rule is added, for spend booked from now on.")
        # What a rule matches depends on neither its name nor its account, so a preview needs neither.
        rule = Rule(rule.name.strip() or "New rule", rule.account or UNALLOCATED, match)
        self.draft = attribution.clean_rule(accounts.Chart(self.tenant), rule)
        return None
