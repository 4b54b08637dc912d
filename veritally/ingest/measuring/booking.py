"""Measured rows are matched, priced and held as booked ones are, and stored apart."""

from ledger.positions import Dimensions
from veritally.ingest.booking.batches import Booking
from veritally.ingest.models import MeasuredUsage
from veritally.ingest.tables import MEASURED, Tables


class MeasuredBooking(Booking):
    usage = MeasuredUsage

    def _attribute(
        self, day: str, caller: tuple[str, str | None, str | None, str | None, str | None]
    ) -> Dimensions | str:
        """The row's own `gl` takes the policy's place, so that it can be coded again."""
        found = super()._attribute(day, caller)
        return found if isinstance(found, str) else found._replace(policy=caller[-1])


def booking_for(tables: Tables) -> type[Booking]:
    return MeasuredBooking if tables is MEASURED else Booking
