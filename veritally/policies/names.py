"""When two spellings are one name to a budget."""

import re
import unicodedata

# Drawn as nothing, though Unicode classes them as marks, letters or symbols: fillers, selectors and the blank braille.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u2800\u3164"
    "\ufe00-\ufe0f\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff]"
)


def plain_name(name: str | None) -> str | None:
    """The name as a page shows it: without invisible characters or spare spaces, in one Unicode form. Case counts."""
    if name is None:
        return None
    if name.isascii() and name.isprintable():
        return " ".join(name.split())
    visible = (
        char for char in _BLANK.sub("", name) if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf")
    )
    return " ".join(unicodedata.normalize("NFKC", "".join(visible)).split())


def same_name(one: str | None, other: str | None) -> bool:
    return one == other or plain_name(one) == plain_name(other)
