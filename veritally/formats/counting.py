"""A usage object or a row's token columns, as totals, the parts inside them, and the names that were not understood."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import combinations
from typing import Any, NamedTuple

from veritally.core.money import divide
from veritally.core.text import quoted, storable
from veritally.formats import tokens, tree
from veritally.formats.charges import UNDATED, Findings
from veritally.formats.columns import Cells, Columns, Reader
from veritally.formats.tokens import HARMLESS, INPUT, KINDS, OUTPUT, SEARCHES, Meaning, meaning

CACHE = frozenset({"cache_read", "cache_write"})

_LONG_WRITES = ("cache_write_1h", "cache_write_12h", "cache_write_other")
_MEDIA = ("audio", "image", "video")
_PLAIN_INPUTS = tuple(f"{each}_input" for each in ("text", "document", *_MEDIA))
_PLAIN_OUTPUTS = tuple(f"{each}_output" for each in ("text", "accepted", "rejected", *_MEDIA))
_CACHED = tuple(f"{each}_cache_read" for each in ("text", "document", *_MEDIA))
_UNKNOWN = ("other_input", "other_output")
_TO_OUTPUT = frozenset({"reasoning", "plain_output", "other_output"})
_NUMBER = re.compile(r"[-$]?[0-9.,]*[1-9][0-9.,]*([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"[0-9]{1,15}(\.0+)?")
_COSTS = ("cost", "cost_ticks")
_TICKS_PER_NANO = 10
_MAX_DEPTH = 6
_MAX_NAMED = 12


class Style(NamedTuple):
    """How a source counts. Its own total, where it gives one, shows what else it leaves out of input and output."""

    on_top: frozenset[str] = frozenset()
    """The parts that it always leaves out."""
    varies: bool = False
    """Its senders differ, so a part that cannot fit inside its total was left out of it."""
    rest_is_output: bool = False
    """It may leave reasoning out of the output, with only its total to show for it."""
    uncached_media: bool = False
    """Its counts of audio and images are of the uncached ones alone."""
    states_cost: bool = False


class Counts(NamedTuple):
    input: int
    output: int
    parts: dict[str, int]
    nanos: int | None
    unread: list[str]
    unexplained: int
    """How many more tokens the source's total has than its counts."""

    def detail(
        self, tier: str | None = None, long_context: bool = False, on_vertex: bool = False, undated: bool = False
    ) -> dict[str, Any] | None:
        facts = {tokens.UNREAD: self.unread, tokens.VERTEX: on_vertex, UNDATED: undated}
        return tokens.detail(tier, long_context, **self.parts, **facts)


def count_usage(usage: Any, style: Style) -> Counts:
    """Of a JSON object, however it is nested. Two spellings of one kind are one count, but a list's items add up."""
    found: Counter[tuple[str, str]] = Counter()
    unread, nanos = [], None
    for name, value in _leaves(usage, "", 0):
        its, node = meaning(name), {name: value}
        if its.kind in _COSTS and style.states_cost:
            stated = tree.nanos(node, name) if its.kind == "cost" else divide(tree.count(node, name), _TICKS_PER_NANO)
            nanos = stated if nanos is None else nanos
        elif its.kind and its.kind not in (HARMLESS, *_COSTS) and (_is_whole(value) or _must_be_count(name, its)):
            found[its.kind, name] += tree.count(node, name)
        elif its.kind != HARMLESS and _is_figure(value):
            unread.append(name)
            if not its.kind and its.unknown_kind and _is_whole(value):
                found[its.unknown_kind, name] += tree.count(node, name)
    return _settled(((kind, count) for (kind, _), count in found.items()), style, nanos, unread)


def _must_be_count(name: str, its: Meaning) -> bool:
    """Under a bare name such as `cache` or `thinking`, what is no count may be a setting."""
    return name in (INPUT, OUTPUT, "total") or ("token" in its.words and its.kind in (*KINDS, "total"))


def _is_whole(value: Any) -> bool:
    return isinstance(value, str | int | Decimal) and bool(_WHOLE.fullmatch(str(value)))


def _leaves(node: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in node.items() if isinstance(node, dict) else ():
        name = f"{path}{key}"
        if value is None or value == "":
            continue
        items = [value] if isinstance(value, dict) else value if isinstance(value, list) else None
        if items is None or depth == _MAX_DEPTH or not all(isinstance(item, dict) for item in items):
            yield name, value
        elif not value and name.lower().endswith(("tokens", "count")):
            yield name, value  # To be refused, as no count.
        else:
            for item in items:
                label = tree.text(item, "modality", "ttl") if item is not value else None
                inner = {k: v for k, v in item.items() if k not in ("modality", "ttl")}
                yield from _leaves(inner, f"{name}.{label}." if label else f"{name}.", depth + 1)


def _is_figure(value: Any) -> bool:
    """A number other than zero."""
    return (
        bool(_NUMBER.fullmatch(value[:40])) if isinstance(value, str) else type(value) in (int, Decimal) and value != 0
    )


def style_of(titles: Iterable[str]) -> Style:
    """For a table of unknown origin, where only a column's name can show that its tokens come on top."""
    kinds = {its.kind for its in tokens.token_columns(titles).values() if its.kind and its.on_top}
    return Style(frozenset("cache_write" if kind.startswith("cache_write") else kind for kind in kinds))


def row_counter(
    columns: Columns,
    style: Style,
    titles: Iterable[str] | None = None,
    mapped: Iterable[tuple[str, Reader[int | None]]] = (),
) -> Callable[[Cells], Counts]:
    """For a table's token columns, and others that count something: those among `titles`, or else all.

    `mapped` are further kinds, each with the reader of a column whose title need not name it.
    """
    titles = list(columns.header if titles is None else titles)
    meanings = tokens.token_columns(titles)
    known = [(its.kind, columns.count(title)) for title, its in meanings.items() if its.kind] + list(mapped)
    unknown = [
        (title, meaning(title).unknown_kind, columns.header.index(title))
        for title in titles
        if meaning(title).kind is None and (title in meanings or tokens.is_other_count(title))
    ]

    def read(cells: Cells) -> Counts:
        found = [(kind, count) for kind, read_count in known if (count := read_count(cells)) is not None]
        unread = []
        for title, kind, index in unknown:
            if _is_figure(cell := cells[index].strip()):
                unread.append(title)
                whole = cell.replace(",", "")
                found += [(kind, tree.count({title: whole}, title))] if kind and _is_whole(whole) else []
        return _settled(found, style, None, unread)

    return read


def _settled(found: Iterable[tuple[str, int]], style: Style, nanos: int | None, unread: list[str]) -> Counts:
    given: Counter[str] = Counter()
    for kind, count in found:
        given[kind] = given[kind] + count if kind in _UNKNOWN else max(given[kind], count)
    groups = _groups(given)
    on_top = set(style.on_top)
    if "uncached" in given and (INPUT not in given or on_top >= CACHE):
        given[INPUT], on_top = given["uncached"], on_top | CACHE
    elif "uncached" in given and "cache_read" not in given:
        groups["cache_read"] = max(given[INPUT] - given["uncached"] - groups["cache_write"], groups["cache_read"])

    def total_of(side: str) -> int:
        return given[side] + sum(groups[name] for name in on_top if (name in _TO_OUTPUT) == (side == OUTPUT))

    def rest() -> int:
        return max(given["total"] - total_of(INPUT) - total_of(OUTPUT), 0)

    on_top |= _adding_up_to(rest(), {name: count for name, count in groups.items() if count and name not in on_top})
    for names in (("plain_input",), CACHE, ("plain_output",), ("reasoning",)) if style.varies else ():
        if sum(groups[name] for name in names) > total_of(OUTPUT if _TO_OUTPUT.issuperset(names) else INPUT):
            on_top.update(names)
    # Tokens of an unknown kind that show to be no part of input or output cannot be priced as either.
    room = max(total_of(INPUT), total_of(OUTPUT))
    on_top.update([name for name in _UNKNOWN if groups[name] > room or 0 < groups[name] <= rest()])
    parts = _parts(given, groups, total_of(INPUT), style) | {name: groups[name] for name in _UNKNOWN if name in on_top}
    if nanos is not None:  # No count can change a cost that is stated, nor can its split by kind of token.
        unread = [name for name in unread if meaning(name).words & {"cost", INPUT, OUTPUT, "cache"} == {"cost"}]
    return Counts(
        total_of(INPUT), total_of(OUTPUT) + rest() * style.rest_is_output,
        {kind: parts[kind] for kind in KINDS if parts.get(kind)}, nanos,
        [storable(name[:100]) for name in dict.fromkeys(unread)][: _MAX_NAMED + 1], rest() if nanos is None else 0,
    )  # fmt: skip


def _groups(given: Counter[str]) -> Counter[str]:
    """The counts that a source puts inside its input or output, or leaves out, as one."""

    def all_of(kinds: Iterable[str]) -> int:
        return sum(given.get(kind, 0) for kind in kinds)

    groups = Counter({name: given[name] for name in ("reasoning", "tool_input", *_UNKNOWN)})
    groups["cache_read"] = max(given["cache_read"], all_of(_CACHED))
    groups["cache_write"] = max(given["cache_write"], all_of(("cache_write_short", *_LONG_WRITES)))
    groups["plain_input"], groups["plain_output"] = all_of(_PLAIN_INPUTS), all_of(_PLAIN_OUTPUTS)
    return groups


def _adding_up_to(wanted: int, groups: Mapping[str, int]) -> set[str]:
    choices = (some for size in range(1, len(groups) + 1) for some in combinations(groups, size)) if wanted else ()
    return set(next((some for some in choices if sum(map(groups.__getitem__, some)) == wanted), ()))


def _parts(given: Counter[str], groups: Counter[str], total_in: int, style: Style) -> dict[str, int]:
    """Counts that do not overlap, from counts that may."""
    apart = (*_LONG_WRITES, "audio_cache_read", "image_cache_read", "reasoning", *SEARCHES)
    parts = {kind: given[kind] for kind in (*apart, *(f"{each}_output" for each in _MEDIA))}
    parts["cache_read"] = groups["cache_read"] - given["audio_cache_read"] - given["image_cache_read"]
    parts["cache_write"] = groups["cache_write"] - sum(given[kind] for kind in _LONG_WRITES)
    # Few sources say how much of the audio or images was cached. What does not fit beside the cache was.
    room = max(total_in - groups["cache_read"] - groups["cache_write"], 0)
    for each in _MEDIA:
        count = given[f"{each}_input"] + given[f"tool_{each}_input"]
        count -= 0 if style.uncached_media else given[f"{each}_cache_read"]
        parts[f"{each}_input"] = count if count > total_in else min(max(count, 0), room)
        room = max(room - parts[f"{each}_input"], 0)
    return parts


def note_unread(findings: Findings, counts: Counts, style: Style) -> None:
    """Name what a usage holds that is not in its amount, or is there only by an assumption."""
    for name in counts.unread:
        if sum(note.code == "usage_not_read" for note in findings.notes) >= _MAX_NAMED:
            findings.note("more_usage_not_read", "Some rows have still more figures of no known kind.")
        elif "cost" in meaning(name).words:
            findings.note("usage_not_read", f"Some rows have a cost under {quoted(name)}, which is not booked.")
        else:
            text = f"Some rows count {quoted(name)}, which is of no known kind. Their estimate may be off by its price."
            findings.note("usage_not_read", text)
    if counts.unexplained:
        fate = "priced as output, being most likely reasoning" if style.rest_is_output else "not priced"
        findings.note("total_not_explained", f"Some rows' total has tokens that their counts lack. Those are {fate}.")
