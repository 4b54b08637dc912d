"""A tenant's segments, such as department, and their values. Neither is ever removed, since codings name them."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ledger.accounts import CODE, Chart
from ledger.models import Segment, SegmentValue
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, Refused
from veritally.core.text import quoted, required_text
from veritally.decisions.services import Recording, recording
from veritally.formats.columns import column_key
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_SEGMENTS, MAX_VALUES = 4, 2000

_KEY = re.compile(r"[a-z][a-z0-9_]{0,29}")
# A segment's key names a column in files and a grouping in reports, beside these.
_TAKEN = frozenset(
    {*DIMENSIONS, "account", "amount", "cost", "currency", "date", "from", "gl", "id", "month", "timestamp", "weight"}
)
_LINE_CHARS = 2000

Check = Callable[[Recording, Chart, dict[str, Any]], None]
"""Sees the cleaned arguments of a change before it is made."""


class NewValue(NamedTuple):
    code: str
    name: str
    erp_name: str


def create_segment(
    tenant: Tenant, actor: Actor, *, key: str, name: str = "", required: bool = False, check: Check | None = None
) -> Segment:
    """Interfaces come through `adjustments.settings`, whose `check` guards what the others would lose to it."""
    actor.require(Permission.MANAGE)
    key = re.sub("[ -]", "_", key.strip().lower())
    if not _KEY.fullmatch(key):
        raise InvalidInput(f"A segment's key is a word of up to 30 letters, such as department, not {quoted(key)}.")
    with recording(tenant, actor, "segment.create") as write:
        chart = Chart(tenant)
        key, name = _free_name(chart, key), _free_name(chart, name.strip() or key.replace("_", " ").capitalize())
        if len(chart.segments) >= MAX_SEGMENTS:
            raise Refused(f"A tenant has at most {MAX_SEGMENTS} segments.")
        if check:
            check(write, chart, {"key": key, "name": name, "required": required})
        segment = Segment(tenant=tenant, place=len(chart.segments) + 1, key=key, name=name, required=required)
        segment.save()
        write.state |= segment.state()
    return segment


def change_segment(
    tenant: Tenant, actor: Actor, *, key: str, name: str | None, required: bool | None, check: Check
) -> Segment:
    """None leaves a thing as it is. Interfaces come through `adjustments.settings`, whose `check` guards a new name."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "segment.change", only_if_written=True) as write:
        chart = Chart(tenant)
        segment = chart.segment(key)
        before = segment.state()
        if name is not None and (name := _free_name(chart, name, segment)) != segment.name:
            check(write, chart, {"key": segment.key, "name": name, "required": required})
            segment.name = name
        segment.required = segment.required if required is None else required
        if segment.state() != before:
            segment.save()
            write.inputs, write.state = {"old": before}, segment.state()
    return segment


def _free_name(chart: Chart, name: str, own: Segment | None = None) -> str:
    """Columns are found by a segment's key or name, whatever their spacing."""
    name = required_text(name, "segment's name", 100)
    if column_key(name) in _TAKEN:
        raise InvalidInput(f"{quoted(name)} already means something in files and reports. Choose another word.")
    for other in chart.segments:
        if other != own and column_key(name) in (column_key(other.key), column_key(other.name)):
            raise Refused(f"There is already a segment {other.name}.")
    return name


def add_value(
    tenant: Tenant, actor: Actor, *, segment: str, code: str, name: str = "", erp_name: str = ""
) -> SegmentValue:
    return add_values(tenant, actor, segment=segment, values=[_cleaned(code, name, erp_name)], again=False)[0]


def add_values(
    tenant: Tenant, actor: Actor, *, segment: str, values: Sequence[NewValue], again: bool = True
) -> list[SegmentValue]:
    """All or none. With `again`, one that the segment already has under the same names is passed over."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "segment.add", only_if_written=True) as write:
        chart, added = Chart(tenant), []
        found = chart.segment(segment)
        by_code = {code.casefold(): value for code, value in chart.values(found).items()}
        for new in values:
            value = SegmentValue(tenant=tenant, segment=found.key, **new._asdict())
            if (existing := by_code.setdefault(new.code.casefold(), value)) is value:
                added.append(value)
                write.state |= value.state()
            elif not again or new.name not in (existing.name, new.code) or new.erp_name not in (existing.erp_name, ""):
                raise Refused(f"{found.name} already has the value {existing.label}.")
        if len(by_code) > MAX_VALUES:
            raise Refused(f"A segment has at most {MAX_VALUES:,} values. Keep customers and end users as principals.")
        SegmentValue.of(tenant).bulk_create(added)
    return added


def pasted_values(text: str) -> list[NewValue]:
    """A line for each: its code, name and name in the ERP, apart by tabs as from a spreadsheet, or as in CSV."""
    values, marks = list[NewValue](), "\t" if "\t" in text else ",;"
    for number, line in enumerate(text.splitlines(), 1):
        mark = next((char for char in line if char in marks), marks[0])
        cells = [cell.strip() for cell in next(csv.reader([line[:_LINE_CHARS]], delimiter=mark, skipinitialspace=True))]
        if not any(cells) or (not values and column_key(cells[0]) == "code"):
            continue
        try:
            if any(cells[3:]):
                raise InvalidInput("It has more than a code and two names. Put quotes around a name that has a comma.")
            values.append(_cleaned(*cells[:3]))
        except InvalidInput as error:
            raise error.within(f"Line {number}") from None
    if not values:
        raise InvalidInput("Give at least one value, such as: ENG, Engineering")
    return values


def change_value(
    tenant: Tenant, actor: Actor, *, segment: str, code: str, name: str | None, erp_name: str | None, check: Check
) -> SegmentValue:
    """As `change_segment`."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "segment.rename", only_if_written=True) as write:
        chart = Chart(tenant)
        value = chart.value(chart.segment(segment), code)
        new = _cleaned(
            value.code, value.name if name is None else name, value.erp_name if erp_name is None else erp_name
        )
        if new != (value.code, value.name, value.erp_name):
            check(write, chart, {"segment": value.segment, **new._asdict()})
            write.inputs = {"old": value.state()}
            value.name, value.erp_name = new.name, new.erp_name
            value.save()
            write.state |= value.state()
    return value


def suggested_code(text: str) -> str:
    """For a value that a file names in words."""
    return text if CODE.fullmatch(text) else "-".join(re.findall("[0-9A-Z]+", text.upper()))[:20].rstrip("-")


def _cleaned(code: str, name: str = "", erp_name: str = "") -> NewValue:
    if not CODE.fullmatch(code := code.strip()):
        raise InvalidInput(f"A value's code is up to 20 letters, digits, dots or dashes, not {quoted(code)}.")
    name = required_text(name.strip() or code, "value's name", 100)
    return NewValue(code, name, required_text(erp_name, "name in the ERP", 200) if erp_name.strip() else "")
