"""Setting up, running and stopping pulls. A pull is booked as the file that its pages make."""

import logging
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from django.db.models import Q
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from adjustments.guarding import must_wait
from adjustments.services import require_person
from veritally import scratch
from veritally.core.clock import horizon
from veritally.core.days import parse_day
from veritally.core.errors import InvalidInput, Note, NotFound, Refused, Unavailable, VeritallyError, Waiting
from veritally.core.money import cents_text
from veritally.core.text import counted, quoted
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX, recording
from veritally.ingest.feeds import Feed, feed_name, feeds_of
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.services import import_files
from veritally.ingest.models import Import
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.result import ImportResult
from veritally.pulls import fetching
from veritally.pulls.models import Pull
from veritally.pulls.sealing import seal, unseal
from veritally.tenants.models import Tenant
from veritally.tenants.roles import SCHEDULE, Actor, Channel, Permission, Role

EVERY = timedelta(hours=6)
LOOK_BACK = timedelta(days=35)
"""Long enough to catch a change to last month while it is being closed."""
MAX_PULLS = 50
_FIRST_RETRY = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(days=2)
"""For a first whole day in UTC."""
_CLAIM = timedelta(hours=1)

Outcome = ImportResult | VeritallyError | Waiting

logger = logging.getLogger(__name__)


@sensitive_variables("key")
def set_pull(tenant: Tenant, actor: Actor, *, provider: str, key: str, since: str, feed: str | None = None) -> Pull:
    """Start a pull, or give the feed's pull another key and first day."""
    actor.require(Permission.MANAGE)
    provider, key, first = provider.strip().lower(), key.strip(), parse_day(since)
    if provider not in fetching.APIS:
        raise InvalidInput(f"Costs can be pulled from {' and '.join(fetching.APIS)}, not from {quoted(provider)}.")
    if not re.fullmatch("[!-~]{8,1000}", key):
        raise InvalidInput("That is not an admin key: paste it whole, without spaces.")
    if first > tenant.today():
        raise InvalidInput("The first day to pull cannot be in the future.")
    name = feed_name(feed or provider)
    with recording(tenant, actor, "pull.set") as write:
        if Pull.of(tenant).exclude(feed=name).count() >= MAX_PULLS:
            raise Refused(f"A tenant has at most {MAX_PULLS} pulls.")
        if Pull.of(tenant).filter(feed=name).exclude(provider=provider).exists():
            raise Refused(
                f"The feed {quoted(name)} is pulled from another provider. Choose another name.", option="feed"
            )
        Pull.of(tenant).filter(feed=name).delete()
        write.inputs = {"provider": provider, "feed": name, "since": str(first)}
        return Pull.all_tenants.create(
            tenant=tenant, provider=provider, feed=name, sealed_key=seal(tenant, key), since=first
        )


def stop_pull(tenant: Tenant, actor: Actor, *, feed: str) -> None:
    """Forget the key. What was booked stays."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "pull.stop") as write:
        pull = _find(tenant, feed)
        write.inputs = {"provider": pull.provider, "feed": pull.feed}
        pull.delete()


def ask_to_run(tenant: Tenant, actor: Actor, *, feed: str, overlap: Choice | None = None) -> Pull:
    """Make the pull due now, with the choice that it waits for if there is one."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "pull.choose", only_if_written=overlap is None) as write:
        pull = _find(tenant, feed)
        if overlap == Choice.REPLACE and must_wait(tenant, actor):
            require_person(actor)
        write.inputs = {"feed": pull.feed, "overlap": overlap, "person": actor.person}
        Pull.of(tenant).filter(pk=pull.pk).update(due_at=timezone.now(), choice=overlap)
    return pull


def _find(tenant: Tenant, feed: str) -> Pull:
    if pull := Pull.of(tenant).filter(feed=feed_name(feed)).first():
        return pull
    raise NotFound(f"The feed {quoted(feed)} has no pull.")


def due_pulls() -> list[int]:
    return list(Pull.all_tenants.filter(_is_due(timezone.now())).values_list("pk", flat=True))


def _is_due(now: datetime) -> Q:
    # What a pull waits on may have gone without a choice, as when the file that it overlapped is undone.
    due = Q(due_at__lte=now) | Q(state=Pull.State.WAITING, ran_at__lte=now - EVERY)
    latest = horizon(now)
    due |= Q(ran_at__gt=latest) | Q(due_at__gt=latest + _LONGEST_WAIT)
    return due & (Q(running_until=None) | Q(running_until__lte=now) | Q(running_until__gt=latest + _CLAIM))


def run_if_due(pull_id: int) -> Outcome | None:
    """What was booked, or why nothing was. None if it is not due, or another worker has it."""
    now, this = timezone.now(), Pull.all_tenants.filter(pk=pull_id)
    pull = (
        this.select_related("tenant").first() if this.filter(_is_due(now)).update(running_until=now + _CLAIM) else None
    )
    if pull is None:
        return None
    if (start := _first_run(pull)) > now:
        note = Note(
            "first_day", f"It waits for its first {'whole ' * (start.date() > pull.since)}day, {pull.since}, in UTC."
        )
        this.update(running_until=None, state=Pull.State.NEW, message=note.text, failures=0, due_at=start)
        return ImportResult(notes=[note])
    outcome: Outcome
    try:
        outcome = _fetch_and_book(pull)
    except (VeritallyError, Waiting) as error:
        outcome = error
    except Exception:
        logger.exception("A pull failed")
        outcome = Unavailable("The pull failed, and nothing was booked. The server's log says why.")
    this.update(running_until=None, ran_at=now, choice=None, **_after(pull, outcome, now))
    return outcome


def _first_run(pull: Pull) -> datetime:
    day = pull.since + timedelta(days=fetching.APIS[pull.provider].whole_days_only)
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def _fetch_and_book(pull: Pull) -> ImportResult:
    through = min(pull.through or pull.since, timezone.now().date())
    api, since = fetching.APIS[pull.provider], max(pull.since, through - LOOK_BACK)
    options = ImportOptions(api.format, pull.feed, Choice(pull.choice) if pull.choice else None)
    with scratch.file() as file:
        file.writelines(fetching.pages(pull.provider, unseal(pull.tenant, pull.sealed_key), since))
        file.flush()
        files = [(f"{api.title} costs from {since}", Path(file.name))]
        return import_files(pull.tenant, _actor(pull), files=files, options=options, kind=Import.Kind.PULL)[0]


def _actor(pull: Pull) -> Actor:
    """Whoever chose that the pull should replace booked spend answers for that."""
    choices = Decision.of(pull.tenant).filter(action=f"{OWN_PREFIX}pull.choose").order_by("-seq")
    for row in choices.iterator() if pull.choice == Choice.REPLACE else ():
        if (chosen := row.fields["inputs"])["feed"] == pull.feed:
            return Actor(row.fields["agent"], Role.PREPARER, Channel.SCHEDULE, chosen.get("person"))
    return SCHEDULE


def _after(pull: Pull, outcome: Outcome, now: datetime) -> dict[str, Any]:
    if isinstance(outcome, ImportResult):
        added = f"Added {cents_text(outcome.posted_cents, grouped=True)} {pull.tenant.currency}."
        held = f" {counted(outcome.held, 'row')} held." if outcome.held else ""
        message = f"{added}{held} {outcome.notes_text}".strip() if outcome.news else "Nothing new."
        through = now.astimezone(UTC).date()
        return {"state": Pull.State.FINE, "message": message, "failures": 0, "due_at": now + EVERY, "through": through}
    if isinstance(outcome, Waiting):
        return {"state": Pull.State.WAITING, "message": outcome.message, "due_at": None}
    if outcome.code == "overlap":
        return {"state": Pull.State.WAITING, "message": " ".join(outcome.details["found"]), "due_at": None}
    wait = min(EVERY, _FIRST_RETRY * 2 ** min(pull.failures, 10))
    return {"state": Pull.State.FAILED, "message": outcome.message, "failures": pull.failures + 1, "due_at": now + wait}


def feeds_with_pulls(tenant: Tenant) -> list[tuple[Feed, Pull | None]]:
    """A pull speaks for every day that it has fetched, also when it found nothing to record."""
    feeds, pulls = feeds_of(tenant), {pull.feed: pull for pull in Pull.of(tenant)}
    for name, pull in pulls.items():
        feed = feeds.setdefault(name, Feed(name))
        feed.ways.add(Import.Kind.PULL.value)
        if pull.through:
            feed.cover(pull.since, pull.through)
    return [(feed, pulls.get(name)) for name, feed in sorted(feeds.items())]
