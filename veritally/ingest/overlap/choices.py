"""What can be done about an overlap, and what was chosen before between two feeds."""

import json
from enum import StrEnum
from typing import NamedTuple

from veritally.ingest.history import imports_not_undone
from veritally.tenants.models import Tenant

ASK = "ask"
"""Stored in place of a choice that is to be forgotten."""


class Choice(StrEnum):
    POST = "post"
    CHECK = "check"
    REPLACE = "replace"

    @property
    def done(self) -> str:
        """What becomes of a file that overlaps another feed."""
        return {"post": "posted as well", "check": "kept only for reconciling", "replace": "posted in its place"}[self]


class Remembered(NamedTuple):
    """What becomes of the feed's spend where it overlaps the other's."""

    feed: str
    other: str
    choice: Choice
    made_in: int
    """The import's number."""


def all_remembered(tenant: Tenant) -> list[Remembered]:
    """The latest choice for each pair of feeds, whichever of the two it was made for."""
    latest: dict[frozenset[str], Remembered] = {}
    records = imports_not_undone(tenant).exclude(overlapped="{}").order_by("seq")
    for seq, feed, overlapped in records.values_list("seq", "feed", "overlapped"):
        for other, choice in json.loads(overlapped).items():
            if choice == ASK:
                latest.pop(frozenset([feed, other]), None)
            else:
                latest[frozenset([feed, other])] = Remembered(feed, other, Choice(choice), seq)
    return sorted(latest.values())


def remembered_choices(tenant: Tenant, feed: str) -> dict[str, Choice]:
    """The choice between this feed and each other. Posting both holds in either direction."""
    choices = {}
    for each in all_remembered(tenant):
        if each.feed == feed:
            choices[each.other] = each.choice
        elif each.other == feed and each.choice == Choice.POST:
            choices[each.feed] = each.choice
    return choices
