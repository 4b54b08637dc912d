"""Invented spend for a mid-sized software company, at invented prices, written as its sources would export it."""

import csv
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import Any

from veritally.core.days import add_months, first_day, month_of

Rows = Iterator[dict[str, Any]]

# Cents for a million tokens in. A million out cost five times as much.
_PRICES = {
    "gpt-5": 125, "gpt-5-mini": 25, "claude-opus-4-5": 500, "claude-sonnet-4-5": 300, "claude-haiku-4-5": 100,
    "auto": 150, "google/gemini-2.5-pro": 125, "google/gemini-2.5-flash": 30, "mistralai/mistral-large": 200,
}  # fmt: skip
_CHEAPER, _CUT_PRICE = "claude-opus-4-5", 350
_UPGRADED, _SMALL_MODEL, _LARGE_MODEL = "code-review-bot", "claude-haiku-4-5", "claude-sonnet-4-5"
_RUNAWAY, _SPIKE_TIMES = "research-agent", 12
# Each ends with a weekday's millions of tokens in.
_ANTHROPIC = (
    (_UPGRADED, "Engineering", _SMALL_MODEL, 48),
    ("test-writer", "Engineering", "claude-sonnet-4-5", 9),
    (_RUNAWAY, "Research", "claude-opus-4-5", 14),
    ("Sales copilot", "Sales", "claude-sonnet-4-5", 13),
    ("Company assistant", "Default", "claude-haiku-4-5", 22),
)
_GATEWAY = (
    ("Support assistant", "Alder Logistics", "gpt-5", 46),
    ("Support assistant", "Birch Health", "gpt-5", 27),
    ("Support assistant", "Cedar Bank", "gpt-5-mini", 160),
    ("Support assistant", "Damson Retail", "gpt-5-mini", 70),
    ("Product search", "Alder Logistics", "gpt-5-mini", 55),
    ("Product search", "Elm Travel", "gpt-5", 17),
)
_CURSOR = (("ana", 7), ("ben", 5), ("chloe", 4), ("dev", 2))
_OPENROUTER = (
    ("eval-harness", "ml-platform@example.com", "google/gemini-2.5-pro", 5),
    ("eval-harness", "ml-platform@example.com", "mistralai/mistral-large", 2),
    ("hack-week", "product@example.com", "google/gemini-2.5-flash", 6),
)


@dataclass(frozen=True)
class Use:
    tokens_in: int
    tokens_out: int
    cost: Decimal


@dataclass(frozen=True)
class Story:
    """What happens when. It counts back from the `last` day with spend, so it is the same story on any date."""

    last: date

    @property
    def months(self) -> list[str]:
        return [add_months(month_of(self.last), back) for back in range(-4, 1)]

    @property
    def days(self) -> list[date]:
        first = first_day(self.months[0])
        return [first + timedelta(days=number) for number in range((self.last - first).days + 1)]

    @property
    def price_cut(self) -> date:
        """In the middle of last month, so that both it and this month differ from the one before."""
        return first_day(self.months[-2]).replace(day=12)

    @property
    def spike(self) -> date:
        """A Wednesday, two to eight days before the last."""
        day = self.last - timedelta(days=2)
        return day - timedelta(days=(day.weekday() - 2) % 7)

    def upgraded_percent(self, day: date) -> int:
        """How much of one agent's work has moved to a larger model."""
        return min(80, 15 + 3 * max(0, (day - first_day(self.months[-2])).days))

    def use(self, day: date, who: str, model: str, millions: int, percent: int = 100) -> Use:
        """Quieter at weekends, and growing by about 6% a month."""
        busy = (30 if day.weekday() >= 5 else 100) * (1000 + 2 * (day - first_day(self.months[0])).days)
        tokens = millions * percent * busy * random.Random(f"{who} {model} {day}").randint(900, 1100) // 10_000
        if (who, day) == (_RUNAWAY, self.spike):
            tokens *= _SPIKE_TIMES
        price = _CUT_PRICE if model == _CHEAPER and day >= self.price_cut else _PRICES[model]
        return Use(tokens, tokens // 8, round(Decimal((tokens + 5 * (tokens // 8)) * price).scaleb(-8), 6))


def write_sample_files(folder: Path, story: Story, source: str) -> list[Path]:
    """One file a month."""
    paths = []
    for month, days in groupby(story.days, month_of):
        paths.append(folder / f"sample_{source}_{month}.csv")
        _write(paths[-1], [row for day in days for row in SOURCES[source](story, day)])
    return paths


def _write(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def _generic(day: date, provider: str, agent: str, principal: str, model: str, use: Use) -> dict[str, Any]:
    names = {"date": day, "provider": provider, "model": model, "agent": agent, "principal": principal}
    amounts = {"input_tokens": use.tokens_in, "output_tokens": use.tokens_out, "cost": use.cost}
    return {"id": f"{day} {agent} {principal} {model}"} | names | amounts


def _anthropic(story: Story, day: date) -> Rows:
    moved = story.upgraded_percent(day)
    for agent, workspace, usual, millions in _ANTHROPIC:
        for model, percent in (
            {usual: 100 - moved, _LARGE_MODEL: moved} if agent == _UPGRADED else {usual: 100}
        ).items():
            yield _generic(day, "anthropic", agent, workspace, model, story.use(day, agent, model, millions, percent))


def _gateway(story: Story, day: date) -> Rows:
    for agent, customer, model, millions in _GATEWAY:
        yield _generic(day, "openai", agent, customer, model, story.use(day, customer, model, millions))


def _openai(story: Story, day: date) -> Rows:
    """The bill for the gateway's key, which is 3% below what the gateway reckons. Only the log has tokens."""
    start, costs = int(datetime.combine(day, time(), UTC).timestamp()), dict[str, Decimal]()
    for row in _gateway(story, day):
        costs[row["model"]] = costs.get(row["model"], 0) + row["cost"]
    for model, cost in costs.items():
        yield {
            "start_time": start,
            "end_time": start + 86_400,
            "amount_value": round(cost * Decimal("0.97"), 7),
            "amount_currency": "usd",
            "line_item": f"{model}, input",
            "api_key_id": "gateway",
            "project_name": "Product",
        }


def _cursor(story: Story, day: date) -> Rows:
    for name, millions in _CURSOR:
        use = story.use(day, name, "auto", millions)
        yield {
            "Date": f"{day}T12:00:00.000Z",
            "User": f"{name}@example.com",
            "Kind": "On-Demand",
            "Model": "auto",
            "Max Mode": "No",
            "Input (w/ Cache Write)": 0,
            "Input (w/o Cache Write)": use.tokens_in,
            "Cache Read": 0,
            "Output Tokens": use.tokens_out,
            "Total Tokens": use.tokens_in + use.tokens_out,
            "Cost": round(use.cost, 2),
        }


def _openrouter(story: Story, day: date) -> Rows:
    for number, (key, user, model, millions) in enumerate(_OPENROUTER):
        use = story.use(day, key, model, millions)
        yield {
            "generation_id": f"gen-{day:%Y%m%d}-sample{number}",
            "created_at": f"{day} 12:00:00.000",
            "cost_total": use.cost,
            "tokens_prompt": use.tokens_in,
            "tokens_completion": use.tokens_out,
            "model_permaslug": model,
            "user": user,
            "api_key_name": key,
        }


SOURCES: dict[str, Callable[[Story, date], Rows]] = {
    "anthropic": _anthropic,
    "openai": _openai,
    "cursor": _cursor,
    "openrouter": _openrouter,
    "gateway": _gateway,
}
"""By the feed that each goes to."""
