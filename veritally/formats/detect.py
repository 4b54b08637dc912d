"""Telling a table's format from its header."""

from collections.abc import Set

from veritally.core.errors import InvalidInput
from veritally.formats import anthropic_cost, generic, openai_cost, openrouter
from veritally.formats.format import Format

_VENDORS = (openai_cost.FORMAT, anthropic_cost.FORMAT, openrouter.FORMAT)
FORMATS = {format.name: format for format in (generic.FORMAT, *_VENDORS)}

# Exports that have no parser. Some would pass for the generic table, and be booked wrongly.
_UNSUPPORTED = (
    ({"date", "kind", "maxmode"}, "a Cursor usage export"),
    ({"date", "kind", "cacheread"}, "a Cursor usage export"),
    ({"date", "kind", "totaltokens"}, "a Cursor usage export"),
    ({"starttime", "nummodelrequests"}, "OpenAI's usage export, which has no costs"),
    ({"usagedateutc", "usageoutputtokens"}, "Anthropic's token export, which has no costs"),
    ({"billedcost", "chargeperiodstart"}, "a FOCUS cloud bill"),
    ({"traceid", "totalcost"}, "a Langfuse export"),
    ({"date", "spend", "successfulrequests"}, "a LiteLLM daily export"),
)

SUPPORTED = (
    "Veritally reads CSV files: OpenAI's and Anthropic's cost exports, OpenRouter's activity export, "
    'and any table with a "date" or "timestamp" column and a "cost" column.'
)


def detect(keys: Set[str]) -> Format | None:
    """The format whose header has these column keys, or None if they are not a header."""
    claimed = [format for format in _VENDORS if format.claims(keys)]
    if len(claimed) > 1:
        names = " and ".join(format.name for format in claimed)
        raise InvalidInput(f"The columns fit both {names}. Choose the format (--format).")
    if claimed:
        return claimed[0]
    for signature, what in _UNSUPPORTED:
        if signature <= keys:
            raise InvalidInput(f"This looks like {what}. {SUPPORTED}", code="unsupported_format")
    return generic.FORMAT if generic.FORMAT.claims(keys) else None
