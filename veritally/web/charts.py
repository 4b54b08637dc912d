"""The geometry of the SVG charts. Widths are percentages, so a chart fits any screen and its text keeps its size."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any

from veritally.core.days import first_day, months_between
from veritally.reports.queries.spend import Spend

MAX_SERIES = 6
MAX_COLUMNS = 36
COLOURS = 12
"""The stylesheet has `.c0` to `.c11`, and `.crest` for all others."""

_TOP, _HEIGHT = 12, 170
_LEFT = 5


def _axis(low: int, high: int) -> range:
    """Round amounts, in cents, that span the values in about four steps."""
    low = low if -low * _HEIGHT > high else 0  # A few cents of rounding need no negative half.
    step = next(
        n * 10**permission for permission in range(19) for n in (1, 2, 5) if n * 10**permission * 4 >= high - low
    )
    return range(low // step * step, max(-(-high // step), 1 if not low else 0) * step + 1, step)


def _short(cents: int) -> str:
    size, suffix = next(
        (unit for unit in ((10**11, "B"), (10**8, "M"), (10**5, "k")) if abs(cents) >= unit[0]), (100, "")
    )
    return f"{Decimal(cents) / size:f}{suffix}"


def periods_of(rows: Sequence[Spend]) -> list[str]:
    """Every month, or every day, from the first row's to the last's."""
    first, last = min(row.period for row in rows), max(row.period for row in rows)
    if len(first) == 7:
        return months_between(first, last)
    start = date.fromisoformat(first)
    return [str(start + timedelta(days)) for days in range((date.fromisoformat(last) - start).days + 1)]


def _colours(labels: Iterable[str], known: Sequence[str]) -> dict[str, int]:
    """A label's colour comes from its place among all that the tenant has, so every chart gives it the same one.

    Where two in one chart would look alike, the later takes the next free colour.
    """
    places = {label: place for place, label in enumerate(known)}
    colours: dict[str, int] = {}
    for place, label in sorted((places.get(label, len(known)), label) for label in labels):
        colours[label] = next(n % COLOURS for n in range(place, place + COLOURS) if n % COLOURS not in colours.values())
    return colours


def stacked_columns(
    rows: Sequence[Spend],
    known: Sequence[str],
    link: Callable[[Spend | None, str], str],
    amount: Callable[[Spend], int] = lambda row: row.net,
) -> dict[str, Any] | None:
    """A column per period, stacked by label. `link` gives the page behind a row, or behind a period's other rows."""
    if not any(map(amount, rows)):
        return None
    every_period = periods_of(rows)
    periods = every_period[-MAX_COLUMNS:]
    sizes = Counter[str]()
    for row in rows:
        sizes[row.label] += abs(amount(row))
    shown = [label for label, size in sizes.most_common() if size]
    named = sorted(shown if len(shown) <= MAX_SERIES + 1 else shown[:MAX_SERIES])
    others, colours = len(named) < len(shown), _colours(named, known)

    stacks: dict[str, list[tuple[int | str, str, int, Spend | None]]] = {period: [] for period in periods}
    rest = Counter[str]()
    for row in rows:
        if row.period in stacks and row.label in named:
            stacks[row.period].append((colours[row.label], row.label, amount(row), row))
        else:
            rest[row.period] += amount(row)
    for period, stack in stacks.items():
        stack.append(("rest", "All others", rest[period], None))

    axis = _axis(
        min(sum(min(part[2], 0) for part in stack) for stack in stacks.values()),
        max(sum(max(part[2], 0) for part in stack) for stack in stacks.values()),
    )

    def y(cents: int) -> int:
        return _TOP + _HEIGHT * (axis[-1] - cents) // (axis[-1] - axis[0])

    slot, columns = (100 - _LEFT) / len(periods), []
    width = min(slot * 0.64, 9)
    for number, (period, stack) in enumerate(stacks.items()):
        reached, parts = {True: 0, False: 0}, []
        for colour, label, cents, row_behind in (part for part in stack if part[2]):
            start, reached[cents > 0] = reached[cents > 0], reached[cents > 0] + cents
            top, bottom = sorted((y(start), y(start + cents)))
            parts.append(
                {
                    "colour": colour,
                    "label": label,
                    "cents": cents,
                    "y": top,
                    "height": bottom - top,
                    "url": link(row_behind, period),
                }
            )
        centre = _LEFT + slot * (number + 0.5)
        columns.append(
            {
                "x": f"{centre - width / 2:.2f}%",
                "width": f"{width:.2f}%",
                "centre": f"{centre:.2f}%",
                "period": period,
                "label": _period_label(period, len(periods)) if number % -(-len(periods) // 12) == 0 else "",
                "parts": parts,
            }
        )
    return {
        "columns": columns,
        "lines": [{"y": y(cents), "label": _short(cents), "zero": cents == 0} for cents in axis],
        "legend": [*((colours[label], label) for label in named), *[("rest", "All others")] * others],
        "cut": len(every_period) > len(periods),
    }


def _period_label(period: str, count: int) -> str:
    if len(period) > 7:
        return str(int(period[8:]))
    return f"{first_day(period):%b %Y}" if count <= 4 or count > 12 else f"{first_day(period):%b}"


def ranked_bars(items: Iterable[tuple[str, int, str]], limit: int, known: Sequence[str] = ()) -> list[dict[str, Any]]:
    """A bar for each label, amount and link, largest first. With `known`, each has its colour from the columns."""
    ranked = sorted((item for item in items if item[1]), key=lambda item: -abs(item[1]))[:limit]
    colours = _colours((label for label, _, _ in ranked), known) if known else {}
    return [
        {
            "label": label,
            "cents": cents,
            "url": url,
            "colour": colours.get(label, "bar" if cents > 0 else "rest"),
            "width": f"{max(1, 100 * abs(cents) // abs(ranked[0][1]))}%",
        }
        for label, cents, url in ranked
    ]


def waterfall(steps: Sequence[tuple[str, int]]) -> dict[str, Any]:
    """A row for each step: a total, the changes, and the total that they lead to.

    Where the changes would be slivers beside the totals, the scale starts short of zero and the totals are `broken`.
    """
    levels = list(accumulate(cents for _, cents in steps[:-1]))
    low, high = min(levels), max(levels)
    span = high - low
    broken = span > 0 and (low > span or high < -span)
    margin = span // 3 + 1
    base = 0 if not broken else low - margin if low > 0 else high + margin
    low, high = min(low, base), max(high, base)

    def x(cents: int) -> float:
        return 99 * (cents - low) / (high - low or 1)

    rows = []
    for place, ((label, cents), start, end) in enumerate(
        zip(steps, [base, *levels[:-1], base], [*levels, levels[-1]], strict=True)
    ):
        total = place in (0, len(steps) - 1)
        rows.append(
            {
                "label": label,
                "cents": cents,
                "total": total,
                "colour": "bar" if total else 6 if cents > 0 else 0,
                "x": f"{x(min(start, end)):.2f}%",
                "width": f"{max(abs(x(end) - x(start)), 0.6 if cents else 0):.2f}%",
                "enters": place and f"{x(end if total else start):.2f}%",
                "leaves": place < len(steps) - 1 and f"{x(end):.2f}%",
            }
        )
    return {"rows": rows, "broken": broken and f"{x(base) + (8 if base > 0 else -8):.2f}%"}
