"""Long lists, a page at a time. parts/pager.html shows the links."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from veritally.web.pages import PageContext


@dataclass(frozen=True)
class Pager:
    rows: list[Any]
    first_url: str | None
    next_url: str | None


def paged(
    found: Iterable[Any],
    size: int,
    url: Callable[..., str],
    *,
    start: object,
    after: Callable[[Any], dict],
) -> Pager:
    """`found` runs from `start`, with a row too many if there are more. `after` gives the next page's parameter."""
    rows = list(found)
    return Pager(rows[:size], url() if start else None, url(**after(rows[size - 1])) if rows[size:] else None)


def newest_first(page: PageContext, records: QuerySet, size: int, url: Callable[..., str]) -> Pager:
    before = page.number("before")
    found = (records.filter(seq__lt=before) if before else records).order_by("-seq")[: size + 1]
    return paged(found, size, url, start=before, after=lambda row: {"before": row.seq})


def oldest_first(page: PageContext, records: QuerySet, size: int, url: Callable[..., str]) -> Pager:
    after = page.number("after")
    found = records.filter(seq__gt=after or 0).order_by("seq")[: size + 1]
    return paged(found, size, url, start=after, after=lambda row: {"after": row.seq})
