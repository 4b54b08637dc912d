"""Attribution rules."""

from django.http import HttpResponse

from ledger import accounts, attribution
from ledger.models import UNALLOCATED
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import Refused
from veritally.core.hashing import fingerprint
from veritally.policies.coverage import shadow
from veritally.policies.rules import Rule, current_version
from veritally.reports.names import value_named
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class _RulesForm(PageForm):
    """About the policy `version` whose rules the page lists."""

    def shows(self) -> dict[str, str]:
        return {"Policy version": str(current_version(self.tenant) if self.is_bound else self.about["version"])}


class MoveRuleForm(_RulesForm):
    actions = ("up", "down", "remove")
    place = fields.hidden_number()
    version = fields.hidden_number()

    def save(self) -> HttpResponse:
        place = self.typed["place"] or 0
        to = {"up": place - 1, "down": place + 1, "remove": None}[self.action]
        attribution.move_rule(self.tenant, self.actor, place=place, to=to, version=self.typed["version"])
        return self.page.redirect("rules", saying="The rules are changed, for spend booked from now on.")


class RuleForm(_RulesForm):
    actions = ("preview", "add")
    name = fields.text("Name", maxlength=200)
    where = fields.choice("Tried", {"last": "After the other rules", "first": "Before the other rules"})
    previewed = fields.hidden()
    draft: tuple[list[Rule], int] | None = None
    """The rules as they would be, and the index of the new one."""

    def prepare(self) -> None:
        chart = accounts.Chart(self.tenant)
        self.fields["account"] = fields.coding(
            "Goes to", chart, chart.expenses(), blank="Choose an account", unset="by person", required=True
        )
        for name in DIMENSIONS:
            self.fields[name] = fields.optional(name.capitalize(), "Any", list=f"known-{name}", autocomplete="off")

    def save_as_shown(self) -> HttpResponse | None:
        """A preview stores nothing, and an outdated one is answered with a new one."""
        if self.action != "add":
            return self.save()
        try:
            return super().save_as_shown()
        except Refused:
            self._preview()
            raise

    def save(self) -> HttpResponse | None:
        if self.action != "add" or self._holds_a_surprise():
            self._preview()
            return None
        attribution.add_rule(self.tenant, self.actor, rule=self._rule, place=self._place)
        return self.page.redirect("rules", saying="The rule is added, for spend booked from now on.")

    @property
    def digest(self) -> str:
        """Stands for what a preview depends on."""
        return fingerprint(self._place, *self._rule.match.items())

    @property
    def _place(self) -> int | None:
        return 1 if self.typed["where"] == "first" else None

    @property
    def _rule(self) -> Rule:
        match = {name: value_named(name, text) for name in DIMENSIONS if (text := self.typed[name].strip())}
        return Rule(self.typed["name"], self.typed["account"], match)

    def _holds_a_surprise(self) -> bool:
        """Whether it was changed after its preview or, where a script asked for none, is shadowed."""
        if self.typed["previewed"]:
            return bool(self.typed["previewed"] != self.digest)
        rules, index = attribution.with_rule(self.tenant, self._rule, self._place)
        return shadow(rules[:index], rules[index].match) is not None

    def _preview(self) -> None:
        # What a rule matches depends on neither its name nor its account, so a preview needs neither.
        rule = Rule(self._rule.name.strip() or "New rule", self._rule.account or UNALLOCATED, self._rule.match)
        self.draft = attribution.with_rule(self.tenant, rule, self._place)
