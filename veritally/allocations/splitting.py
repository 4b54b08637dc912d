"""Splitting many amounts between many targets, so that both every amount and every target's total come out exact."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

from veritally.core.money import apportion

MAX_PRO_RATA_PARTS = 20_000
"""Past this many amounts times targets, three or more targets are filled with whole amounts."""


class Amount(NamedTuple):
    provider: str
    coding: str
    cents: int


Part = tuple[int, int, int]
"""The index of the amount, that of the target, and the cents."""


def split(amounts: Sequence[Amount], weights: Sequence[int], rest: int = 0, smallest: int = 1) -> Iterator[Part]:
    """Each target gets its largest-remainder share of the net total. `rest` is the weight of what is not moved."""
    unit = gcd(smallest, *(amount.cents for amount in amounts))
    net = sum(amount.cents for amount in amounts) // unit
    sign, columns = -1 if net < 0 else 1, [*weights, rest]
    # Refunds are split apart from charges, so that no part has another sign than its amount.
    larger = {index: sign * each.cents // unit for index, each in enumerate(amounts) if sign * each.cents > 0}
    smaller = {index: -sign * each.cents // unit for index, each in enumerate(amounts) if sign * each.cents < 0}
    against = apportion(sum(smaller.values()), columns)
    gross = [part + back for part, back in zip(apportion(abs(net), columns), against, strict=True)]
    in_bulk = len(weights) > 2 and len(amounts) * len(weights) > MAX_PRO_RATA_PARTS
    by_coding = not in_bulk or len({amount[:2] for amount in amounts}) * len(weights) <= MAX_PRO_RATA_PARTS
    for sizes, totals, factor in ((larger, gross, sign * unit), (smaller, against, -sign * unit)):
        groups: defaultdict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        for index, size in sizes.items():
            groups[amounts[index].provider, amounts[index].coding if by_coding else ""][index] = size
        members = list(groups.values())
        for number, shares in _pro_rata(dict(enumerate(sum(each.values()) for each in members)), totals):
            for index, target, size in (_filled if in_bulk else _each)(members[number], shares):
                yield index, target, size * factor


def _pro_rata(sizes: dict[int, int], totals: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Each takes its share of what the targets still lack. The largest comes last, and bears the rounding."""
    left = list(totals)
    for index in sorted(sizes, key=sizes.__getitem__):
        parts = apportion(sizes[index], left)
        left = [whole - part for whole, part in zip(left, parts, strict=True)]
        yield index, parts


def _each(sizes: dict[int, int], totals: Sequence[int]) -> Iterator[Part]:
    for index, parts in _pro_rata(sizes, totals):
        yield from ((index, target, part) for target, part in enumerate(parts[:-1]) if part)


def _filled(sizes: dict[int, int], totals: Sequence[int]) -> Iterator[Part]:
    """What stays is still the same share of each amount. Only an amount at a target's end is cut."""
    target, room = 0, totals[0]
    for index, size in zip(sizes, apportion(sum(totals[:-1]), list(sizes.values())), strict=True):
        while size:
            while not room:
                target += 1
                room = totals[target]
            yield index, target, (part := min(size, room))
            size, room = size - part, room - part
