"""What every command shares: the database, the tenant, who is acting, and how errors end it."""

import functools
import json
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click
from tabulate import tabulate

from ledger.tenancy import DEFAULT_SLUG, find_tenant
from veritally.chains import schema
from veritally.chains.outages import OUTAGES, explain_outage
from veritally.core.errors import Note, NotFound, VeritallyError, Waiting, with_hint
from veritally.core.text import printable
from veritally.membership.members import actor_in, find_user
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import COMMAND_LINE, Actor

Command = Callable[..., None]

# The options whose flag alone would leave the reader guessing at its value.
_FLAGS = {
    "as": "--as EMAIL",
    "account": "--account or --agent",
    "date_order": "--date-order dmy, mdy or ymd",
    "decimal_mark": '--decimal-mark "." or ","',
    "map": "--map date=COLUMN --map cost=COLUMN",
    "month": "--month YYYY-MM",
    "overlap": "--overlap post, --overlap check or --overlap replace",
    "skip_line": "--skip-line N",
    "waive": "--waive-item ITEM REASON, or --waive REASON for all",
}


@dataclass(frozen=True)
class Context:
    slug: str
    email: str | None
    wants_json: bool

    @functools.cached_property
    def tenant(self) -> Tenant:
        return find_tenant(COMMAND_LINE, self.slug)

    @property
    def actor(self) -> Actor:
        return COMMAND_LINE if self.email is None else self.member(self.email)

    @property
    def reader(self) -> Reader:
        return Reader(self.tenant, self.actor)

    def member(self, email: str) -> Actor:
        user = find_user(email)
        actor = actor_in(self.tenant, user) if user else None
        if actor is None:
            raise NotFound(f"{email} is not a member of {self.tenant.slug}.")
        return actor.at_command_line()

    def answer(self, body: dict[str, Any], *lines: str) -> None:
        """Print the JSON object or the lines for a reader, as was asked."""
        click.echo(json.dumps(body, indent=2) if self.wants_json else "\n".join(lines))


def command(
    *, tenant: bool = True, writes: bool = False, json: bool = True, migrated: bool = True, limited: bool = False
) -> Callable[[Command], Command]:
    """Give a command its shared options, a migrated database, and a Context as its first argument.

    It is refused `--as` a viewer who is limited to segment values, unless it is marked `limited`.
    """

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(
            tenant_slug: str = DEFAULT_SLUG, as_email: str | None = None, as_json: bool = False, **options: Any
        ) -> None:
            context = Context(tenant_slug, as_email, as_json)
            try:
                if migrated:
                    schema.migrate()
                if as_email is not None and not limited and context.actor.segments:
                    raise context.actor.beyond_limit()
                function(context, **options)
            except Waiting as waiting:
                context.answer(waiting.as_json(), printable(waiting.message))
            except VeritallyError as error:
                _fail(context, error)
            except BrokenPipeError:
                raise
            except OUTAGES as error:
                _fail(context, explain_outage(error, in_detail=True))

        if json:
            run = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")(run)
        if writes:
            run = click.option("--as", "as_email", metavar="EMAIL", help="Act as this member, with their role.")(run)
        if tenant:
            run = click.option("--tenant", "tenant_slug", metavar="SLUG", default=DEFAULT_SLUG, show_default=True)(run)
        return run

    return decorate


def _hint(said: VeritallyError | Note) -> str | None:
    if said.option:
        return _FLAGS.get(said.option) or f"--{said.option.replace('_', '-')}"
    return said.command and f"`veritally {said.command}`"


def worded(note: Note) -> str:
    return printable(with_hint(note.text, _hint(note)))


def answer_lines(error: VeritallyError) -> Iterator[str]:
    """A question's answers, each with its total and the flags that give it."""
    for number, answer in enumerate(error.details.get("answers", ()), 1):
        words = [
            (f"--{name.replace('_', '-')}", *([] if value is True else [value])) for name, value in answer["options"]
        ]
        yield printable(f"  {number}. {answer['label']}: {answer['total'] or 'no total until more is said'}")
        yield printable(f"     {shlex.join(word for flag in words for word in flag)}")


def _fail(context: Context, error: VeritallyError) -> None:
    click.echo(f"Error: {printable(with_hint(error.message, _hint(error)))}", err=True)
    for line in answer_lines(error):
        click.echo(line, err=True)
    if context.wants_json:
        context.answer(error.as_json(_hint(error)))
    sys.exit(1)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, numbers: Sequence[str] = ()) -> str:
    """Rows lined up for a terminal, which users' text cannot steer."""
    cells = [["" if value is None else printable(str(value)) for value in row] for row in rows]
    if not cells:
        return "None."
    alignment = ["right" if header in numbers else "left" for header in headers]
    return tabulate(cells, headers, disable_numparse=True, colalign=alignment)


def dimension_options(function: Command) -> Command:
    for name in ("provider", "model", "principal", "agent"):
        function = click.option(f"--{name}", help=f'Only this {name}\'s spend; "" for spend without one.')(function)
    return function
