"""The forecast against a run-rate, on the held-back days of seeded synthetic months.

    .venv/bin/python -m benchmarks.forecast [AGENTS]

Each agent is one trial: weekends at 30% and 15% noise, either level or growing 2% a week. Usage is booked only through
the day in question, and the product's own forecast is asked the next morning. It fails if a run-rate does better.
"""

import os
import random
import sys
from collections import defaultdict
from datetime import date, timedelta
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import django

MONTHS = ("2025-03", "2025-04", "2025-05", "2025-07")
"""They start on different weekdays."""
DAYS = (5, 10, 20)
GROWTH = {"level": 1.0, "growing": 1.02}

Trials = dict[tuple[str, int], list[tuple[float, float, bool]]]


def try_month(month: str, agents: int, trials: Trials) -> None:
    from ledger.tenancy import create_tenant
    from veritally.analysis.forecast import forecast
    from veritally.core.days import first_day, last_day
    from veritally.core.money import cents_text
    from veritally.ingest.live import record_usage
    from veritally.reports.filters import Filters
    from veritally.tenants.models import Tenant
    from veritally.tenants.reader import Reader
    from veritally.tenants.roles import COMMAND_LINE

    first, length, rng = first_day(month), last_day(month).day, random.Random(month)
    days = {number: first + timedelta(number) for number in range(-28, length)}
    spend = {
        (kind, f"{kind} {agent}"): {
            day: round(100_000 * (0.3 if day.weekday() > 4 else 1) * growth ** (number / 7) * rng.gauss(1, 0.15))
            for number, day in days.items()
        }
        for kind, growth in GROWTH.items()
        for agent in range(agents)
    }
    tenant, booked = create_tenant(COMMAND_LINE, slug=f"m{month}"), date.min
    for known in DAYS:
        today = days[known]
        for day in (day for day in days.values() if booked <= day < today):
            calls = [
                {"date": str(day), "cost": cents_text(cents[day]), "provider": "openai", "agent": agent}
                for (_, agent), cents in spend.items()
            ]
            record_usage(tenant, COMMAND_LINE, body=calls)
        booked = today
        with patch.object(Tenant, "today", return_value=today):
            for (kind, agent), cents in spend.items():
                found = forecast(Reader.unrestricted(tenant), Filters(scope={"agent": agent})).month
                outcome = sum(amount for day, amount in cents.items() if day >= first)
                errors = [abs(each / outcome - 1) for each in (found.forecast or 0, found.actual * length / known)]
                trials[kind, known].append((errors[0], errors[1], (found.low or 0) <= outcome <= (found.high or 0)))


def main() -> None:
    trials: Trials = defaultdict(list)
    with TemporaryDirectory() as home:
        os.environ.pop("DATABASE_URL", None)
        os.environ |= {"VERITALLY_HOME": home, "DJANGO_SETTINGS_MODULE": "veritally.settings"}
        django.setup()
        from veritally.chains import schema

        schema.migrate()
        for month in MONTHS:
            try_month(month, int(sys.argv[1]) if sys.argv[1:] else 25, trials)
    print("| Spend | Day | Months | Forecast's mean error | Run-rate's | Range held |\n|---|---:|---:|---:|---:|---:|")
    beaten = False
    for (kind, day), each in sorted(trials.items()):
        ours, run_rate, held = (mean(column) for column in zip(*each, strict=True))
        print(f"| {kind} | {day} | {len(each)} | {ours:.1%} | {run_rate:.1%} | {held:.0%} |")
        beaten |= ours >= run_rate
    sys.exit("A run-rate did as well." if beaten else 0)


if __name__ == "__main__":
    main()
