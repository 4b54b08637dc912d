"""A tenant's segments, such as department, and their values. Neither is ever removed, since codings name them."""

import re

from ledger.accounts import CODE, Chart
from ledger.models import Segment, SegmentValue
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, Refused
from veritally.core.text import quoted, required_text
from veritally.decisions.services import recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_SEGMENTS, MAX_VALUES = 4, 2000

_KEY = re.compile(r"[a-z][a-z0-9_]{0,29}")
# A segment's key names a column in files and a grouping in reports, beside these.
_TAKEN = frozenset(
    {*DIMENSIONS, "account", "amount", "cost", "currency", "date", "from", "gl", "id", "month", "timestamp", "weight"}
)


def create_segment(tenant: Tenant, actor: Actor, *, key: str, name: str = "", required: bool = False) -> Segment:
    actor.require(Permission.MANAGE)
    key = re.sub("[ -]", "_", key.strip().lower())
    if not _KEY.fullmatch(key):
        raise InvalidInput(f"A segment's key is a word of up to 30 letters, such as department, not {quoted(key)}.")
    if key in _TAKEN:
        raise InvalidInput(f"{quoted(key)} already means something in files and reports. Choose another key.")
    name = required_text(name.strip() or key.replace("_", " ").capitalize(), "segment's name", 100)
    with recording(tenant, actor, "segment.create") as write:
        chart = Chart(tenant)
        if existing := chart.find_segment(key) or chart.find_segment(name):
            raise Refused(f"There is already a segment {existing.name}.")
        if len(chart.segments) >= MAX_SEGMENTS:
            raise Refused(f"A tenant has at most {MAX_SEGMENTS} segments.")
        segment = Segment(tenant=tenant, place=len(chart.segments) + 1, key=key, name=name, required=required)
        segment.save()
        write.state |= segment.state()
    return segment


def add_value(
    tenant: Tenant, actor: Actor, *, segment: str, code: str, name: str = "", erp_name: str = ""
) -> SegmentValue:
    actor.require(Permission.MANAGE)
    code = code.strip()
    if not CODE.fullmatch(code):
        raise InvalidInput(f"A value's code is up to 20 letters, digits, dots or dashes, not {quoted(code)}.")
    name = required_text(name.strip() or code, "value's name", 100)
    erp_name = required_text(erp_name, "name in the ERP", 200) if erp_name.strip() else ""
    with recording(tenant, actor, "segment.add") as write:
        chart = Chart(tenant)
        found = chart.segment(segment)
        values = chart.values(found)
        if existing := next((each for each in values.values() if each.code.casefold() == code.casefold()), None):
            raise Refused(f"{found.name} already has the value {existing.label}.")
        if len(values) >= MAX_VALUES:
            raise Refused(f"A segment has at most {MAX_VALUES:,} values. Keep customers and end users as principals.")
        value = SegmentValue(tenant=tenant, segment=found.key, code=code, name=name, erp_name=erp_name)
        value.save()
        write.state |= value.state()
    return value
