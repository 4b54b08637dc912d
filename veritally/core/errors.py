"""The errors and notes that users see. Each names its cause, and whatever raises an error has stored nothing.

Their text suits any interface, so it holds no flag or command. They name what settles them apart from it: an `option`,
by its parameter's name (`date_order`), or a `command` (`held retry`). Each interface words that in its own way.
"""

from typing import Any, NamedTuple, Self


class Note(NamedTuple):
    """What a reader should know about work that succeeded."""

    code: str
    text: str
    option: str | None = None
    command: str | None = None


def with_hint(text: str, hint: str | None) -> str:
    """The hint goes in brackets at the end of the last sentence."""
    return f"{text.removesuffix('.')} ({hint})." if hint else text


class VeritallyError(Exception):
    code = "error"
    http_status = 500

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        option: str | None = None,
        command: str | None = None,
        **details: Any,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.option, self.command = option, command
        self.details = details

    def within(self, place: str, **details: Any) -> Self:
        """The same error, saying first where it arose."""
        message, details = f"{place}: {self.message}", self.details | details
        return type(self)(message, code=self.code, option=self.option, command=self.command, **details)

    def as_json(self, hint: str | None = None) -> dict[str, Any]:
        details = self.details | ({"option": self.option} if self.option else {})
        return {"error": {"code": self.code, "message": with_hint(self.message, hint), "details": details}}


class InvalidInput(VeritallyError):
    """What was given cannot be read, whatever the books hold."""

    code = "invalid_input"
    http_status = 400


class TooLarge(InvalidInput):
    code = "too_large"
    http_status = 413


class Refused(VeritallyError):
    """What was asked is clear, but the books as they stand do not allow it."""

    code = "refused"
    http_status = 409


class NotFound(VeritallyError):
    code = "not_found"
    http_status = 404


class Forbidden(VeritallyError):
    code = "forbidden"
    http_status = 403


class Unavailable(VeritallyError):
    """The database or the disk failed. Trying again may work."""

    code = "unavailable"
    http_status = 503


class Waiting(Exception):
    """No error: the write is stored as a request, and is carried out when a second person approves it."""

    http_status = 202

    def __init__(self, request: int, effect: str, body: dict[str, Any]) -> None:
        self.message = f"Request {request} waits for a second person: {effect}"
        super().__init__(self.message)
        self.request, self._body = request, body

    def as_json(self) -> dict[str, Any]:
        return self._body | {"message": self.message}
