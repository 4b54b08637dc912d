"""The rules that a reclassification asks for: "also do this from now on"."""

from adjustments.planning import Reclassification
from ledger.attribution import MAX_RULES
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import Refused
from veritally.core.patterns import literal
from veritally.decisions.services import Recording
from veritally.policies.rules import Rule, current_rules, publish_rules


def rules_asked(asked: Reclassification) -> list[Rule]:
    """One rule for each thing selected, whatever its month."""
    rules: list[Rule] = []
    for scope in asked.selection.scopes or ({},):
        match = {name: literal(scope[name] or "") for name in DIMENSIONS if name in scope}
        if asked.rule_name and (rule := Rule(asked.rule_name, asked.targets[0].account, match)) not in rules:
            rules.append(rule)
    return rules


def publish_rules_asked(write: Recording, asked: Reclassification) -> None:
    """They go just ahead of the rules that now send spend to the account it was taken from, or last."""
    if new := rules_asked(asked):
        rules = [rule for rule in current_rules(write.tenant) if rule not in new]
        if len(rules) + len(new) > MAX_RULES:
            raise Refused(f"A tenant has at most {MAX_RULES:,} rules.")
        place = next((n for n, rule in enumerate(rules) if rule.account == asked.selection.account), len(rules))
        publish_rules(write, [*rules[:place], *new, *rules[place:]])
