"""Taking in an uploaded people list, and showing the list as it stands."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ledger.accounts import Chart
from ledger.models import Assignment, Segment
from ledger.people import KINDS, Line, histories, key_of, stored_lines, value_on
from veritally.core.codings import NO_VALUE
from veritally.core.errors import InvalidInput, Note, Refused
from veritally.core.text import counted, quoted
from veritally.decisions.services import recording
from veritally.formats.readers.lists import Row, UploadedList, read_list
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

NEW_SPEND_ONLY = "It codes spend that is booked from now on. Spend already booked moves only by a reclassification."

_PRINCIPAL = ("principal", "email", "user", "work email", "email address", "employee email", "user email")
_NAMES = dict(zip(KINDS, (_PRINCIPAL, ("agent",)), strict=True))
_FROM = ("from", "from date", "valid from", "effective", "effective from", "effective date", "transfer date")


@dataclass(frozen=True)
class PeopleImport:
    rows: int
    added: int
    changed: int
    unchanged: int
    """These three count principals and agents."""
    notes: list[Note]

    @property
    def sentence(self) -> str:
        counts = f"{self.added:,} new, {self.changed:,} changed and {self.unchanged:,} as before"
        return f"The people list took {counted(self.rows, 'row')}. Of their names, {counts}. {NEW_SPEND_ONLY}"

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"notes": [note.text for note in self.notes]}


class Person(NamedTuple):
    """A principal's or an agent's values, from a day on."""

    kind: str
    name: str
    starts: str | None
    segments: dict[str, str | None]


def import_people(tenant: Tenant, actor: Actor, *, data: bytes) -> PeopleImport:
    """Each row replaces what the list said of its name from its day on, in the segments that it fills."""
    actor.require(Permission.MANAGE)
    listed = read_list(data, [title for titles in _NAMES.values() for title in titles])
    with recording(tenant, actor, "people.import", only_if_written=True) as write:
        given, stored = _lines(listed, Chart(tenant)), stored_lines(tenant)
        before, after, notes = histories(stored), histories([*stored, *given]), list(listed.notes)

        def said(history: list[Line]) -> dict[str | None, str | None]:
            return {line.starts: line.value for line in history}

        both = {
            (line.key, line.segment): [said(each.get(line.key, {}).get(line.segment, [])) for each in (before, after)]
            for line in given
        }
        news = {pair for pair, (old, new) in both.items() if old != new}
        write.add(Assignment, [line._asdict() for line in given if (line.key, line.segment) in news])
        if dropped := {key for (key, _), (old, new) in both.items() if old.keys() - new.keys()}:
            example = quoted(next(line.name for line in given if line.key in dropped))
            text = f"It replaces later dates that the list had for {counted(len(dropped), 'name')}, such as {example}."
            notes.append(Note("dates_replaced", text))
        if unused := listed.unused():
            notes.append(Note("not_used", f"Columns not used: {', '.join(map(quoted, unused[:20]))}."))
        named, touched = {line.key for line in given}, {key for key, _ in news}
        counts = len(touched - before.keys()), len(touched & before.keys()), len(named - touched)
        done = PeopleImport(len(listed.rows), *counts, notes)
        write.result = done.as_json()
    return done


def _lines(listed: UploadedList, chart: Chart) -> list[Line]:
    """By date, so that none replaces a later one of the same file."""
    if not chart.segments:
        raise Refused(
            "A people list gives segments their values, and there is no segment yet.", command="segment create"
        )
    segments = [segment for segment in chart.segments if listed.title(segment.key, segment.name)]
    if not segments:
        keys = " or ".join(quoted(segment.key) for segment in chart.segments)
        raise listed.refusal(f"the header has no column for a segment: {keys}")
    found: dict[tuple[int, str, str | None], tuple[Line, int]] = {}
    for row in listed.rows:
        names = [(kind, name) for kind, titles in _NAMES.items() if (name := row.text(*titles))]
        if len(names) != 1:
            raise row.refusal(f"it names {'both a principal and an agent. Give one' if names else 'nobody'}")
        (kind, name), day = names[0], row.day(*_FROM, or_month=True)
        filled = [(segment, text) for segment in segments if (text := row.text(segment.key, segment.name))]
        if not filled:
            raise row.refusal(f"it gives {quoted(name)} no value. Write {NO_VALUE} for none", segments[0].key)
        for segment, text in filled:
            value = _code(chart, segment, text, row)
            line = Line(key_of(kind, name), kind, name, segment.key, value, str(day) if day else None)
            first, number = found.setdefault((line.key, line.segment, line.starts), (line, row.line))
            if first.value != value:
                when = "from the same day" if day else 'with no date. Say from when each holds, in a column "from"'
                raise row.refusal(
                    f"line {number} gives {quoted(name)} another value, {when}", segment.key, segment.name
                )
    return sorted((line for line, _ in found.values()), key=lambda line: line.starts or "")


def _code(chart: Chart, segment: Segment, text: str, row: Row) -> str | None:
    try:
        return None if text == NO_VALUE else chart.value(segment, text).code
    except InvalidInput as error:
        raise row.refusal(error.message, segment.key, segment.name) from None


def people(reader: Reader, containing: str = "") -> list[Person]:
    """By name and date."""
    tenant = reader.whole_books
    keys, found = [segment.key for segment in Chart(tenant).segments], list[Person]()
    for by_segment in histories(stored_lines(tenant)).values():
        lines = [line for history in by_segment.values() for line in history]
        kind, name = lines[-1].kind, lines[-1].name
        for starts in {line.starts for line in lines} if containing.strip().casefold() in name.casefold() else ():
            values = {key: value_on(by_segment.get(key, []), starts or "") for key in keys}
            found.append(Person(kind, name, starts, values))
    return sorted(found, key=lambda person: (person.name.casefold(), person.kind, person.starts or ""))
