"""OpenRouter's activity CSV: one row per request.

`cost_total` is all that OpenRouter bills. `cost_cache` is already inside it, and
`byok_usage_inference` is billed by the user's own vendor account.
"""

from collections.abc import Set
from datetime import UTC

from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import Format, RowReader, day_and_instant, priced


def _claims(keys: Set[str]) -> bool:
    return len(keys & {"generationid", "createdat", "costtotal", "modelpermaslug"}) >= 2


def _reader(columns: Columns) -> RowReader:
    columns.require("created_at")
    columns.require("cost_total")
    read_id, read_created = columns.id("generation_id"), columns.moment("created_at")
    read_cost = columns.amount("cost_total")
    read_input, read_output = columns.count("tokens_prompt"), columns.count("tokens_completion")
    model = columns.text("model_permaslug", "model")
    key, app, user, variant = map(columns.text, ("api_key_name", "app_name", "user", "variant"))

    def read(line: int, cells: Cells) -> Charge:
        moment = read_created(cells)
        if moment is None:
            raise columns.empty("created_at")
        day, at = day_and_instant(moment, UTC, columns.conventions.zone)
        code, nanos = priced(read_cost(cells), "USD", "USD")
        if nanos is None and (variant(cells) or "").lower() == "free":
            nanos = 0
        return Charge(
            line, day, at, read_id(cells), False, "openrouter", model(cells), key(cells) or app(cells),
            user(cells), None, code, nanos, read_input(cells), read_output(cells),
        )  # fmt: skip

    return read


FORMAT = Format("openrouter", "OpenRouter activity export", "openrouter", _claims, _reader)
