"""However amounts are split, each is used up exactly and each target gets its largest-remainder share."""

import random
from collections import Counter

import pytest

from veritally.allocations import splitting
from veritally.allocations.splitting import Amount, split
from veritally.core.money import apportion


@pytest.mark.parametrize("bound", [splitting.MAX_PRO_RATA_PARTS, 20, 0])
def test_parts_add_up_by_amount_and_by_target(monkeypatch, bound):
    monkeypatch.setattr(splitting, "MAX_PRO_RATA_PARTS", bound)
    chance = random.Random(bound)
    for _ in range(400):
        smallest, rest = chance.choice([1, 100]), chance.choice([0, 0, 3])
        weights = [chance.randint(1, 50) for _ in range(chance.randint(1, 6))]
        sizes = [chance.choice([1, -1, 2, chance.randint(-500, 2000)]) for _ in range(chance.randint(1, 12))]
        amounts = [Amount(chance.choice("ab"), chance.choice("xy"), size * smallest) for size in sizes]
        by_amount, by_target = Counter(), Counter()
        for index, target, cents in split(amounts, weights, rest, smallest):
            assert cents * amounts[index].cents > 0
            assert cents % smallest == 0
            by_amount[index] += cents
            by_target[target] += cents
        shares = apportion(sum(sizes) * smallest, [*weights, rest], smallest)
        assert [by_target[target] for target in range(len(weights))] == shares[:-1]
        for index, amount in enumerate(amounts):
            assert abs(by_amount[index]) <= abs(amount.cents) if rest else by_amount[index] == amount.cents


def test_many_amounts_fill_many_targets_whole_and_each_provider_keeps_its_shares():
    amounts = [Amount("ab"[index % 2], "6900", 1000 + index % 2) for index in range(2000)]
    parts = list(split(amounts, [1] * 200))
    assert len(parts) <= 2000 + 2 * 200
    by_provider = Counter()
    for index, target, cents in parts:
        by_provider[amounts[index].provider, target] += cents
    assert {(provider, cents) for (provider, _), cents in by_provider.items()} == {("a", 5000), ("b", 5005)}
