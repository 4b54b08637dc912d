"""Providers' names that differ only in case, spaces or punctuation are one vendor's."""

from functools import lru_cache


@lru_cache(maxsize=4096)
def vendor_key(name: str) -> str:
    """What all spellings of the name have in common. It is compared, and never stored."""
    return "".join(filter(str.isalnum, name.casefold())) or name
