"""The rules that give new spend its account."""

from django.http import HttpResponse

from ledger import accounts
from ledger.models import UNALLOCATED
from veritally.core.codings import filled
from veritally.core.dimensions import DIMENSIONS
from veritally.policies.rules import current_rules, current_version
from veritally.reports.queries.rule_matches import rule_matches
from veritally.reports.queries.rule_preview import preview_rules
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.rules import MoveRuleForm, RuleForm
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.MANAGE)
def rules_page(page: PageContext) -> HttpResponse:
    if done := submit(page, MoveRuleForm, RuleForm):
        return done
    tenant, sent = page.tenant, page.sent
    chart, version, rules = accounts.Chart(tenant), current_version(tenant), current_rules(tenant)
    draft, preview, previewed = None, None, None
    if isinstance(sent, RuleForm) and sent.draft:
        rules, index = sent.draft
        draft, preview, previewed = rules[index], preview_rules(page.reader, rules, [index]), sent.digest
    *matches, unmatched = rule_matches(page.reader, rules)
    return page.render(
        "pages/rules.html",
        "rules",
        rules=[
            (
                rule,
                chart.label(filled(rule.account, UNALLOCATED)),
                found,
                rule is draft,
                MoveRuleForm(page, place=place, version=version),
            )
            for place, (rule, found) in enumerate(zip(rules, matches, strict=True), 1)
        ],
        rule_preview=preview,
        unmatched=unmatched,
        unallocated=chart.label(UNALLOCATED),
        draft=draft,
        version=version,
        form=RuleForm(page, version=version, previewed=previewed),
        dimensions=DIMENSIONS,
    )
