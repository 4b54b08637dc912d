"""Changing the attribution rules, and applying them to spend."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial

from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from ledger.people import KINDS, PeopleList
from veritally.core.codings import account_of, applied, filled, joined
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import MAX_NAME_CHARS, required_text, storable
from veritally.decisions.services import recording
from veritally.formats.own_values import unfolded
from veritally.formats.providers import canonical_provider
from veritally.policies.coverage import covers, shadow
from veritally.policies.rules import Rule, current_rules, current_version, field_matches, first_match, publish_rules
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_RULES = 1000


class Attribution:
    """Gives new spend its coding and its policy. Make one for each import: it keeps what it has looked up."""

    def __init__(self, tenant: Tenant, chart: Chart | None = None, rules: Sequence[Rule] | None = None) -> None:
        self._chart = chart or Chart(tenant)
        self._rules = current_rules(tenant) if rules is None else rules
        self._people = PeopleList(tenant, self._chart) if self._chart.segments else None
        self._own = lru_cache(maxsize=1 << 12)(partial(own_pattern, self._chart))

    def of(self, values: Mapping[str, str | None], day: str, gl: str | None) -> tuple[str, str | None]:
        """`values` has each dimension, and `gl` is the charge's. Raises InvalidInput if that is unusable."""
        rule = first_match(self._rules, values)
        ruled = rule.account if rule else UNALLOCATED
        pattern = filled(self._own(gl), ruled) if gl else ruled
        policy = rule.name if rule and account_of(ruled) in ("", account_of(pattern)) else None
        return self._completed(pattern, values, day), policy

    @property
    def dimensions_used(self) -> set[str]:
        """`of` reads the values of no others."""
        return {name for rule in self._rules for name in rule.match}.union(KINDS if self._people else ())

    def unchanged_since(self, day: str) -> str:
        """The first day of its month from which `of` answers as it does for this one, and so a key for caches."""
        return max(f"{day[:7]}-01", self._people.last_change(day) if self._people else "")

    def possible(self, values: Mapping[str, str | None], day: str, gl: str | None) -> set[str]:
        """Every coding that spend with these values could get, whoever its provider turns out to be."""
        own = self._own(gl) if gl else ""
        return {self._completed(filled(own, ruled), values, day) for ruled in possible_accounts(self._rules, values)}

    def _completed(self, pattern: str, values: Mapping[str, str | None], day: str) -> str:
        if self._people is None:
            return pattern
        listed = self._people.pattern(values["principal"], values["agent"], day)
        coding = applied(filled(pattern, listed), UNALLOCATED)
        return filled(UNALLOCATED, coding) if self._chart.lacking(coding) else coding


def own_pattern(chart: Chart, gl: str) -> str:
    """What a charge says of its own coding. A column named for a segment outranks that part of a `gl`."""
    typed, values = unfolded(gl) if chart.segments else (gl, [])
    pattern = chart.pattern(typed) if typed else ""
    codes = (text and chart.value(segment, text).code for segment, text in zip(chart.segments, values, strict=False))
    return filled(joined("", *codes), pattern)


def possible_accounts(rules: Sequence[Rule], values: Mapping[str, str | None]) -> set[str]:
    """The targets of the rules that could take spend with these values, whoever its provider turns out to be."""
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
    return Rule(required_text(rule.name, "rule's name", 200), chart.pattern(rule.account), match)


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
