"""The errors that users see. Each names its cause, and whatever raises one has stored nothing."""

from typing import Any


class VeritallyError(Exception):
    code = "error"
    http_status = 500

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.details = details

    def as_json(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": self.message, "details": self.details}}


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
