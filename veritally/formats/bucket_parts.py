"""A vendor's bucket whose rows differ in a segment value is booked in parts, each with an identity of its own."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable

from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge
from veritally.formats.own_values import unfolded

_PART = " part "


def whole_of(identity: str | None) -> str:
    return (identity or "").partition(_PART)[0]


def in_parts(buckets: Iterable[Charge], booked: Callable[[set[str]], Container[str]]) -> list[Charge]:
    """Split them by one segment after another. What is booked whole stays whole, or it would be counted again."""
    rows = [(charge, [text.casefold() for text in unfolded(charge.gl or "")[1]]) for charge in buckets]
    names = [whole_of(charge.identity) for charge, _ in rows]
    for place in range(max(len(values) for _, values in rows)):
        texts, found = ["".join(values[place : place + 1]) for _, values in rows], defaultdict(set)
        for name, text in zip(names, texts, strict=True):
            found[name].add(text)
        mixed = {name for name, different in found.items() if len(different) > 1}
        whole = booked(mixed) if mixed else ()
        names = [
            f"{name}{_PART}{fingerprint(place, text)[:12]}" if name in mixed and name not in whole else name
            for name, text in zip(names, texts, strict=True)
        ]
    return [charge._replace(identity=name) for (charge, _), name in zip(rows, names, strict=True)]
