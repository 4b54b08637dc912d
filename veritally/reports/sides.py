"""Which sides of the postings a report counts. Every narrowing by account or by segment value is made here."""

from collections.abc import Iterable

from django.db.models import Q, TextField, Value
from django.db.models.functions import Concat, Left, StrIndex
from django.db.models.lookups import In

from ledger.accounts import Chart
from ledger.models import Account
from veritally.core.codings import NO_VALUE, SEPARATOR, account_of, filled, selects, with_value
from veritally.reports.filters import Filters
from veritally.tenants.reader import Reader, has_value


class Sides:
    """The codings that a filter selects, on any account or only on those `among`.

    Only spend has segments, so a segment filter leaves out clearing, prepaid and the like, even one for "no value".
    The reader's limit narrows it too, whatever the filter says.
    """

    def __init__(self, reader: Reader, filters: Filters, among: Iterable[Account] | None = None) -> None:
        self.pattern, self._reader = filters.account or "", reader
        self._accounts = None if among is None else {account.code for account in among}
        if filters.segments:
            chart = Chart(reader.tenant)
            self._keep_to({account.code for account in chart.bearers()})
            for key, code in filters.segments.items():
                self.pattern = filled(with_value(chart.segment(key).place, code or NO_VALUE), self.pattern)
        if account := account_of(self.pattern):
            self._keep_to({account})

    def _keep_to(self, accounts: set[str]) -> None:
        self._accounts = accounts if self._accounts is None else self._accounts & accounts

    def __contains__(self, coding: str) -> bool:
        on_account = self._accounts is None or account_of(coding) in self._accounts
        return on_account and selects(self.pattern, coding) and self._reader.sees(coding)

    def on(self, column: str) -> Q:
        """Selects the rows that have such a coding in this column."""
        found = self._reader.seen_in(column)
        if self._accounts is not None:
            ended = Concat(column, Value(SEPARATOR), output_field=TextField())
            account = Left(ended, StrIndex(ended, Value(SEPARATOR)), output_field=TextField())
            found &= Q(In(account, [code + SEPARATOR for code in sorted(self._accounts)]))
        for place, code in enumerate(self.pattern.split(SEPARATOR)[1:], 1):
            if code == NO_VALUE:
                found &= ~Q(**{f"{column}__regex": f"^([^/]*/){{{place}}}[^/]"})
            elif code:
                found &= has_value(column, place, [code])
        return found
