"""Deleting the blocks that an import did not publish, because it was refused, found them outdated or was killed."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import F, Max, Min

from veritally.blocks.models import SPAN, Block, IdentityKey, Row
from veritally.chains import engine
from veritally.core.batches import batched

_BLOCKS_AT_ONCE, _KEYS_AT_ONCE = 10, 50_000


def clear_abandoned_blocks() -> None:
    """An import holds its claim for as long as its process lives."""
    for load in set(Block.all_tenants.filter(decision=None).values_list("load", flat=True)):
        with engine.claim(load) as claimed:
            if claimed:
                delete_unpublished(load)


def delete_unpublished(load: int) -> None:
    """In short transactions, and the blocks last, so that a kill in between leaves the rest to be found."""
    unpublished = Block.all_tenants.filter(load=load, decision=None)
    if not unpublished.exists():
        return
    unpublished.update(abandoned=True)
    keys = IdentityKey._default_manager.alias(block=F("row") / SPAN).filter(block__in=unpublished.values("id"))
    span = keys.aggregate(first=Min("id"), last=Max("id"))
    for first in range(span["first"], span["last"] + 1, _KEYS_AT_ONCE) if span["first"] else ():
        keys.filter(id__range=(first, first + _KEYS_AT_ONCE - 1)).delete()
        engine.give_way()
    for some in batched(list(unpublished.values_list("id", flat=True)), _BLOCKS_AT_ONCE):
        _delete(some)
        engine.give_way(seconds=0.01)


@transaction.atomic
def _delete(blocks: Collection[int]) -> None:
    for block in blocks:
        Row._default_manager.filter(id__range=(block * SPAN, block * SPAN + SPAN - 1)).delete()
    Block.all_tenants.filter(id__in=blocks).delete()
