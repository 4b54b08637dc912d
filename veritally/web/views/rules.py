"""The rules that give new spend its account."""

from django.http import HttpResponse

from ledger import accounts
from ledger.models import UNALLOCATED
from veritally.core.dimensions import DIMENSIONS
from veritally.policies.rules import current_rules, current_version
from veritally.reports.names import name_of
from veritally.reports.queries.choices import values_in_use
from veritally.reports.queries.rule_matches import rule_matches
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.rules import MoveRuleForm, RuleForm
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.MANAGE)
def rules_page(page: PageContext) -> HttpResponse:
    if done := submit(page, MoveRuleForm, RuleForm):
        return done
    tenant, sent, draft = page.tenant, page.sent, None
    chart, rules, version = accounts.Chart(tenant), current_rules(tenant), current_version(tenant)
    if isinstance(sent, RuleForm) and (draft := sent.draft):
        rules.insert(0 if sent.goes_first else len(rules), draft)
    *matches, unmatched = rule_matches(page.reader, rules)
    return page.render(
        "pages/rules.html",
        "rules",
        rules=[
            (rule, chart.label(rule.account), found, rule is draft, MoveRuleForm(page, place=place, version=version))
            for place, (rule, found) in enumerate(zip(rules, matches, strict=True), 1)
        ],
        unmatched=unmatched,
        unallocated=chart.label(UNALLOCATED),
        draft=draft,
        version=version,
        form=RuleForm(page),
        known={name: [name_of(name, value) for value in values_in_use(page.reader, name)] for name in DIMENSIONS},
    )
