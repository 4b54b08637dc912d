"""Whether a report's figures can still change."""

from ledger.periods import Periods
from veritally.reports.filters import Filters
from veritally.tenants.reader import Reader


def period_status(reader: Reader, filters: Filters) -> str:
    through = Periods(reader.tenant).lock().through
    if through and filters.end and filters.end <= through:
        return "Closed: these figures cannot change unless a month is reopened"
    if through and (filters.start is None or filters.start <= through):
        return f"Closed through {through}, and open after that"
    return "Open: later postings may change these figures"
