"""Measured rows are matched, priced and held as booked ones are, and stored apart."""

from collections.abc import Collection

from ledger.positions import Dimensions
from veritally.ingest.booking.batches import Booking
from veritally.ingest.loading.preparing import Caller
from veritally.ingest.models import MeasuredUsage
from veritally.ingest.tables import MEASURED, Tables


class MeasuredBooking(Booking):
    usage = MeasuredUsage

    def _placed(self, day: str, callers: Collection[Caller]) -> list[Dimensions | str]:
        """The row's own `gl` takes the policy's place, so that it can be coded again."""
        found = zip(super()._placed(day, callers), callers, strict=True)
        return [place if isinstance(place, str) else place._replace(policy=caller[-1]) for place, caller in found]


def booking_for(tables: Tables) -> type[Booking]:
    return MeasuredBooking if tables is MEASURED else Booking
