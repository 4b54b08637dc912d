"""A row that is sent again stays where it was first booked, so another account on it needs saying."""

from ledger.positions import Dimensions
from veritally.core.errors import Note
from veritally.core.text import counted, quoted
from veritally.formats.own_values import as_written


class OtherAccounts:
    def __init__(self) -> None:
        self._count, self._first = 0, ""

    def compare(self, gl: str, given: Dimensions | str, booked: str, rows: int = 1) -> None:
        """`given` is where the charge would go if it were new, or why its account is unusable."""
        account = as_written(gl) if isinstance(given, str) else given.account
        if account != booked:
            self._count += rows
            self._first = self._first or f"names {quoted(account)} and was booked to {booked}"

    def notes(self) -> list[Note]:
        if not self._count:
            return []
        text = (
            f"The account given was not used for {counted(self._count, 'row')} already in the books: "
            f"{'it' if self._count == 1 else 'the first'} {self._first}. Any difference goes to the account that a row "
            "was first booked to. A reclassification moves it."
        )
        return [Note("account_not_used", text, command="reclassify")]
