"""Providers' names that differ only in case, spaces or punctuation are one vendor's."""

import re
from functools import lru_cache

from veritally.core.patterns import matches

_GAPS = re.compile(r"(?:[^\w*]|_)+")


@lru_cache(maxsize=4096)
def vendor_key(name: str) -> str:
    """What all spellings of the name have in common. It is compared, and never stored."""
    return "".join(filter(str.isalnum, name.casefold())) or name


def matches_vendor(pattern: str, name: str | None) -> bool:
    """Beside a `*`, a gap must stay a gap: `z-*` is not meant to match `zeta`."""
    if matches(pattern, name):
        return True
    if "*" in pattern:
        return "\\" not in pattern and matches(_GAPS.sub(" ", pattern), _GAPS.sub(" ", name or ""))
    return vendor_key(pattern) == vendor_key(name or "")
