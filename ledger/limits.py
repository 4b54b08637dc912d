"""Reading a viewer's limit as it is typed, against the tenant's segments."""

from ledger.accounts import Chart
from ledger.models import Segment
from veritally.core.errors import InvalidInput
from veritally.core.limits import Limit
from veritally.core.text import quoted
from veritally.tenants.models import Tenant


def parse_limit(tenant: Tenant, *texts: str) -> Limit:
    """Each text is like `department=ENG, Sales; region=US`. A value that only one segment has needs no key."""
    chart = Chart(tenant)
    codes: dict[str, set[str]] = {}
    for clause in (clause for text in texts for clause in text.strip().rstrip(";,").split(";")):
        named = None
        for item in clause.split(","):
            key, is_keyed, value = (part.strip() for part in item.rpartition("="))
            named = chart.segment(key) if is_keyed else named
            if not value:
                raise InvalidInput("A limit lacks a value. Write it like department=SALES.")
            segment = named or _segment_with(chart, value)
            codes.setdefault(segment.key, set()).add(chart.value(segment, value).code)
    return {key: sorted(codes[key]) for key in sorted(codes)}


def _segment_with(chart: Chart, value: str) -> Segment:
    found = [segment for segment in chart.segments if chart.has_value(segment, value)]
    if len(found) > 1:
        raise InvalidInput(f"Several segments have {quoted(value)}. Say which, as in {found[0].key}={value}.")
    if not found:
        raise InvalidInput(f"No segment has a value {quoted(value)}.", code="unknown_value", command="segment list")
    return found[0]
