"""The pages for accounts and rules."""

from django.http import HttpResponse

from ledger import accounts, attribution
from ledger.models import CLEARING, UNALLOCATED, Account
from veritally.core.errors import VeritallyError
from veritally.policies.rules import MATCH_FIELDS, Rule, current_rules, current_version
from veritally.reports.balances import trial_balance
from veritally.reports.choices import values_in_use
from veritally.reports.filters import Filters
from veritally.reports.names import name_of, value_named
from veritally.reports.rule_matches import rule_matches
from veritally.tenants.roles import Power
from veritally.web.drilling import linked_balances
from veritally.web.visit import Visit, page


@page(post=Power.MANAGE)
def accounts_page(visit: Visit) -> HttpResponse:
    tenant, actor, code, name, error = visit.tenant, visit.actor, visit.field("code"), visit.field("name"), None
    try:
        if visit.field("action") == "rename":
            account = accounts.rename_account(tenant, actor, code=code, name=name)
            return visit.redirect("accounts", saying=f"Renamed to {account.label}.")
        if visit.posted:
            account = accounts.create_account(tenant, actor, code=code, name=name, type=visit.field("type"))
            return visit.redirect("accounts", saying=f"Opened {account.label}.")
    except VeritallyError as refusal:
        error = refusal
    return visit.render(
        "pages/accounts.html",
        "accounts",
        error=error,
        balances=linked_balances(visit, Filters(), trial_balance(tenant, Filters())),
        types=Account.Type.choices,
        fixed=CLEARING,
        typed={} if visit.field("action") == "rename" else visit.request.POST,
    )


@page(post=Power.MANAGE)
def rules_page(visit: Visit) -> HttpResponse:
    tenant, actor, action, error = visit.tenant, visit.actor, visit.field("action"), None
    chart, rules, draft = accounts.Chart(tenant), current_rules(tenant), None
    try:
        if action in ("up", "down", "remove"):
            place = visit.number("place") or 0
            to = {"up": place - 1, "down": place + 1, "remove": None}[action]
            attribution.move_rule(tenant, actor, place=place, to=to, version=visit.number("version"))
            return visit.redirect("rules", saying="The rules are changed, for spend booked from now on.")
        if visit.posted:
            match = {name: value_named(name, text) for name in MATCH_FIELDS if (text := visit.field(name).strip())}
            rule, first = Rule(visit.field("name"), visit.field("account"), match), visit.field("where") == "first"
            if action == "add":
                attribution.add_rule(tenant, actor, rule=rule, place=1 if first else None)
                return visit.redirect("rules", saying="The rule is added, for spend booked from now on.")
            # What a rule matches depends on neither its name nor its account, so a preview needs neither.
            draft = attribution.clean_rule(
                chart, Rule(rule.name.strip() or "New rule", rule.account or UNALLOCATED, match)
            )
            rules.insert(0 if first else len(rules), draft)
    except VeritallyError as refusal:
        error = refusal
    *matches, unmatched = rule_matches(tenant, rules)
    return visit.render(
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
            (name, visit.field(name), [name_of(name, value) for value in values_in_use(tenant, name)])
            for name in MATCH_FIELDS
        ],
        typed=visit.request.POST,
    )
