"""Changing the attribution rules, and applying them to spend."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import MAX_NAME_CHARS, required_text, storable
from veritally.decisions.services import recording
from veritally.formats.providers import canonical_provider
from veritally.policies.coverage import covers, shadow
from veritally.policies.rules import Rule, current_rules, current_version, field_matches, first_match, publish_rules
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_RULES = 1000


def attribute(
    chart: Chart, rules: Sequence[Rule], values: dict[str, str | None], gl: str | None
) -> tuple[str, str | None]:
    """The account and the policy for spend with these values. Raises InvalidInput for an unusable `gl`."""
    rule = first_match(rules, values)
    if gl is None:
        return (rule.account, rule.name) if rule else (UNALLOCATED, None)
    account = chart.expense(gl).code
    return account, rule.name if rule and rule.account == account else None


def possible_accounts(rules: Sequence[Rule], values: dict[str, str | None]) -> set[str]:
    """Every account that spend with these values could go to, whoever its provider turns out to be."""
    reached, accounts = list[Rule](), set[str]()
    for rule in rules:
        if all(field_matches(name, pattern, values[name]) for name, pattern in rule.match.items() if name in values):
            rest = {name: pattern for name, pattern in rule.match.items() if name not in values}
            if covers(rest, {}):
                return accounts | {rule.account}
            if rule.account in accounts or shadow(reached, rest) is None:
                accounts.add(rule.account)
                reached.append(replace(rule, match=rest))
    return accounts | {UNALLOCATED}


def clean_rule(chart: Chart, rule: Rule) -> Rule:
    if unknown := rule.match.keys() - set(DIMENSIONS):
        raise InvalidInput(f"A rule matches on {', '.join(DIMENSIONS)}, not on {', '.join(sorted(unknown))}.")
    match = {name: storable(rule.match[name]) for name in DIMENSIONS if name in rule.match}
    if any(len(pattern) > 2 * MAX_NAME_CHARS for pattern in match.values()):
        raise InvalidInput(f"A rule's pattern is at most {2 * MAX_NAME_CHARS:,} characters.")
    if match.get("provider"):
        match["provider"] = canonical_provider(match["provider"])
    return Rule(required_text(rule.name, "rule's name", 200), chart.expense(rule.account).code, match)


def with_rule(tenant: Tenant, rule: Rule, place: int | None) -> tuple[list[Rule], int]:
    """The rules as they would be with this one at a place counted from 1, or last, and its index among them."""
    rules, rule = current_rules(tenant), clean_rule(Chart(tenant), rule)
    if len(rules) >= MAX_RULES:
        raise Refused(f"A tenant has at most {MAX_RULES:,} rules.")
    if rule in rules:
        raise Refused(f"Rule {rules.index(rule) + 1} already says the same.")
    rules.insert(len(rules) if place is None else place - 1, rule)
    return rules, rules.index(rule)


def add_rule(tenant: Tenant, actor: Actor, *, rule: Rule, place: int | None = None) -> int:
    """Insert a rule at a place counted from 1, or last. Returns the new policy version."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "rule.add") as write:
        rules, index = with_rule(tenant, rule, place)
        write.inputs = {"rule": asdict(rules[index]), "place": index + 1}
        return publish_rules(write, rules)


def move_rule(tenant: Tenant, actor: Actor, *, place: int, to: int | None, version: int | None = None) -> int:
    """Move a rule to another place, or remove it if `to` is None.

    `version` is the policy version that the caller saw, in which the places meant what they intend.
    """
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "rule.remove" if to is None else "rule.move") as write:
        rules = current_rules(tenant)
        if version is not None and version != current_version(tenant):
            raise Refused("The rules have changed since this page was loaded. Look again.")
        for number in (place, place if to is None else to):
            if not 1 <= number <= len(rules):
                raise NotFound(f"There is no rule {number}.")
        rule = rules.pop(place - 1)
        if to is not None:
            rules.insert(to - 1, rule)
        write.inputs = {"rule": asdict(rule), "place": place, "to": to}
        return publish_rules(write, rules)
