"""How rules stand to each other, whatever spend there has been."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from veritally.policies.rules import Rule, field_matches

Match = Mapping[str, str]

_ANY = "\0"  # No stored text holds it, so only a `*` can match it.


def covers(wide: Match, narrow: Match) -> bool:
    """Whether all spend that matches the second matches the first."""
    return all(_covers(name, pattern, narrow.get(name, "*")) for name, pattern in wide.items())


def overlap(one: Match, other: Match) -> bool:
    """Whether some spend could match both."""
    return all(_overlap(name, pattern, other[name]) for name, pattern in one.items() if name in other)


def shadow(rules: Sequence[Rule], match: Match) -> int | None:
    """The index of the first of these rules that leaves nothing of such spend to a later one."""
    return next((index for index, rule in enumerate(rules) if covers(rule.match, match)), None)


def _covers(name: str, wide: str, narrow: str) -> bool:
    text = _spelled_out(narrow)
    # Vendors' names are compared without their punctuation, which would drop the stand-in for a `*`.
    return field_matches("" if _ANY in text else name, wide, text)


def _overlap(name: str, one: str, other: str) -> bool:
    these, those = (_spelled_out(pattern).casefold().split(_ANY) for pattern in (one, other))
    if min(len(these), len(those)) == 1:
        return _covers(name, one, other) or _covers(name, other, one)
    starts = these[0].startswith(those[0]) or those[0].startswith(these[0])
    return starts and (these[-1].endswith(those[-1]) or those[-1].endswith(these[-1]))


@lru_cache(maxsize=4096)
def _spelled_out(pattern: str) -> str:
    return re.sub(r"\\([*\\])|\*", lambda found: found[1] or _ANY, pattern)
