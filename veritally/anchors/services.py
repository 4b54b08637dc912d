"""Stamping the decision chain's head, and taking receipts on to a Bitcoin block. The tenant lock is never taken."""

import logging
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from veritally.anchors import receipts
from veritally.anchors.models import CLOCK_SLACK, Anchor, Stamp, StampFailure
from veritally.anchors.network import Network, calendar_name, checks_blocks
from veritally.core.errors import InvalidInput, Unavailable
from veritally.decisions.models import Decision
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_RECEIPTS_PER_RUN = 200

logger = logging.getLogger(__name__)
Asked = TypeVar("Asked")


@dataclass
class Run:
    stamped: int | None = None
    """The decision row that this run had stamped."""
    failed: bool = False
    """Whether the head is left without a receipt."""
    attested: int = 0
    confirmed: int = 0
    warnings: list[str] = field(default_factory=list)


def anchor(tenant: Tenant, actor: Actor, *, network: Network | None = None) -> Run:
    """Stamp the head if it is new, then take each unconfirmed receipt as far as it will go."""
    actor.require(Permission.PREPARE)
    network, run = network or Network(), Run()
    _stamp_head(tenant, network, run)
    _note_outcome(tenant, run)
    unconfirmed = Anchor.of(tenant).exclude(state=Anchor.State.CONFIRMED)
    for waiting in unconfirmed.order_by("tried_at")[:MAX_RECEIPTS_PER_RUN]:
        _advance(waiting, network, run)
    run.warnings = list(dict.fromkeys(run.warnings))
    return run


def _stamp_head(tenant: Tenant, network: Network, run: Run) -> None:
    """While the head's receipt is pending, a calendar that missed it is asked again. None stamps it twice."""
    head = Decision.of(tenant).order_by("-seq").values_list("seq", "row_hash").first()
    if head is None:
        run.failed, run.warnings = True, ["The decision chain has no rows. Run `veritally verify`."]
        return
    seq, row_hash = head
    known = Anchor.of(tenant).filter(decision=seq, row_hash=row_hash).first()
    if known and known.state != Anchor.State.PENDING:
        return
    receipt, took = (bytes(known.receipt), list(known.calendars)) if known else (None, [])
    nonce, missing = secrets.token_bytes(16), [url for url in settings.CALENDARS if url not in took]
    message = receipts.blinded(row_hash, nonce)
    for url, reply in _ask_each(missing, lambda url: network.stamp(url, message), run.warnings):
        try:
            receipt = receipts.with_stamp(receipt, row_hash, nonce, reply)
            took.append(url)
        except InvalidInput:
            run.warnings.append(_unusable(url))
    if receipt is None:
        run.failed = True
    elif known:
        _unchanged(known).update(receipt=receipt, calendars=took)
    else:
        _keep(tenant, seq, row_hash, {"receipt": receipt, "calendars": took})
        run.stamped = seq


@transaction.atomic
def _keep(tenant: Tenant, seq: int, row_hash: str, values: dict[str, Any]) -> None:
    kept, _ = Anchor.all_tenants.get_or_create(tenant=tenant, decision=seq, row_hash=row_hash, defaults=values)
    stamp = {"row_hash": row_hash, "stamped_at": kept.stamped_at}
    Stamp.all_tenants.get_or_create(tenant=tenant, seq=seq, defaults=stamp)


def _note_outcome(tenant: Tenant, run: Run) -> None:
    if run.failed:
        failure = {"failed_at": timezone.now(), "cause": " ".join(dict.fromkeys(run.warnings))}
        StampFailure.all_tenants.update_or_create(tenant=tenant, defaults=failure)
    elif standing := StampFailure.of(tenant).first():
        standing.delete()


def _advance(anchor: Anchor, network: Network, run: Run) -> None:
    notes: list[str] = []
    try:
        receipt = _upgraded(anchor, network, notes)
        found = {"receipt": receipt} | _standing(receipt, anchor.stamped_at, network, notes)
    except InvalidInput:
        found, notes = {}, [f"The stored receipt of decision row {anchor.decision} cannot be read."]
    state = found.get("state", anchor.state)
    note = "" if state == Anchor.State.CONFIRMED else " ".join(dict.fromkeys(notes))
    if _unchanged(anchor).update(**found, note=note, tried_at=timezone.now()) and state != anchor.state:
        run.attested += state == Anchor.State.ATTESTED
        run.confirmed += state == Anchor.State.CONFIRMED
    run.warnings += notes


def _upgraded(anchor: Anchor, network: Network, notes: list[str]) -> bytes:
    receipt = bytes(anchor.receipt)
    # A block that a calendar named and that did not check out may have been replaced since, so ask it again.
    promises = [promise for promise in receipts.read(receipt).promises if checks_blocks() or not promise.kept]
    for promise, reply in _ask_each(promises, lambda asked: network.upgrade(asked.calendar, asked.message), notes):
        try:
            receipt = receipts.with_upgrade(receipt, promise, reply)
        except InvalidInput:
            notes.append(_unusable(promise.calendar))
    return receipt


def _standing(receipt: bytes, stamped_at: datetime, network: Network, notes: list[str]) -> dict[str, Any]:
    claims = receipts.read(receipt).claims
    for height, merkle_root in claims if checks_blocks() else ():
        try:
            header = network.header(height)
        except Unavailable as error:
            notes.append(error.message)
            continue
        if header.merkle_root != merkle_root:
            notes.append(f"A calendar names block {height}, but the receipt does not lead to that block's merkle root.")
        elif header.time < stamped_at - CLOCK_SLACK:
            notes.append(f"Block {height} is dated {header.time:%Y-%m-%d}, before the stamp that it is said to hold.")
        else:
            return {"state": Anchor.State.CONFIRMED, "height": height, "header": header.raw.hex()}
    return {"state": Anchor.State.ATTESTED, "height": claims[0].height} if claims else {}


def _ask_each(
    asked: Sequence[Asked], ask: Callable[[Asked], bytes | None], failures: list[str]
) -> list[tuple[Asked, bytes]]:
    """Ask all at once, so that a calendar that is down does not stand in line before the others."""
    with ThreadPoolExecutor(max_workers=16) as pool:
        answers = [(one, pool.submit(ask, one)) for one in asked]
    replies = []
    for one, answer in answers:
        try:
            if (reply := answer.result()) is not None:
                replies.append((one, reply))
        except Unavailable as error:
            failures.append(error.message)
    return replies


def _unchanged(anchor: Anchor) -> Any:
    """The row, unless another worker has taken it further since it was read."""
    return Anchor.all_tenants.filter(pk=anchor.pk, receipt=bytes(anchor.receipt), state=anchor.state)


def _unusable(calendar: str) -> str:
    return f"{calendar_name(calendar)} answered with something other than a usable timestamp."
