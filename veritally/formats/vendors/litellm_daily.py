"""LiteLLM's daily CSVs, from its older UI and from its server: one row per day and entity."""

from collections import defaultdict
from collections.abc import Set
from datetime import UTC
from functools import lru_cache

from veritally.core.hashing import fingerprint
from veritally.formats import tokens
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns, Reader, column_key
from veritally.formats.counting import Style, note_unread, row_counter
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.own_values import TEAM, folded, labels, tagged, with_group
from veritally.formats.providers import provider_of

_STYLE = Style()
_ENTITIES = ("team", "tag", "user", "customer", "organization", "agent", "key")
_OWN = {"entityid", "entityalias", "apirequests", "successfulrequests", "failedrequests", "successful", "flatcost"}


def _claims(keys: Set[str]) -> bool:
    if "spend" not in keys:
        return "date" in keys and "cost" not in keys and len(keys & _OWN) > 1
    return "date" in keys and bool(keys & _OWN or any({name, f"{name}id"} <= keys for name in _ENTITIES))


def _unescaped(read: Reader[str | None]) -> Reader[str | None]:
    """The export puts an apostrophe before text that a spreadsheet would run, and a dash for no value."""

    def read_plain(cells: Cells) -> str | None:
        text = read(cells)
        text = text[1:] if text and text[:2] in ("'=", "'+", "'-", "'@") else text
        return None if text == "-" else text

    return read_plain


def _repeated_totals(columns: Columns, group: list[int], spend: int) -> set[tuple[str, ...]]:
    """The UI's by-model form gives every model its entity's whole day. These are the days and entities affected."""
    amounts = defaultdict(list)
    for *key, amount in columns.all_rows([columns.header[index] for index in (*group, spend)]):
        amounts[tuple(key)].append(amount)
    several = {key: found for key, found in amounts.items() if len(found) > 1}
    return set(several) if all(len(set(found)) == 1 for found in several.values()) else set()


def _reader(columns: Columns) -> RowReader:
    columns.require("spend")
    keys = set(map(column_key, columns.header))
    entity = next((name for name in _ENTITIES if name in keys), "entity")
    date, spend, flat_cost = required_moment(columns, "date"), columns.amount("spend"), columns.amount("flat_cost")
    entity_id, alias, key_id, key_alias, user_id, email, read_model = (
        _unescaped(columns.text(*names))
        for names in (
            ("entity_id", f"{entity}_id"), ("entity_alias", entity), ("api_key", "key_id"), ("key_alias",),
            ("user_id",) if entity != "user" else (), ("user_email",), ("model",),
        )
    )  # fmt: skip
    read_input, read_output = columns.count("prompt_tokens"), columns.count("completion_tokens")
    count = row_counter(columns, _STYLE, tokens.token_columns(columns.header))
    group = [index for name in ("date", entity, f"{entity}_id", "key_id") if (index := columns.find(name)) is not None]
    by_model_in_ui = "model" in keys and entity != "entity"
    repeated = _repeated_totals(columns, group, columns.find("spend") or 0) if by_model_in_ui else set()
    booked: set[tuple[str, ...]] = set()

    @lru_cache(maxsize=4096)
    def gl_of(name: str | None) -> str | None:
        """The server's export does not say whether its entities are teams or tags."""
        segments = columns.conventions.segments
        values = tagged(segments, labels([name] if entity in ("tag", "entity") else []))
        team = name if entity in ("team", "entity") else None
        return folded(None, with_group(segments, values, team, TEAM if entity == "team" else ()))

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, _ = day_and_instant(date(cells), UTC, UTC)
        code, nanos = priced(spend(cells), "USD", "USD")
        model, detail = read_model(cells), None
        if (its_group := tuple(cells[index] for index in group)) in repeated:
            if its_group in booked:
                return Skipped("a day's total that LiteLLM repeats for each model", day)
            booked.add(its_group)
            model = None
        if (flat_cost(cells) or (0,))[0]:
            columns.findings.note("cost_not_read", "Some rows have a flat_cost. It is not booked: only spend is.")
        tokens_in, tokens_out = read_input(cells), read_output(cells)
        # The UI rounds to four decimals, so a few tokens may well show as nothing.
        if not nanos and (tokens_in or 0) + (tokens_out or 0) > (1000 if entity != "entity" else 0):
            note_unread(columns.findings, counts := count(cells), _STYLE)
            nanos, tokens_in, tokens_out, detail = None, counts.input, counts.output, counts.detail()
        owner = alias(cells) or entity_id(cells)
        identity = fingerprint(
            day, entity_id(cells) or owner, key_id(cells) or key_alias(cells), user_id(cells) or email(cells), model
        )
        return Charge(
            line, day, None, identity, True, provider_of(model), model, key_alias(cells) or owner,
            email(cells) or user_id(cells) or owner, gl_of(alias(cells)), code, nanos, tokens_in, tokens_out,
            detail=detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("litellm-daily", "LiteLLM daily totals", "litellm", _claims, _reader)
