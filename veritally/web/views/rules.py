"""The rules that give new spend its account."""

from django.http import HttpResponse

from ledger import accounts, attribution
from ledger.models import UNALLOCATED
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import VeritallyError
from veritally.policies.rules import Rule, current_rules, current_version
from veritally.reports.names import name_of, value_named
from veritally.reports.queries.choices import values_in_use
from veritally.reports.queries.rule_matches import rule_matches
from veritally.tenants.roles import Permission
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.MANAGE)
def rules_page(page: PageContext) -> HttpResponse:
    tenant, actor, action, error = page.tenant, page.actor, page.field("action"), None
    chart, rules, draft = accounts.Chart(tenant), current_rules(tenant), None
    try:
        if action in ("up", "down", "remove"):
            place = page.number("place") or 0
            to = {"up": place - 1, "down": place + 1, "remove": None}[action]
            attribution.move_rule(tenant, actor, place=place, to=to, version=page.number("version"))
            return page.redirect("rules", saying="The rules are changed, for spend booked from now on.")
        if page.posted:
            match = {name: value_named(name, text) for name in DIMENSIONS if (text := page.field(name).strip())}
            rule, first = Rule(page.field("name"), page.field("account"), match), page.field("where") == "first"
            if action == "add":
                attribution.add_rule(tenant, actor, rule=rule, place=1 if first else None)
                return page.redirect("rules", saying="The rule is added, for spend booked from now on.")
            # What a rule matches depends on neither its name nor its account, so a preview needs neither.
            draft = attribution.clean_rule(
                chart, Rule(rule.name.strip() or "New rule", rule.account or UNALLOCATED, match)
            )
            rules.insert(0 if first else len(rules), draft)
    except VeritallyError as refusal:
        error = refusal
    *matches, unmatched = rule_matches(tenant, rules)
    return page.render(
        "pages/rules.html",
        "rules",
        error=error,
        rules=[
            (rule, chart.label(rule.account), found, rule is draft) for rule, found in zip(rules, matches, strict=True)
        ],
        unmatched=unmatched,
        unallocated=chart.label(UNALLOCATED),
        draft=draft,
        version=current_version(tenant),
        accounts=chart.expenses(),
        fields=[
            (name, page.field(name), [name_of(name, value) for value in values_in_use(tenant, name)])
            for name in DIMENSIONS
        ],
        typed=page.request.POST,
    )
