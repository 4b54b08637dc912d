"""The held rows that a person has chosen."""

from collections.abc import Iterable

from django.db.models import QuerySet

from veritally.core.errors import InvalidInput, NotFound
from veritally.ingest.models import HeldRow


def check_chosen(chosen: set[int], among: QuerySet[HeldRow], what: str) -> None:
    if missing := chosen - set(among.values_list("seq", flat=True)):
        raise NotFound(f"Row {min(missing)} is not {what}.")
    if not chosen:
        raise InvalidInput("No held rows were chosen.")


def as_runs(seqs: Iterable[int]) -> list[list[int]]:
    """The first and last of each unbroken run, so that a request for a whole queue stays small."""
    runs: list[list[int]] = []
    for seq in sorted(seqs):
        if runs and runs[-1][1] == seq - 1:
            runs[-1][1] = seq
        else:
            runs.append([seq, seq])
    return runs


def in_runs(runs: Iterable[list[int]]) -> list[int]:
    return [seq for first, last in runs for seq in range(first, last + 1)]
