"""Users' text on its way in, and in messages."""

import re

from veritally.core.errors import InvalidInput

MAX_NAME_CHARS = 500
MAX_REASON_CHARS = 2000

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which no database stores alike. Nothing else changes."""
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def quoted(text: str) -> str:
    """A value as a message cites it."""
    return f'"{printable(text[:60])}{"…" if len(text) > 60 else ""}"'


def required_text(text: str, what: str, max_chars: int = MAX_NAME_CHARS) -> str:
    """Text that someone typed for a field that must not be empty."""
    text = storable(text).strip()
    if not text:
        raise InvalidInput(f"The {what} must not be empty.")
    if len(text) > max_chars:
        raise InvalidInput(f"The {what} is longer than {max_chars:,} characters.")
    return text


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
