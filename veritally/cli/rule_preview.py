"""A preview of new rules, as a command prints it."""

from collections.abc import Iterator

from veritally.cli.context import worded
from veritally.core.money import figure_text
from veritally.core.text import printable
from veritally.reports.queries.rule_preview import RulePreview

NOTHING_STORED = "This was a dry run, so nothing was stored."


def preview_lines(preview: RulePreview, currency: str) -> Iterator[str]:
    for new in preview.new:
        yield printable(f"Rule {new.place} of {preview.out_of}. {new.rule}.")
        yield f"  Of the spend booked so far, it would have taken {figure_text(new.cents, currency)} {currency}."
        for shares, words in ((new.taken, "from"), (new.kept, "is matched first by")):
            yield from (printable(f"    {figure_text(cents, currency)} {words} {other}") for other, cents in shares)
        yield from (printable(f"  Warning: {warning}") for warning in new.warnings)
    yield from map(worded, preview.notes)
