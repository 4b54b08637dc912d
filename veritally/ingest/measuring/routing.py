"""Which feed a file that names none is measured in, so that next month's log needs no choice."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from veritally.core.errors import InvalidInput
from veritally.core.text import printable, quoted
from veritally.formats import generic
from veritally.formats.titles import month_named
from veritally.ingest.feeds import feed_name
from veritally.ingest.files.memory import header_mark
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.history import active_imports
from veritally.ingest.measuring.choosing import books_spend
from veritally.ingest.models import Import
from veritally.ingest.tables import measuring_feeds
from veritally.tenants.models import Tenant

_UNNAMED = "measured"


def route_to_measuring_feeds(tenant: Tenant, files: Sequence[ReadFile]) -> None:
    """Set the feed of each file that is to be measured, or is like one that was."""
    measuring = measuring_feeds(tenant)
    earlier = list(active_imports(tenant).filter(kind=Import.Kind.FILE, feed__in=measuring).order_by("-seq"))
    for file in files:
        if file.given.feed or file.given.measure is False or not (measuring or file.given.measure):
            continue
        if feed := _feed_for(tenant, file, earlier, measuring):
            file.feed = feed
            file.options |= {"feed": feed} if "feed" in file.options else {}


def _feed_for(tenant: Tenant, file: ReadFile, earlier: list[Import], measuring: list[str]) -> str | None:
    if corrected := next((record for record in earlier if record.seq == file.given.replaces), None):
        return corrected.feed
    is_generic, stem = file.format is generic.FORMAT, _stem(file.name)
    alike = [r for r in earlier if r.format == file.format.name and _header(r.counts) == _header(file.description)]
    if same := [record for record in alike if stem and _stem(record.name) == stem]:
        return same[0].feed
    if not is_generic:
        booked = active_imports(tenant).filter(format=file.format.name).exclude(feed__in=measuring)
        only_measured = len({record.feed for record in alike}) == 1 and not booked.exists()
        return alike[0].feed if only_measured and not books_spend(tenant, file.feed) else None
    # Any table is generic, bills included, so one measured table must not decide for all the others.
    if file.given.measure:
        return None if file.feed in measuring else feed_name(stem or _UNNAMED)
    if file.feed in measuring and file.feed == generic.FORMAT.feed and not alike:
        raise InvalidInput(
            f"{printable(file.name)}: The feed {quoted(file.feed)} only measures, and this is unlike its files. "
            "Name another feed to book it, or choose to measure it.",
            code="feed_measures", option="feed", file=file.name, part=file.preview.key,
        )  # fmt: skip
    if alike and file.feed not in measuring:
        text = f"It has the columns of the measuring feed {quoted(alike[0].feed)} under another name, and is booked."
        file.findings.note("like_measured", f"{text} If it belongs there, name that feed.")
    return None


def _header(source: dict[str, Any]) -> str:
    return header_mark(source.get("columns", ()))


def _stem(name: str) -> str:
    """A file's name without what changes from month to month."""
    words = re.findall(r"[^\W\d_]+", PurePath(name).stem.lower())
    return " ".join(word for word in words if not month_named(word))[:100]
