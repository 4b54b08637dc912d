"""Live usage and pulls have no person to make a request, so under strict the rows that would need one are held."""

from collections.abc import Iterable

from ledger.models import TrueUpBasis
from ledger.positions import Dimensions
from ledger.true_ups import StandingTrueUp, standing_true_up
from veritally.decisions.services import Recording
from veritally.formats.charges import Charge
from veritally.ingest.held.queue import Hold
from veritally.ingest.models import HeldRow

# Why a row needs approval.
NEGATIVE, SHIFTING, REPLACING = "negative", "true-up", "replacing"
_WHY = {
    NEGATIVE: "It is negative.",
    SHIFTING: "It would move an approved true-up to another account.",
    REPLACING: "It would replace another feed's spend of that day.",
}


class Screen:
    def __init__(self, write: Recording) -> None:
        self._write = write
        self._true_ups: dict[tuple[str, str], StandingTrueUp | None] = {}
        self.replacing: set[tuple[str, str]] = set()
        """The days and providers on which a row would take the place of another feed's."""

    def passes_all(self, day: str, nanos: Iterable[int], places: Iterable[Dimensions]) -> bool:
        """Whether these new rows need no closer look."""
        return min(nanos) >= 0 and not any(
            (day, place.provider) in self.replacing or self._true_up(place) for place in places
        )

    def hold(self, charge: Charge, nanos: int, place: Dimensions, *, is_new: bool) -> Hold | None:
        """`nanos` is what the row would add. A row that passes is taken to be booked."""
        true_up = self._true_up(place)
        if (charge.day, place.provider) in self.replacing:
            why = REPLACING
        elif nanos < 0 and is_new:
            why = NEGATIVE
        elif true_up and true_up.accounts != {place.account} and true_up.is_offset_by(nanos):
            why = SHIFTING
        else:
            if true_up:
                true_up.arrived_nanos += nanos
            return None
        return Hold(charge, HeldRow.Reason.APPROVAL, f"{_WHY[why]} Accepting it takes a second person.", why)

    def _true_up(self, place: Dimensions) -> StandingTrueUp | None:
        key = place.provider, place.month
        if key not in self._true_ups and TrueUpBasis.book in self._write.books:
            self._true_ups[key] = standing_true_up(self._write.tenant, *key)
        return self._true_ups.get(key)
