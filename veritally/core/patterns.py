"""The patterns that rules, prices and choices of service are written in."""

import fnmatch
import re
from functools import lru_cache


def matches(pattern: str, text: str | None) -> bool:
    r"""`*` is any text and `\*` a star; letter case is ignored."""
    return _compiled(pattern).match((text or "").casefold()) is not None


def literal(text: str) -> str:
    """The pattern that matches just this text."""
    return re.sub(r"([*\\])", r"\\\1", text)


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    """fnmatch keeps the matching linear."""

    def as_glob(found: re.Match[str]) -> str:
        return f"[{found[0][-1]}]"

    return re.compile(fnmatch.translate(re.sub(r"\\[*\\]|[\[?]", as_glob, pattern.casefold())))
