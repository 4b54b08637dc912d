"""The demo's sample spend tells the same story on any date."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from statistics import median

import pytest

from veritally.demo.sample_files import SOURCES, Story


@pytest.mark.parametrize("last", [date(2026, 12, 31), date(2027, 1, 1), date(2028, 2, 29)])
def test_one_agent_spikes_once_in_the_last_two_weeks(last):
    story, spent = Story(last), defaultdict(Counter)
    for day in story.days:
        for row in SOURCES["anthropic"](story, day):
            spent[row["agent"]][day] += row["cost"]
    [(agent, day)] = [
        (agent, day)
        for agent, days in spent.items()
        for day in story.days[56:]
        if days[day] > 3 * median(days[day - timedelta(weeks=back)] for back in range(1, 9))
    ]
    assert (agent, last - day < timedelta(days=14)) == ("research-agent", True)
