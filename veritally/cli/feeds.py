"""feeds and pull."""

import sys

import click

from veritally.cli.context import Context, command, table, worded
from veritally.cli.importing import described, overlap_option
from veritally.core.days import span_text
from veritally.core.errors import Refused
from veritally.core.money import cents_text, nanos_text, rounded_text
from veritally.core.text import printable
from veritally.ingest.feeds import flagged_overlaps
from veritally.ingest.measuring.recoding import recode
from veritally.ingest.overlap.choices import Choice, all_remembered
from veritally.ingest.overlap.services import change_remembered, flagged_nanos, settle_overlap
from veritally.pulls import services
from veritally.pulls.fetching import APIS


@click.group()
def feeds() -> None:
    """Each source of usage: its last data, its missing days, and its overlaps."""


@feeds.command("list")
@command()
def list_feeds(context: Context) -> None:
    """List the feeds, their pulls, the choices remembered between them, and the overlaps that live usage brought."""
    tenant = context.tenant
    found = services.feeds_with_pulls(tenant)
    flags = [
        (flag, flagged_nanos(context.reader.whole_books, flag)) for flag in flagged_overlaps(context.reader.whole_books)
    ]
    records = [
        {
            "feed": feed.name, "ways": sorted(feed.ways), "first_day": feed.first_day and str(feed.first_day),
            "last_day": feed.last_day and str(feed.last_day), "received_at": feed.received_at or None,
            "missing": [[str(first), str(last)] for first, last in feed.gaps], "held": feed.held,
            **({"measures": True} if feed.measures else {}),
            "pull": pull and {"provider": pull.provider, "state": pull.state, "message": pull.message},
        }
        for feed, pull in found
    ]  # fmt: skip
    overlaps = [
        {"feeds": flag.feeds, "days": sorted(flag.days), "booked": {name: nanos_text(n) for name, n in totals.items()}}
        for flag, totals in flags
    ]
    rows = [(f.name, ", ".join(sorted(f.ways)), f.first_day, f.last_day, f.missing_days, f.held) for f, _ in found]
    lines = [f"{feed.name} lacks {', '.join(map(_run_text, feed.gaps[-10:]))}" for feed, _ in found if feed.gaps]
    lines += [f"{feed.name} only measures, and books nothing." for feed, _ in found if feed.measures]
    lines += [f"The pull of {pull.feed}: {pull.state}. {pull.message}" for _, pull in found if pull]
    lines += [
        f"On {span_text(flag.days)}, the same spend may be booked twice: "
        f"{' and '.join(f'{rounded_text(nanos)} in {name}' for name, nanos in totals.items())}. "
        "See `veritally feeds settle --help`."
        for flag, totals in flags
    ]
    remembered = all_remembered(context.reader.whole_books)
    choices = [{"feed": r.feed, "other": r.other, "choice": r.choice.value, "import": r.made_in} for r in remembered]
    lines += [
        f"Remembered from import {each.made_in}: where {each.feed} overlaps {each.other}, it is {each.choice.done}. "
        "See `veritally feeds choose --help`."
        for each in remembered
    ]
    headers = ["Feed", "Arrives by", "From", "Through", "Days missing", "Held"]
    context.answer(
        {"feeds": records, "overlaps": overlaps, "choices": choices},
        table(headers, rows, numbers=headers[-2:]),
        *map(printable, lines),
    )


def _run_text(days: tuple[object, object]) -> str:
    return " to ".join(dict.fromkeys(map(str, days)))


@feeds.command()
@click.argument("one")
@click.argument("other")
@click.option("--keep", metavar="FEED", help="It is the same spend: reverse the other feed's on those days.")
@click.option("--keep-both", is_flag=True, help="It is different spend. This is remembered.")
@command(writes=True)
def settle(context: Context, one: str, other: str, keep: str | None, keep_both: bool) -> None:
    """Settle an overlap between two feeds."""
    if bool(keep) == keep_both:
        raise click.UsageError("Give --keep FEED or --keep-both.")
    result = settle_overlap(context.tenant, context.actor, feeds=(one, other), keep=keep)
    posted = cents_text(result.posted_cents, grouped=True)
    context.answer(
        result.as_json(), f"Settled as import {result.source['import']}, posting {posted}.", *map(worded, result.notes)
    )


@feeds.command()
@click.argument("feed")
@click.argument("other")
@click.argument("choice", type=click.Choice([choice.value for choice in Choice]))
@command(writes=True)
def choose(context: Context, feed: str, other: str, choice: str) -> None:
    """Change what becomes of FEED's later files where they overlap OTHER. `feeds forget` has them ask again."""
    result = change_remembered(context.tenant, context.actor, feed=feed, other=other, choice=Choice(choice))
    context.answer(result.as_json(), f"Changed, as import {result.source['import']}. What is booked stays.")


@feeds.command()
@click.argument("one")
@click.argument("other")
@command(writes=True)
def forget(context: Context, one: str, other: str) -> None:
    """Forget the choice between two feeds, so that their next overlap is asked about."""
    result = change_remembered(context.tenant, context.actor, feed=one, other=other, choice=None)
    context.answer(result.as_json(), f"Forgotten, as import {result.source['import']}. What is booked stays.")


@feeds.command("recode")
@click.argument("feed")
@click.argument("month", metavar="YYYY-MM")
@command(writes=True)
def recode_feed(context: Context, feed: str, month: str) -> None:
    """Code a month of a measuring feed again, by today's rules and people list. Nothing that is posted moves."""
    changed = recode(context.tenant, context.actor, feed=feed, month=month)
    context.answer({"changed": changed}, "Coded again." if changed else "Today's rules give the same codings.")


@click.group()
def pull() -> None:
    """Fetch OpenAI's and Anthropic's costs on a schedule. `veritally feeds list` shows how each is doing."""


@pull.command()
@click.argument("provider", type=click.Choice(list(APIS), case_sensitive=False))
@click.option("--from", "since", metavar="DAY", required=True, help="The first day to fetch.")
@click.option("--feed", metavar="NAME", help="For a second account. [default: the provider's]")
@command(writes=True)
def add(context: Context, provider: str, since: str, feed: str | None) -> None:
    """Start a pull, or replace its key. The admin key is asked for, or read from standard input."""
    key = click.prompt("Admin key", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    made = services.set_pull(context.tenant, context.actor, provider=provider, key=key, since=since, feed=feed)
    said = f"The feed {made.feed} will be pulled while Veritally is serving. {APIS[made.provider].leaves_out}"
    context.answer({"feed": made.feed}, printable(said.strip()))


@pull.command()
@click.argument("feed")
@overlap_option
@command(writes=True)
def run(context: Context, feed: str, overlap: Choice | None) -> None:
    """Pull now."""
    outcome = services.run_if_due(services.ask_to_run(context.tenant, context.actor, feed=feed, overlap=overlap).pk)
    if outcome is None or isinstance(outcome, Exception):
        raise outcome or Refused("The server is running this pull now. `veritally feeds list` will show the result.")
    context.answer(outcome.as_json(), *described(outcome, context.tenant.currency))


@pull.command()
@click.argument("feed")
@command(writes=True)
def remove(context: Context, feed: str) -> None:
    """Stop a pull and forget its key. What it booked stays."""
    services.stop_pull(context.tenant, context.actor, feed=feed)
    context.answer({"stopped": feed}, "Stopped.")


COMMANDS = (feeds, pull)
