"""Invented spend for a mid-sized software company, written as its providers would export it."""

import csv
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

# A project or key, its model, and a weekday's spend in dollars.
_OPENAI = (
    ("Support assistant", "gpt-5-mini", 182),
    ("Support assistant", "gpt-5", 96),
    ("Search indexing", "text-embedding-3-small", 38),
    ("Sales copilot", "gpt-5", 74),
    ("Marketing drafts", "gpt-4o", 21),
)
_ANTHROPIC = (
    ("Engineering", "code-review-bot", "Claude Sonnet 4.5", 143),
    ("Engineering", "test-writer", "Claude Haiku 4.5", 27),
    ("Research", "research-agent", "Claude Opus 4.5", 118),
    ("Default", "contract-summaries", "Claude Sonnet 4.5", 33),
)
_OPENROUTER = (
    ("eval-harness", "ml-platform@example.com", "google/gemini-2.5-pro"),
    ("eval-harness", "ml-platform@example.com", "mistralai/mistral-large"),
    ("hack-week", "product@example.com", "google/gemini-2.5-flash"),
)


def write_sample_files(folder: Path, days: Sequence[date]) -> list[Path]:
    """One file per provider for these days. The same day always has the same spend."""
    paths = []
    for name, rows in (("openai_cost", _openai), ("anthropic_cost", _anthropic), ("openrouter_activity", _openrouter)):
        records = [record for day in days for record in rows(day, random.Random(f"{name} {day}"))]
        paths.append(folder / f"sample_{name}_{days[0]:%Y-%m}.csv")
        with paths[-1].open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, records[0])
            writer.writeheader()
            writer.writerows(records)
    return paths


def _dollars(rng: random.Random, day: date, weekday_dollars: int, percent: int, places: int) -> Decimal:
    """A share of a day's spend: quieter at weekends, and growing through the year."""
    busy = (35 if day.weekday() >= 5 else 100) * (100 + 6 * day.month)
    return round(Decimal(weekday_dollars * percent * busy * rng.randint(700_000, 1_300_000)).scaleb(-12), places)


def _openai(day: date, rng: random.Random) -> Iterator[dict[str, Any]]:
    start = int(datetime.combine(day, time(), UTC).timestamp())
    for project, model, dollars in _OPENAI:
        shares = {"input": 100} if "embedding" in model else {"input": 45, "cached input": 5, "output": 50}
        for kind, percent in shares.items():
            yield {
                "start_time": start,
                "end_time": start + 86_400,
                "amount_value": _dollars(rng, day, dollars, percent, 7),
                "amount_currency": "usd",
                "line_item": f"{model}, {kind}",
                "project_id": f"proj_sample_{project.split()[0].lower()}",
                "project_name": project,
            }


def _anthropic(day: date, rng: random.Random) -> Iterator[dict[str, Any]]:
    for workspace, key, model, dollars in _ANTHROPIC:
        for kind, percent in (("input_no_cache", 30), ("input_cache_read", 20), ("output", 50)):
            yield {
                "usage_date_utc": day,
                "model": model,
                "workspace": workspace,
                "api_key": key,
                "token_type": kind,
                "cost_usd": _dollars(rng, day, dollars, percent, 2),
                "cost_type": "token",
            }


def _openrouter(day: date, rng: random.Random) -> Iterator[dict[str, Any]]:
    for number in range(4 if day.weekday() >= 5 else 14):
        key, user, model = rng.choice(_OPENROUTER)
        moment = datetime.combine(day, time(), UTC) + timedelta(seconds=rng.randrange(86_400))
        tokens_in, tokens_out = rng.randint(20_000, 400_000), rng.randint(500, 30_000)
        yield {
            "generation_id": f"gen-{int(moment.timestamp())}-sample{number}",
            "created_at": f"{moment:%Y-%m-%d %H:%M:%S}.000",
            "cost_total": Decimal(2 * tokens_in + 9 * tokens_out).scaleb(-6),
            "tokens_prompt": tokens_in,
            "tokens_completion": tokens_out,
            "model_permaslug": model,
            "user": user,
            "api_key_name": key,
        }
