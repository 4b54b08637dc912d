"""The segment values that a row gives itself, in a column, a field or a tag.

They travel in its charge's `gl`, as `6000+/ENG/US`, and are checked only when it is booked. A field of their own
would change the fingerprints of held rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any
from urllib.parse import unquote

from veritally.core.codings import SEPARATOR, joined
from veritally.formats import generic, tree
from veritally.formats.charges import Charge, ChargeColumns, Skipped, make_charge
from veritally.formats.columns import Cells, Columns, SegmentNames, column_key, is_blank
from veritally.formats.format import RowReader, TableFormat
from veritally.formats.runs import Run, WithRuns

Values = tuple[str | None, ...]
"""As written, in the segments' order."""
Segments = Sequence[SegmentNames]

TEAM = ("team",)

_MARK = "+/"
_ESCAPES = str.maketrans({"%": "%25", SEPARATOR: "%2F", "+": "%2B"})
_GL = Charge._fields.index("gl")
# In a vendor's export, such a column is likely the vendor's own: `Product` is Copilot, and `Location` a data centre.
_VENDORS_WORDS = frozenset({"product", "location", "region", "project", "workspace", "organization", "service"})


@lru_cache(maxsize=1 << 12)
def folded(gl: str | None, values: Values) -> str | None:
    """The `gl` with these values, which outrank any that it already carries."""
    if not any(values):
        return gl
    typed, earlier = unfolded(gl or "")
    texts = ((new or old or "").translate(_ESCAPES) for new, old in zip_longest(values, earlier))
    return f"{typed}{_MARK}{joined(*texts)}"


def unfolded(gl: str) -> tuple[str, list[str]]:
    """The `gl` as it was given, and the row's values."""
    typed, mark, values = gl.rpartition(_MARK)
    return (typed, list(map(unquote, values.split(SEPARATOR)))) if mark else (gl, [])


def as_written(gl: str) -> str:
    """For a reader."""
    typed, values = unfolded(gl)
    return joined(typed, *values)


def tagged(segments: Segments, *sources: Mapping[str, Any]) -> Values:
    """Each segment's value from the first of these sets of tags or attributes that has one named for it."""
    keyed = [{column_key(name): name for name in tags} for tags in sources if segments]

    def value(segment: SegmentNames) -> str | None:
        for tags, names in zip(sources, keyed, strict=True):
            named = [names[key] for key in map(column_key, segment.titles) if key in names]
            if named and (text := _meant(segment, tree.text(tags, *named))):
                return text
        return None

    return tuple(map(value, segments))


def labels(tags: Any) -> dict[str, str]:
    """Tags that are written as a list, like `["department:ENG"]`."""
    texts = [tag for tag in tags if isinstance(tag, str)] if isinstance(tags, list) else []
    pairs = (tag.partition(":" if ":" in tag else "=") for tag in reversed(texts))
    return {name: value for name, _, value in pairs if value}


def with_group(segments: Segments, values: Values, name: str | None, titles: Iterable[str]) -> Values:
    """Add a vendor's team or cost centre: to the segment with one of these titles, or else to one with such a value."""
    if not (segments and name):
        return values
    keys = set(map(column_key, titles))
    named = [each for each in segments if not keys.isdisjoint(map(column_key, each.titles))]
    taker = next(iter(named or [each for each in segments if each.has_value(name)]), None)
    meant = _meant(taker, name) if taker else None
    return tuple(own or (meant if each is taker else None) for each, own in zip_longest(segments, values))


def with_own_values(columns: Columns, format: TableFormat) -> RowReader:
    """The format's reader, taking values from the columns that are named for segments too."""
    read, of_vendor = format.reader(columns), format is not generic.FORMAT
    segments, vendors = columns.conventions.segments, set(columns.used)
    indexes = [columns.find(*segment.titles) for segment in segments]
    if all(index is None for index in indexes):
        return read
    read_texts = columns.texts(*(segment.titles for segment in segments))
    known_only = [
        of_vendor and index is not None and (index in vendors or column_key(columns.header[index]) in _VENDORS_WORDS)
        for index in indexes
    ]
    columns.findings.segment_titles.update(columns.header[index] for index in indexes if index is not None)

    @lru_cache(maxsize=1 << 12)
    def gl_of(gl: str | None, texts: Values) -> str | None:
        values = zip(segments, texts, known_only, strict=True)
        return folded(gl, tuple(_meant(segment, text, known_only=only) for segment, text, only in values))

    def coded(row: Charge | Skipped, cells: Cells) -> Charge | Skipped:
        if not isinstance(row, Charge):
            return row
        return make_charge((*row[:_GL], gl_of(row.gl, read_texts(cells)), *row[_GL + 1 :]))

    def read_coded(line: int, cells: Cells) -> Charge | Skipped | list[Charge | Skipped]:
        row = read(line, cells)
        return [coded(each, cells) for each in row] if isinstance(row, list) else coded(row, cells)

    if not isinstance(read, WithRuns):
        return read_coded

    def read_run(run: Run) -> ChargeColumns | None:
        found = read.run(run)
        return found and found.having(gl=tuple(map(gl_of, found.gl, run.each(read_texts))))

    return WithRuns(read_coded, read_run)


def _meant(segment: SegmentNames, text: str | None, *, known_only: bool = False) -> str | None:
    """`NA` is no value, unless it is one of the segment's."""
    text = (text or "").strip()
    return text if text and (segment.has_value(text) or not (known_only or is_blank(text))) else None
