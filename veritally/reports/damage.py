"""Reports over books that were edited outside Veritally. SQLite lets a column hold a value of any type."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DatabaseError, DataError

from veritally.core.errors import Refused, VeritallyError


def _may_be_an_overflow(error: DatabaseError) -> bool:
    """An edited figure can be too large to add up. SQLite has only its general code for that."""
    return isinstance(error, DataError) or getattr(error.__cause__, "sqlite_errorname", None) == "SQLITE_ERROR"


@contextmanager
def naming_damage(verify: Callable[[], Sequence[Mapping[str, Any]]]) -> Iterator[None]:
    """If the report fails and `verify` finds altered records, name the first. Any other failure stays as it is."""
    try:
        yield
    except (VeritallyError, OSError):
        raise
    except Exception as error:
        if isinstance(error, DatabaseError) and not _may_be_an_overflow(error):
            raise
        altered = [problem for problem in verify() if problem["code"] != "missing_guard"]
        if not altered:
            raise
        # The frames hold half-read cursors, which must close before the connection does.
        traceback.clear_frames(error.__traceback__)
        raise Refused(
            f"These books fail verification, and hold a value that cannot be read. {altered[0]['message']} "
            "Restore the database from a backup.",
            code="unreadable_record",
        ) from error
