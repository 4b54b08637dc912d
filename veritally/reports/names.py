"""What an agent, a principal or a model is called, in a report and in a page's address."""

ROUNDING_NAME = "(rounding)"


def name_of(dimension: str, value: str | None) -> str:
    """`(no agent)` for an unknown value. A real name that reads like one of our own stands in quotation marks."""
    if value is None:
        return f"(no {dimension})"
    return f'"{value}"' if _reads_like_ours(dimension, value) else value


def value_named(dimension: str, name: str) -> str:
    """The inverse of `name_of`, with "" for an unknown value."""
    if name == name_of(dimension, None):
        return ""
    return name[1:-1] if name.startswith('"') and _reads_like_ours(dimension, name) else name


def _reads_like_ours(dimension: str, text: str) -> bool:
    return text.strip('"') in (name_of(dimension, None), ROUNDING_NAME)
