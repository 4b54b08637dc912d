"""Cutting journals into files."""

import random
from collections import Counter

from veritally.closing.erp_journals import Journal, Line, in_files
from veritally.core.money import cents_text


def journal(chance, month, unit):
    amounts = [unit * chance.choice([-1, 1, 1]) * chance.randint(1, 10 ** chance.randint(0, 6)) for _ in range(40)]
    amounts = amounts[: chance.randint(1, 40)]
    lines = [
        Line(f"6000/{at}", "6000", "AI", cents_text(cents), chance.choice("abc"))
        for at, cents in enumerate([*amounts, -sum(amounts)])
        if cents
    ]
    return Journal(month, f"{month}-28", {}, lines)


def test_every_part_fits_and_balances_and_nothing_is_lost_doubled_or_turned_round():
    for seed in range(200):
        chance = random.Random(seed)
        limit, unit = chance.randint(2, 30), chance.choice([1, 100])
        journals = [journal(chance, f"2026-0{month}", unit) for month in range(1, chance.randint(2, 4))]
        files, sent = in_files(journals, 7, limit), Counter()
        parts = [part for file in files for part in file]
        assert all(0 < sum(len(part.lines) for part in file) <= limit for file in files), seed
        assert len({part.number for part in parts}) == len(parts), seed
        for part in parts:
            assert sum(line.cents for line in part.lines) == 0, seed
            for line in part.lines:
                assert line.cents and line.cents % unit == 0, seed
                sent[part.date, line.account, line.provider, line.cents > 0] += line.cents
        assert sent == {(j.date, x.account, x.provider, x.cents > 0): x.cents for j in journals for x in j.lines}, seed
        assert parts == [part for j in journals for file in in_files([j], 7, limit) for part in file], seed
