"""A failure of the database or the disk, as a message that says what to do."""

import errno

from django.db import DatabaseError, InterfaceError, OperationalError

from veritally.chains import engine
from veritally.core.errors import Unavailable

OUTAGES = (DatabaseError, InterfaceError, OSError)
DISCONNECTED = "database_unreachable"

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite says FULL only for ENOSPC. Past a quota, or when its shared memory cannot grow, it reports a failed write.
_DATABASE_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100")


def explain_outage(error: BaseException, *, in_detail: bool) -> Unavailable:
    """The detail may name hosts and paths, so it is for operators only."""
    state = getattr(error.__cause__, "sqlite_errorname", None) or getattr(error.__cause__, "sqlstate", None) or ""
    detail = _detail(error) if in_detail else ""
    if state in _DATABASE_NO_ROOM or getattr(error, "errno", None) in _NO_ROOM:
        message = f"The disk is full or refuses writes, so nothing was stored. Make room and try again. {detail}"
        return Unavailable(message.strip(), code="disk_full")
    if _is_disconnection(error, state):
        message = f"The database failed to answer, and may be restarting. Try again shortly. {detail}"
        return Unavailable(message.strip(), code=DISCONNECTED)
    if isinstance(error, DatabaseError):
        return engine.explain(error, in_detail=in_detail)
    return Unavailable(detail or "The server could not read or write a file. Its log says which.")


def _is_disconnection(error: BaseException, state: str) -> bool:
    """PostgreSQL's classes 08 and 57P, or no answer from it at all."""
    if isinstance(error, OperationalError) and not engine.is_sqlite():
        return not state or state.startswith(("08", "57P"))
    return isinstance(error, InterfaceError)


def _detail(error: BaseException) -> str:
    if isinstance(error, OSError):
        return f"{error.filename or 'The system says'}: {error.strerror or error}."
    return f"It says: {' '.join(str(error).split())}"
