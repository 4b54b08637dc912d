"""What `close` says of what one person did alone."""

from typing import Any

from veritally.cli.context import Context, table
from veritally.closing.review import acted_alone, always_single_person
from veritally.core.text import counted


def review(context: Context, month: str) -> tuple[dict[str, Any], list[str]]:
    """What it adds to the JSON object, and to the lines for a reader."""
    acts = acted_alone(context.reader.whole_books, month)
    body = {"acted_alone": [act.as_json() for act in acts]}
    if not acts:
        return body, []
    if always_single_person(context.reader.whole_books):
        return body, [f"\nSingle-person mode: {counted(len(acts), 'change', 'changes')} had no second person."]
    rows = [(act.decision, act.when[:10], act.who, act.what, act.amounts_text) for act in acts]
    return body, [
        "\nDone by one person",
        table(["Decision row", "When", "Who", "What", "Amount"], rows, numbers=["Amount"]),
    ]
