"""OpenRouter's activity CSV: one row per request.

`cost_total` is all that OpenRouter bills. `cost_cache` is already inside it, and
`byok_usage_inference` is billed by the user's own vendor account.
"""

from collections.abc import Set
from datetime import UTC

from veritally.formats import tokens
from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Columns
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment


def _claims(keys: Set[str]) -> bool:
    return len(keys & {"generationid", "createdat", "costtotal", "modelpermaslug"}) >= 2


def _reader(columns: Columns) -> RowReader:
    columns.require("created_at")
    columns.require("cost_total")
    read_id, read_created = columns.id("generation_id"), required_moment(columns, "created_at")
    read_cost, read_byok = columns.amount("cost_total"), columns.amount("byok_usage_inference")
    read_cached = columns.count("tokens_cached")
    read_input, read_output = columns.count("tokens_prompt"), columns.count("tokens_completion")
    model = columns.text("model_permaslug", "model")
    key, app, user, variant = map(columns.text, ("api_key_name", "app_name", "user", "variant"))

    def read(line: int, cells: Cells) -> Charge:
        day, at = day_and_instant(read_created(cells), UTC, columns.conventions.zone)
        code, nanos = priced(read_cost(cells), "USD", "USD")
        if nanos is None and ((variant(cells) or "").lower() == "free" or (read_byok(cells) or (0,))[0]):
            nanos = 0
        return Charge(
            line, day, at, read_id(cells), False, "openrouter", model(cells), key(cells) or app(cells),
            user(cells), None, code, nanos, read_input(cells), read_output(cells),
            detail=tokens.detail(cache_read=read_cached(cells)) if nanos is None else None,
        )  # fmt: skip

    return read


FORMAT = TableFormat("openrouter", "OpenRouter activity export", "openrouter", _claims, _reader)
