"""Whether a feed books or only measures. It never changes from one to the other while it has rows."""

from veritally.core.errors import Refused
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import FeedDay, Import, MeasuringFeed
from veritally.ingest.tables import BOOKED, MEASURED, Tables, tables_of
from veritally.tenants.models import Tenant


def tables_for(tenant: Tenant, feed: str, measure: bool | None) -> Tables:
    """With None, the feed does as it did before. Call it under the tenant lock."""
    tables = tables_of(tenant, feed)
    if tables is MEASURED and measure is False:
        raise Refused(
            f"The feed {quoted(feed)} only measures. To book this, name another feed, or undo that feed's imports.",
            code="feed_measures",
            option="feed",
        )
    if tables is BOOKED and measure and books_spend(tenant, feed):
        raise Refused(
            f"The feed {quoted(feed)} has booked or held spend, so it cannot only measure. "
            "Name another feed for this, or undo that feed's imports.",
            code="feed_books",
            option="feed",
        )
    return MEASURED if measure else tables


def books_spend(tenant: Tenant, feed: str) -> bool:
    """Held rows count, as they were sent to be booked."""
    standing = FeedDay.of(tenant).filter(feed=feed, standing=True)
    return standing.exists() or open_held_rows(tenant).filter(feed=feed).exists()


def mark(write: Recording, feed: str) -> None:
    """Each file says so anew, so that the feed measures until the last of them is undone."""
    write.add(MeasuringFeed, [{"feed": feed}])


def mark_live(write: Recording, feed: str) -> None:
    """Live usage cannot be undone, so it need say so only once."""
    imports = Import.of(write.tenant).values("decision")
    if not MeasuringFeed.of(write.tenant).filter(feed=feed).exclude(decision__in=imports).exists():
        mark(write, feed)
